"""Names for the types that cross the package's layers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | csr_array
"""Validated rows: dense, or CSR."""
MatrixLike: TypeAlias = Any
"""What a user may pass as ``X``."""
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None
Uniform = Callable[[], Array | float]
"""Draws from 0 to 1: one number for each row, or one for all."""
