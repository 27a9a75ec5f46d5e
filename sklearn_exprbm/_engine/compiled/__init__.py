"""The Cython engine: ``machine.pyx``, built once for each instruction set."""
