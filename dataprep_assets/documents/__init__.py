"""The table of documents, which joins all that is stored of each document of a file."""
