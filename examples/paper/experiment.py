"""What the paper's experiments share: their options, their data and their figures."""

import argparse
import warnings
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.datasets import fetch_openml
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sklearn_exprbm import ExpRBM, metrics

RATES = [1e-2, 1e-3, 1e-4]


def parser(description: str, data_set: str, **sizes: int) -> argparse.ArgumentParser:
    """Start a command line, with an option for each size."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--data",
        help=f"'download' for {data_set} from OpenML, or a .npz file with X_train and "
        "X_test; without it a bundled stand-in is used",
    )
    options.add_argument(
        "--full", action="store_true", help="the paper's protocol, which takes hours"
    )
    options.add_argument("--save", type=Path, help="a folder for the figures")
    for name, default in sizes.items():
        options.add_argument(
            f"--{name}", type=int, default=default, help=f"default {default}"
        )
    return options


def load(data: str, openml_name: str, version: int = 1) -> np.ndarray:
    """Give all the images of a data set, those for training first."""
    if data == "download":
        return fetch_openml(openml_name, version=version, as_frame=False).data
    if not Path(data).is_file():
        raise SystemExit(
            f"There is no file {data}. '--data download' fetches the data."
        )
    with np.load(data, allow_pickle=False) as file:
        return np.concatenate([file["X_train"], file["X_test"]])


def show(folder: Path | None, **figures: plt.Figure) -> None:
    """Save the figures under their names, or show them."""
    if folder is None:
        plt.show()
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=90)


def tuned_by_the_recipe(
    X: np.ndarray, unit: str, n_hidden: int, n_epochs: int, momentum: float
) -> tuple[ExpRBM, int]:
    """Follow section 4.1. Give the best model, and at how many rates training failed.

    If it fails at all of them, the model is trained by this package's defaults.
    """
    usual = ExpRBM(
        n_hidden,
        hidden_units=unit,
        visible_units="gaussian",
        visible_noise=1.0,
        sparsity_cost=0,
        n_iter=n_epochs,
        random_state=0,
    )
    recipe = clone(usual).set_params(
        solver="sgd",
        momentum=momentum,
        learning_rate_schedule="constant",
        center=False,
        init_scale=0.01,
        n_iter_no_change=5,
        validation_fraction=None,
    )
    search = GridSearchCV(
        recipe,
        {"learning_rate": RATES},
        scoring=metrics.scorer("sampled_reconstruction_error"),
        cv=ShuffleSplit(1, test_size=0.1, random_state=0),
        refit=False,
    )
    with warnings.catch_warnings(action="ignore"):  # failed fits are counted instead
        warnings.simplefilter("error", ConvergenceWarning)  # dead units are a failure
        scores = np.full(len(RATES), np.nan)
        with suppress(ValueError):  # every rate failed
            scores = search.fit(X).cv_results_["mean_test_score"]
        ranked = [RATES[i] for i in np.argsort(-scores) if not np.isnan(scores[i])]
        for n_late_failures, rate in enumerate(ranked):
            with suppress(ValueError, ConvergenceWarning):  # it fails on all the rows
                rbm = recipe.set_params(learning_rate=rate).fit(X)
                return rbm, len(RATES) - len(ranked) + n_late_failures
    return usual.fit(X), len(RATES)


def label(rbm: ExpRBM) -> str:
    """Name the units, with a star if the recipe could not train them."""
    return rbm.hidden_units + "*" * (rbm.learning_rate == "auto")


def strips(n_rows: int, height: float) -> tuple[plt.Figure, np.ndarray]:
    """Make a figure of wide rows, with room on their left for `name_strip`."""
    margins = {"left": 0.12, "right": 0.99, "bottom": 0.01, "top": 0.99, "hspace": 0.1}
    return plt.subplots(n_rows, figsize=(9, height), gridspec_kw=margins)


def name_strip(ax: plt.Axes, name: str) -> None:
    """Write a name to the left of a row of images."""
    ax.text(-0.01, 0.5, name, ha="right", va="center", transform=ax.transAxes)
