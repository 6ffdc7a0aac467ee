"""Records in: finding files, formats, text fields and rejects."""
