"""A codec for each kind of column, which reads it and writes it back."""

from .base import Codec
from .category import Category
from .counts import Counts
from .one_hot import OneHot

CODECS: tuple[type[Codec], ...] = (OneHot, Counts, Category)
"""In the order in which they are offered columns. What none takes is `Numbers`."""
