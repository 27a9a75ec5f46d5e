"""Training and ``transform`` over the row blocks of a Dask array or DataFrame."""

from .._utils.extras import require

require("distributed", extra="dask", feature="sklearn_exprbm.dask")

from ._fit import fit  # noqa: E402
from ._transform import transform  # noqa: E402

__all__ = ["fit", "transform"]
