"""The project file, dataprep.yaml, as typed models."""
