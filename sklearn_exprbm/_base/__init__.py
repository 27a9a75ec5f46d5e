"""What the estimators share: validation, the fitted state, and the steps of a fit."""
