"""Rules that drop documents from a dataset, such as decontamination."""
