"""What a fitted model has learned, by the columns of ``X``."""

from ._importances import unit_importances

__all__ = ["unit_importances"]
