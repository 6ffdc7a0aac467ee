"""The loops over characters and words, compiled by numba. They need the `clean` extra."""
