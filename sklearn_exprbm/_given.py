"""The ``given`` argument of ``sample``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ._encoding import Table, Writer
from ._encoding.frames import adapter, library_of
from ._sampling import Plan


def as_rows(given: Any, writer: Writer) -> Any:
    """Make rows of the kind that the model was fitted on."""
    names, form = list(writer.schema.names), writer.form
    if source := library_of(given):
        if form is None or (source == form.library and list(given.columns) == names):
            return given
        columns = map(adapter(source).objects, adapter(source).columns(given))
        given = dict(zip(given.columns, columns, strict=True))
    if isinstance(given, Mapping) or hasattr(given, "to_dict"):
        cells = dict(given)
        for name in cells.keys() - set(names):
            raise ValueError(f"given names the column {name!r}, which X did not have.")
        values = (np.array(cells.get(name), object, ndmin=1) for name in names)
        given = np.column_stack(np.broadcast_arrays(*values))
    elif hasattr(given, "toarray"):
        given = given.toarray()
    rows = np.array(given, object, ndmin=2)
    if form is None or rows.shape[1:] != (len(names),):
        return rows
    library = adapter(form.library)
    return library.make_frame(names, [library.infer_column(cells) for cells in rows.T])


def match_given(plan: Plan, table: Table) -> tuple[Plan, Table]:
    """Give a plan and a table of as many rows."""
    n_rows = table.shape[0]
    if n_rows == 1:
        return plan, table.repeat(plan.n_samples)
    if plan.n_samples not in (1, n_rows):
        raise ValueError(
            f"given has {n_rows} rows, which get a sample each, but n_samples is "
            f"{plan.n_samples}. Leave n_samples out, or repeat the rows."
        )
    return replace(plan, n_samples=n_rows), table
