"""What people read about a build: metadata, tables and the data card."""
