"""Passes between the layers, and the Markov chains that are made of them."""
