"""A codec for each kind of column, which reads it and writes it back."""

from .base import Codec
from .binned import Binned
from .category import Category
from .counts import Counts
from .dates import Dates
from .one_hot import OneHot

CODECS: tuple[type[Codec], ...] = (OneHot, Counts, Dates, Category, Binned)
"""In the order in which they are offered columns. What none takes is `Numbers`."""
