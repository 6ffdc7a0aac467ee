"""What the commands and `Project` do. Each operation returns a result, and prints nothing."""
