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
    if library_of(given) and (form is None or library_of(given) == form.library):
        return given
    if library_of(given):
        library = adapter(library_of(given))
        names = list(given.columns)
        given = np.column_stack([library.objects(c) for c in library.columns(given)])
    elif isinstance(given, Mapping) or hasattr(given, "to_dict"):
        cells = dict(given)
        for name in cells.keys() - set(names):
            raise ValueError(f"given names the column {name!r}, which X did not have.")
        given = [cells.get(name) for name in names]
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
