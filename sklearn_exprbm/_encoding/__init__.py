"""From the user's ``X`` to blocks of rows that a model can take, and back."""

from .blocks import Rows, as_dense, block_slices, read_rows, stored_width
from .census import Census
from .column_units import check_measurable, choose_units, find_misfit, revise_units
from .encoder import Encoder
from .frame_form import FrameForm
from .schema import Schema
from .statistics import ColumnStatistics
from .table import Table
from .writer import Writer

__all__ = [
    "Census",
    "ColumnStatistics",
    "Encoder",
    "FrameForm",
    "Rows",
    "Schema",
    "Table",
    "Writer",
    "as_dense",
    "block_slices",
    "check_measurable",
    "choose_units",
    "find_misfit",
    "read_rows",
    "revise_units",
    "stored_width",
]
