"""From the attributes that an earlier release saved to those of the next format."""

from typing import Any

import numpy as np

from .._encoding.bins import Bins, find_centres
from .._encoding.clock import DAY, Clock
from .._encoding.distribution import Distribution
from .._encoding.standardizer import RowSummary
from ..units import Ordinal
from .plain import from_plain, to_plain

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
    frame = attributes.pop("_frame_form") or {}
    statistics = attributes.pop("_statistics")
    positions = np.arange(len(columns["names"]))
    is_whole = frame.get("is_whole", np.zeros(len(positions), bool))
    is_empty = np.isin(positions, columns["empty"])
    declared = {j: fields[2] for j, fields in enumerate(frame.get("types", []))}
    codecs: list[tuple[str, Saved]] = [
        (
            "Numbers",
            {
                "start": 0,
                "stop": len(positions),
                "is_whole": is_whole,
                "is_empty": is_empty,
            },
        )
    ]
    for j, levels in columns["levels"].items():
        unused = [x for x in declared.get(j, ()) if x not in levels]
        codecs.append(
            (
                "Category",
                {"start": j, "stop": j + 1, "levels": levels, "unused": unused},
            )
        )
    fields = ("start", "stop", "total", "median")
    for name, spans in [("Counts", columns["counts"]), ("OneHot", columns["one_hot"])]:
        codecs += [(name, dict(zip(fields, span, strict=False))) for span in spans]
    slots = {"fast": fast} if (fast := memory.pop("fast_weights")) else {}
    for name, moments in memory.pop("moments").items():
        for slot, values in moments.items():
            slots.setdefault(slot, {})[name.replace("noise", "visible_noise")] = values
    chains = {"hidden": memory.pop("chains"), "replicas": memory.pop("replicas")}
    chains = {name: states for name, states in chains.items() if states is not None}
    attributes["_state"] = {
        "names": columns["names"],
        "codecs": codecs,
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
    """Add the parameters that are new, and put the codecs in their new form."""
    if "visible_noise" in attributes:
        attributes |= {"missing_strategy": "auto", "min_firing_rate": "auto"}
    if "add_indicator" in attributes:
        attributes |= {"min_frequency": 3, "constraints": "auto"}
    if "n_features_in_" in attributes:
        attributes["resolved_params_"] = {}
    if "rbm" in attributes and attributes.keys().isdisjoint({"patch_size", "layers"}):
        attributes["sample_posterior"] = False
    if "patch_size" in attributes:
        attributes["dilations"] = (1,)
    if "patch_shape_" in attributes:
        attributes |= {
            "dilations_": (1,),
            "_removes_baseline": False,
            "_thresholds": None,
        }
    attributes.pop("validation_loss_curve_", None)
    if "_state" not in attributes:
        return
    state = attributes["_state"] = dict(attributes["_state"])
    is_integer, is_empty = np.zeros((2, len(state["names"])), bool)
    codecs, n_rows = [], state["columns"]["n_rows"]
    for name, saved in sorted(state["codecs"], key=lambda codec: codec[1]["start"]):
        fields = dict(saved)
        if name == "Numbers":
            span = slice(fields["start"], fields["stop"])
            is_integer[span], is_empty[span] = fields["is_whole"], fields["is_empty"]
            continue
        if name == "Category":
            fields["is_partial"] = bool(fields.pop("unused"))
        elif name in ("Binned", "Dates"):
            fields |= {"requested": fields.pop("asked"), "numbers": [], "cells": []}
        if name == "Binned":
            fields["bins"] = _upgrade_bins(fields["bins"], n_rows)
        elif name == "Dates":
            _upgrade_dates(fields, n_rows)
        codecs.append((name, fields))
    is_empty[[fields["start"] for name, fields in codecs if name == "Category"]] = False
    state |= {"codecs": codecs, "is_integer": is_integer, "is_empty": is_empty}
    state |= {"row_correlation": 0.0, "constraints": {}}
    if "add_indicator" in attributes:
        attributes["constraints_"] = []
    if attributes["algorithm"] not in ("pcd", "fpcd", "pt"):
        state["optimizer"] = state["optimizer"] | {"chains": {}}


def _upgrade_dates(fields: Saved, n_rows: int) -> None:
    """Count the first unit in seconds, where it counted days."""
    clock = from_plain(fields["clock"])
    days, times = fields.pop("days"), fields["times"]
    if clock.form.endswith(("Z", "+00:00")):
        fields["clock"] = to_plain(Clock(clock.form, 0.0))
    has_times = clock.has_days and len(times["fields"][0]) > 1
    fields["seasons"] = []
    fields["times"] = _upgrade_bins(times, n_rows) if has_times else None
    if clock.has_days:
        fields["bins"] = _upgrade_bins(days, n_rows, DAY)
    else:
        fields["bins"] = _upgrade_bins(times, n_rows)


def _upgrade_bins(saved: Saved, n_rows: int, scale: int = 1) -> Any:
    """Keep each value in its bin, but forget the values that few rows held."""
    values, shares, spreads, step, firsts, _, positions = saved["fields"]
    below, above = firsts[1:] - 1, firsts[1:]
    lean = 0.5 + 0.499 * (1.0 * spreads[below] - spreads[above])
    edges = (1 - lean) * values[below] + lean * values[above]
    if scale > 1:  # The last moment of a day is in that day's bin.
        edges = np.nextafter((np.floor(edges) + 1) * scale, -np.inf)
    # A value that spreads stood for one row, or for one quantile of many rows.
    counts = np.rint(shares / (shares[spreads].min() if spreads.any() else 1 / n_rows))
    distribution = Distribution.of(values * scale, counts, 3)._replace(
        step=step * scale
    )
    shares = np.add.reduceat(shares, firsts)
    return to_plain(
        Bins(distribution, edges, shares, find_centres(distribution, shares), positions)
    )


def _upgrade_format_3(attributes: Saved) -> None:
    """Give an RBM no random or linear units, and a net no inputs for missing cells."""
    if "visible_noise" in attributes:
        attributes["n_random_components"] = "auto"
        if attributes["init"] == "smooth":
            attributes["init"] = "auto"
    if "_state" in attributes:
        new: Saved = {"n_random": 0, "shares_noise": False, "table_model": None}
        new["level_names"] = []
        width = len(attributes["_state"]["columns"]["mean"])
        new["usual_rows"] = RowSummary.unknown(width)._asdict()
        is_tabular = "add_indicator" in attributes
        new["default_unit"] = Ordinal(n_bins=128, n_ramps=24) if is_tabular else None
        attributes["_state"] = attributes["_state"] | new
    if "n_fine_tune_iter" in attributes:
        attributes["fine_tuning"] = "up_down"
    if "rbms_" in attributes:
        attributes["_is_autoencoder"] = False
    if "_parameters" in attributes:
        attributes["_flagged"] = np.empty(0, np.intp)


UPGRADES = {1: _upgrade_format_1, 2: _upgrade_format_2, 3: _upgrade_format_3}
