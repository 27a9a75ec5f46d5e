"""A codec for each kind of column, which reads it and writes it back."""

from .base import Codec, Numbers
from .binned import Binned
from .category import Category
from .counts import Counts
from .dates import Dates
from .one_hot import OneHot

__all__ = ["Binned", "Category", "Codec", "Counts", "Dates", "Numbers", "OneHot"]
