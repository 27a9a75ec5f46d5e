"""What a pickle holds: plain data and a format number, so that classes may change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._encoding.codecs import CODECS, category, counts, one_hot
from .._encoding.codecs.numbers import Numbers
from .._encoding.encoder import Encoder
from .._encoding.frames import ColumnType
from .._encoding.schema import Schema, with_numbers_between
from .._encoding.statistics import ColumnStatistics
from .._engine.interface import OptimizerState
from .._model.layer import Layer
from .._model.rbm import SufficientStatistics
from .layers import get_unit, to_runs
from .plain import from_plain, to_plain
from .state import State

FORMAT = 2
"""The version of what a pickle holds. A change needs a step in `from_saved`."""

Saved = dict[str, Any]
_CODECS = {codec.__name__: codec for codec in (*CODECS, Numbers)}


def to_saved(attributes: Saved) -> Saved:
    saved: Saved = attributes | {"_format": FORMAT}
    if "_state" in saved:
        saved["_state"] = _flatten(saved["_state"])
    return saved


def from_saved(saved: Saved, name: str) -> Saved:
    attributes = dict(saved)
    if (number := attributes.pop("_format")) > FORMAT:
        raise ValueError(
            f"This {name} was saved in format {number}, and this version of "
            f"sklearn-exprbm reads formats up to {FORMAT}. Upgrade it."
        )
    if number == 1:
        _upgrade_format_1(attributes)
    if "_state" in attributes:
        attributes["_state"] = _unflatten(attributes["_state"])
    return attributes


def _flatten(state: State) -> Saved:
    schema = state.schema
    return {
        "names": to_plain(list(schema.names)),  # skops cannot load a range
        "codecs": [
            (type(codec).__name__, to_plain(vars(codec))) for codec in schema.codecs
        ],
        "library": schema.library,
        "types": to_plain(list(map(tuple, schema.types))),
        "indicators": schema.indicators,
        "layers": (to_runs(state.encoder.layer), to_runs(state.hidden)),
        "columns": vars(state.encoder.seen),
        "skips_missing": state.encoder.skips_missing,
        "optimizer": vars(state.optimizer),
        "statistics": state.statistics._asdict(),
        "detached": state.detached,
    }


def _unflatten(saved: Saved) -> State:
    codecs = [_CODECS[name](**from_plain(fields)) for name, fields in saved["codecs"]]
    types = [ColumnType(*fields) for fields in from_plain(saved["types"])]
    visible, hidden = map(_layer, saved["layers"], ("visible_units", "hidden_units"))
    return State(
        Schema(
            from_plain(saved["names"]),
            codecs,
            saved["library"],
            types,
            saved["indicators"],
        ),
        Encoder(visible, ColumnStatistics(**saved["columns"]), saved["skips_missing"]),
        hidden,
        OptimizerState(**saved["optimizer"]),
        SufficientStatistics(**saved["statistics"]),
        saved["detached"],
    )


def _layer(runs: Sequence[tuple[Any, int]], parameter: str) -> Layer:
    return Layer.from_runs((get_unit(unit, parameter), size) for unit, size in runs)


def _upgrade_format_1(attributes: Saved) -> None:
    """Gather an RBM's private attributes into one, and add those that are new."""
    attributes.pop("_seed", None)  # it is the top RBM's optimiser's
    if "rbm" in attributes:
        attributes.setdefault("random_state", None)  # an imputer had none
    if "rbms_" in attributes:
        attributes["loss_curve_"] = []
    if "loss_curve_" in attributes:
        attributes["validation_curve_"] = attributes.get("validation_loss_curve_", [])
    if "visible_noise" in attributes:
        attributes |= {"precision": "auto", "l1_ratio": 0.0, "missing_values": np.nan}
    if "_memory" not in attributes:
        return
    attributes["precision_"] = "float32"
    attributes["hidden_shapes_"] = np.empty((len(attributes["components_"]), 0))
    columns, memory = attributes.pop("_columns"), dict(attributes.pop("_memory"))
    frame, statistics = (
        attributes.pop("_frame_form") or {},
        attributes.pop("_statistics"),
    )
    positions = np.arange(len(columns["names"]))
    is_whole = frame.get("is_whole", np.zeros(len(positions), bool))
    is_empty = np.isin(positions, columns["empty"])
    numbers = Numbers(0, len(positions), is_whole, is_empty, frame.get("amounts", {}))
    declared = {j: fields[2] for j, fields in enumerate(frame.get("types", []))}
    codecs = [
        *(
            category.Category(
                j, j + 1, levels, [x for x in declared.get(j, ()) if x not in levels]
            )
            for j, levels in columns["levels"].items()
        ),
        *(counts.Counts(*fields) for fields in columns["counts"]),
        *(one_hot.OneHot(*span) for span in columns["one_hot"]),
    ]
    slots = {"fast": fast} if (fast := memory.pop("fast_weights")) else {}
    for name, moments in memory.pop("moments").items():
        for slot, values in moments.items():
            slots.setdefault(slot, {})[name.replace("noise", "visible_noise")] = values
    chains = {"hidden": memory.pop("chains"), "replicas": memory.pop("replicas")}
    chains = {name: states for name, states in chains.items() if states is not None}
    attributes["_state"] = {
        "names": columns["names"],
        "codecs": [
            (type(c).__name__, vars(c)) for c in with_numbers_between(codecs, numbers)
        ],
        "library": frame.get("library"),
        "types": frame.get("types", []),
        "indicators": [],
        "skips_missing": False,
        "layers": attributes.pop("_layers"),
        "columns": {k.replace("gaps", "missing"): x for k, x in statistics.items()},
        "detached": memory.pop("unlinked"),
        "optimizer": memory | {"slots": slots, "chains": chains},
        "statistics": attributes.pop("_rates"),
    }
