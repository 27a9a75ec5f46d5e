"""Matrix products, in float32 and in 16 bits, and passes over columns."""
