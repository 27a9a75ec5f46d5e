"""Markov chains, and the sampling methods that run them."""
