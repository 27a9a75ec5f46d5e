"""What a pickle holds: plain data and a format number, so that classes may change."""

from collections.abc import Sequence
from typing import Any

from .._encoding import codecs
from .._encoding.constraints import Constraints
from .._encoding.encoder import Encoder
from .._encoding.observed import ObservedEncoder
from .._encoding.schema import Schema
from .._encoding.standardizer import RowSummary
from .._encoding.statistics import ColumnStatistics
from .._engine.interface import OptimizerState
from .._inference.fitted import State
from .._model.layer import Layer
from .._model.rbm import SufficientStatistics
from ..units._names import get_unit
from .dtypes import load_type, save_type
from .migrations import UPGRADES, Saved
from .plain import from_plain, to_plain

FORMAT = 4
"""The version of what a pickle holds. A change needs a step in `UPGRADES`."""

# These fields of a `Schema` are saved under their own names.
_SCHEMA_FIELDS = (
    "level_names",
    "library",
    "indicators",
    "is_integer",
    "is_empty",
    "default_unit",
)


def to_saved(attributes: Saved) -> Saved:
    """Return what is pickled for an estimator's attributes."""
    saved: Saved = attributes | {"_format": FORMAT}
    if "_state" in saved:
        saved["_state"] = _flatten(saved["_state"])
    return saved


def from_saved(saved: Saved, name: str) -> Saved:
    """Return the attributes of the estimator ``name``, from any earlier format too."""
    attributes = dict(saved)
    number = attributes.pop("_format")
    if number > FORMAT:
        raise ValueError(
            f"This {name} was saved in format {number}, and this version of "
            f"sklearn-exprbm reads formats up to {FORMAT}. Upgrade it."
        )
    for older in range(number, FORMAT):
        UPGRADES[older](attributes)
    if "_state" in attributes:
        attributes["_state"] = _unflatten(attributes["_state"])
    return attributes


def _flatten(state: State) -> Saved:
    """Return an RBM's fitted state as dicts, lists and arrays."""
    schema = state.schema
    # Restarted chains lie next to training rows, which could be read from them.
    chains = {k: x for k, x in state.optimizer.chains.items() if k != "restarted"}
    saved = {
        **{field: getattr(schema, field) for field in _SCHEMA_FIELDS},
        "names": list(schema.names),  # skops cannot load a range.
        "codecs": [(type(codec).__name__, vars(codec)) for codec in schema.special],
        "types": list(map(save_type, schema.types)),
        "constraints": vars(schema.constraints),
        "table_model": state.encoder.table_model,
        "layers": (state.encoder.layer.to_runs(), state.hidden.to_runs()),
        "columns": vars(state.encoder.column_stats),
        "skips_missing": state.encoder.skips_missing,
        "row_correlation": state.encoder.row_correlation,
        "optimizer": vars(state.optimizer) | {"chains": chains},
        "statistics": state.statistics._asdict(),
        "detached": state.detached,
        "usual_rows": state.usual_rows._asdict(),
        "n_random": state.n_random,
        "init": state.init,
        "shares_noise": state.shares_noise,
    }
    return to_plain(saved)


def _unflatten(saved: Saved) -> State:
    saved = from_plain(saved)
    schema = Schema(
        **{field: saved[field] for field in _SCHEMA_FIELDS},
        names=saved["names"],
        types=[load_type(saved["library"], *fields) for fields in saved["types"]],
        special=[getattr(codecs, name)(**fields) for name, fields in saved["codecs"]],
        constraints=Constraints(**saved["constraints"]),
    )
    visible, hidden = map(_layer, saved["layers"], ("visible_units", "hidden_units"))
    encoder_class = ObservedEncoder if saved["skips_missing"] else Encoder
    return State(
        schema,
        encoder_class(
            visible,
            ColumnStatistics(**saved["columns"]),
            len(saved["indicators"]),
            saved["table_model"],
            saved["row_correlation"],
        ),
        hidden,
        OptimizerState(**saved["optimizer"]),
        SufficientStatistics(**saved["statistics"]),
        saved["detached"],
        RowSummary(**saved["usual_rows"]),
        saved["n_random"],
        saved["init"],
        saved["shares_noise"],
    )


def _layer(runs: Sequence[tuple[Any, int]], parameter: str) -> Layer:
    return Layer.from_runs((get_unit(unit, parameter), size) for unit, size in runs)
