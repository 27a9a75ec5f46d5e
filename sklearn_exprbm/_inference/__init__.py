"""Deterministic passes up and down a model, with missing values inferred."""
