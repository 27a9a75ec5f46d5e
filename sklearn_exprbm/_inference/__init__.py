"""What a fitted model computes: features, errors, missing cells and samples."""
