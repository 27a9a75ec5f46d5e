"""From the user's ``X`` to blocks of numbers that a model can take, and back."""
