"""Image-text tars: finding them, decoding their samples, and their indexes."""
