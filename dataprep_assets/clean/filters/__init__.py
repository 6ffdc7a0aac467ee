"""The steps of cleaning. A file holds a filter's settings, its measure and its reasons."""
