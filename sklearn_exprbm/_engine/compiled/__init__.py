"""The Cython engine: ``kernels.pyx``, built once for each instruction set."""
