"""`clean.repeated`: removes the passages and the edge lines that a corpus repeats."""
