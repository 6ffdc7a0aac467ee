"""Decontamination: finding documents that share runs of words with evaluation sets."""
