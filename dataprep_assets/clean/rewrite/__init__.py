"""The steps that change a document's text."""
