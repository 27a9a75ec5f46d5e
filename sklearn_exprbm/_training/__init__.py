"""Training: its rows, its start, the one loop over epochs, and the algorithms."""
