"""The flags and the calls for each trainer. `trainer_flags.py` chooses among them."""
