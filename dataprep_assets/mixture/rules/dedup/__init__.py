"""The rule `dedup`: exact copies, near-copies, repeated prompts, and the clusters they form."""
