"""What a fitted model has learned, by the columns of ``X``."""

from ._couplings import couplings
from ._importances import unit_importances

__all__ = ["couplings", "unit_importances"]
