"""dataprep.yaml as typed models."""
