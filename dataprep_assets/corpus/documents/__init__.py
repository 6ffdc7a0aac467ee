"""Turns records into documents, and has the bases of the steps that read them."""
