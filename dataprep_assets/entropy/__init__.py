"""Byte entropies for the Byte Latent Transformer: the model, scoring and Arrow files."""
