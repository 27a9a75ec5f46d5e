"""The mathematics of a layer and of an RBM, in NumPy."""
