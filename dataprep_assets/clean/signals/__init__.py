"""The asset `<corpus>/signals`: what cleaning measures of each document."""
