"""The libraries that turn text into ids."""
