"""Each unit's activation and sampler, and the layers that they form."""
