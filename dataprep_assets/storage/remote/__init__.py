"""Locations on S3, the Hugging Face hub, web servers and the other stores of fsspec."""
