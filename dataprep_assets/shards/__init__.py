"""Pack, shuffle, write and verify."""
