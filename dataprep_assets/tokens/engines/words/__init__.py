"""The engine for Unigram and WordPiece: it encodes each distinct word once, many at a time."""
