"""What a saved model holds, and the migration of older formats."""
