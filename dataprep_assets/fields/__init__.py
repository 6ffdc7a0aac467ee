"""The stage that caches the fields of records which `where` and `fields` name."""
