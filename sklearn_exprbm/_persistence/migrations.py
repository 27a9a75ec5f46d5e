"""From the attributes that an earlier release saved to those of the next format."""

from typing import Any

import numpy as np

from .._encoding.codecs import category, counts, one_hot
from .._encoding.codecs.numbers import Numbers
from .._encoding.schema import with_numbers_between

Saved = dict[str, Any]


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


def _upgrade_format_2(attributes: Saved) -> None:
    """Add the parameters that are new."""
    if "visible_noise" in attributes:
        attributes |= {"missing_strategy": "auto", "min_firing_rate": "auto"}
    if "n_features_in_" in attributes:
        attributes["resolved_params_"] = {}
    attributes.pop("validation_loss_curve_", None)


UPGRADES = {1: _upgrade_format_1, 2: _upgrade_format_2}
