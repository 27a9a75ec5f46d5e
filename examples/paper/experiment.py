"""What the paper's experiments share: their options, their data and their figures."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sklearn_exprbm import ExpRBM, metrics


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
) -> tuple[ExpRBM | None, int]:
    """Follow section 4.1. Give the best model, and how many of the rates diverged."""
    recipe = ExpRBM(
        n_hidden,
        hidden_units=unit,
        visible_units="gaussian",
        visible_noise=1.0,
        solver="sgd",
        momentum=momentum,
        learning_rate_schedule="constant",
        center=False,
        init_scale=0.01,
        n_iter=n_epochs,
        n_iter_no_change=5,
        validation_fraction=None,
        random_state=0,
    )
    rates = [1e-2, 1e-3, 1e-4]
    search = GridSearchCV(
        recipe,
        {"learning_rate": rates},
        scoring=metrics.scorer("sampled_reconstruction_error"),
        cv=ShuffleSplit(1, test_size=0.1, random_state=0),
    )
    with warnings.catch_warnings(action="ignore"):  # failed fits are counted instead
        try:
            scores = search.fit(X).cv_results_["mean_test_score"]
        except ValueError:  # all of them did, or the best one did on all the rows
            return None, len(rates)
    return search.best_estimator_, np.isnan(scores).sum()
