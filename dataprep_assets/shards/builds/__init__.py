"""What a stored build consists of, and which builds are kept."""
