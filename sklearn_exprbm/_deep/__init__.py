"""Deep nets: greedy stacking, up-down fine-tuning and back-propagation."""
