"""From the attributes that an earlier release saved to those of the next format.

Each step edits the attributes of one estimator in place. It tells the estimator's class
by an attribute that only that class has, such as ``visible_noise`` for an RBM.
"""

from typing import Any

import numpy as np

from .._encoding.bins import Bins, find_centres, find_edges
from .._encoding.clock import DAY, Clock
from .._encoding.distribution import Distribution
from .._encoding.standardizer import RowSummary
from ..units import Ordinal
from .plain import from_plain

Saved = dict[str, Any]


def _upgrade_format_1(attributes: Saved) -> None:
    """Gather an RBM's private attributes into one, and add those that are new."""
    attributes.pop("_seed", None)  # The top RBM's optimiser has it too.
    if "rbm" in attributes:
        attributes.setdefault("random_state", None)  # An imputer had none.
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
    columns = attributes.pop("_columns")
    frame = attributes.pop("_frame_form") or {}
    statistics = attributes.pop("_statistics")
    memory = dict(attributes.pop("_memory"))
    attributes["_state"] = {
        "names": columns["names"],
        "codecs": _codecs_of_format_1(columns, frame),
        "library": frame.get("library"),
        "types": frame.get("types", []),
        "indicators": [],
        "skips_missing": False,
        "layers": attributes.pop("_layers"),
        "columns": {k.replace("gaps", "missing"): x for k, x in statistics.items()},
        "detached": memory.pop("unlinked"),
        "optimizer": _optimizer_of_format_1(memory),
        "statistics": attributes.pop("_rates"),
    }


def _codecs_of_format_1(columns: Saved, frame: Saved) -> list[tuple[str, Saved]]:
    """Return the name and the fields of each codec, as format 2 saved them."""
    n_columns = len(columns["names"])
    numbers = {
        "start": 0,
        "stop": n_columns,
        "is_whole": frame.get("is_whole", False),
        "is_empty": np.isin(range(n_columns), columns["empty"]),
    }
    codecs = [("Numbers", numbers)]
    for j, levels in columns["levels"].items():
        declared = frame["types"][j][2] if frame else ()
        unused = [level for level in declared if level not in levels]
        fields = {"start": j, "stop": j + 1, "levels": levels, "unused": unused}
        codecs.append(("Category", fields))
    keys = ("start", "stop", "total", "median")  # One-hot columns had the first two.
    for name, spans in [("Counts", columns["counts"]), ("OneHot", columns["one_hot"])]:
        codecs += [(name, dict(zip(keys, span, strict=False))) for span in spans]
    return codecs


def _optimizer_of_format_1(memory: Saved) -> Saved:
    """Group the optimiser's arrays by their role, where they went by parameter."""
    slots = {}
    if fast := memory.pop("fast_weights"):
        slots["fast"] = fast
    for name, moments in memory.pop("moments").items():
        for slot, values in moments.items():
            slots.setdefault(slot, {})[name.replace("noise", "visible_noise")] = values
    chains = {"hidden": memory.pop("chains"), "replicas": memory.pop("replicas")}
    chains = {name: states for name, states in chains.items() if states is not None}
    return memory | {"slots": slots, "chains": chains}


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
    _upgrade_codecs(state)
    state |= {"row_correlation": 0.0, "constraints": {}}
    if "add_indicator" in attributes:
        attributes["constraints_"] = []
    # Any other algorithm starts its chains at training rows, which they would give
    # away.
    if attributes["algorithm"] not in ("pcd", "fpcd", "pt"):
        state["optimizer"] = state["optimizer"] | {"chains": {}}


def _upgrade_codecs(state: Saved) -> None:
    """Replace the codecs of plain numbers by two masks, and upgrade the others."""
    n_rows = state["columns"]["n_rows"]
    is_integer, is_empty = np.zeros((2, len(state["names"])), bool)
    codecs = []
    # The sort is stable, so plain numbers come before the codecs that override them.
    for name, saved in sorted(state["codecs"], key=lambda codec: codec[1]["start"]):
        fields = dict(saved)
        span = slice(fields["start"], fields["stop"])
        if name == "Numbers":
            is_integer[span] = fields["is_whole"]
            is_empty[span] = fields["is_empty"]
            continue
        if name == "Category":
            is_empty[span] = False
            fields["is_partial"] = bool(fields.pop("unused"))
        elif name in ("Binned", "Dates"):
            fields |= {"requested": fields.pop("asked"), "numbers": [], "cells": []}
            if name == "Binned":
                fields["bins"] = _upgrade_bins(fields["bins"], n_rows)
            else:
                _upgrade_dates(fields, n_rows)
        codecs.append((name, fields))
    state |= {"codecs": codecs, "is_integer": is_integer, "is_empty": is_empty}


def _upgrade_dates(fields: Saved, n_rows: int) -> None:
    """Count the first unit in seconds, where it counted days."""
    clock = from_plain(fields["clock"])
    if clock.form.endswith(("Z", "+00:00")):
        fields["clock"] = Clock(clock.form, 0.0)
    days = fields.pop("days")
    times = fields["times"]
    fields |= {"times": None, "seasons": []}
    if not clock.has_days:
        fields["bins"] = _upgrade_bins(times, n_rows)
        return
    fields["bins"] = _upgrade_bins(days, n_rows, DAY)
    if len(times["fields"][0]) > 1:  # The column had more than one time of day.
        fields["times"] = _upgrade_bins(times, n_rows)


def _upgrade_bins(saved: Saved, n_rows: int, scale: int = 1) -> Bins:
    """Keep each value in its bin, but forget the values that few rows held."""
    values, shares, is_spread, step, firsts, _, positions = saved["fields"]
    edges = find_edges(values, values, is_spread, firsts)
    if scale > 1:  # The last moment of a day is in that day's bin.
        edges = np.nextafter((np.floor(edges) + 1) * scale, -np.inf)
    # A value that spreads stood for one row, or for one quantile of many rows.
    one_row = shares[is_spread].min() if is_spread.any() else 1 / n_rows
    counts = np.rint(shares / one_row)
    # This is the default of `min_frequency`, which format 2 did not have.
    distribution = Distribution.of(values * scale, counts, min_frequency=3)
    distribution = distribution._replace(step=step * scale)
    shares = np.add.reduceat(shares, firsts)
    centres = find_centres(distribution, shares)
    return Bins(distribution, edges, shares, centres, positions)


def _upgrade_format_3(attributes: Saved) -> None:
    """Add what is new, with values that leave the model as it was."""
    if "visible_noise" in attributes:
        attributes["n_random_components"] = "auto"
        if attributes["init"] == "smooth":
            attributes["init"] = "auto"
    if "_state" in attributes:
        width = len(attributes["_state"]["columns"]["mean"])
        is_tabular = "add_indicator" in attributes
        attributes["_state"] = attributes["_state"] | {
            "n_random": 0,
            "init": "uniform",
            "shares_noise": False,
            "table_model": None,
            "level_names": [],
            "usual_rows": RowSummary.unknown(width)._asdict(),
            "default_unit": Ordinal(n_bins=128, n_ramps=24) if is_tabular else None,
        }
    if "n_fine_tune_iter" in attributes:
        attributes["fine_tuning"] = "up_down"
    if "rbms_" in attributes:
        attributes["_is_autoencoder"] = False
    if "_parameters" in attributes:
        attributes["_flagged"] = np.empty(0, np.intp)


UPGRADES = {1: _upgrade_format_1, 2: _upgrade_format_2, 3: _upgrade_format_3}
