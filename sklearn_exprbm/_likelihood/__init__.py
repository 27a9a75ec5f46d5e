"""The partition function, and the measures that do without it."""
