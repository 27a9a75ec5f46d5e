"""Gradients, optimisers and the training algorithms."""
