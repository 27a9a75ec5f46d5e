"""Predicting ratings, and the cost of training on the observed cells alone."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import local_file, run_parts
from memory import megabytes
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.model_selection import ParameterGrid

from sklearn_exprbm import ExpRBM

Fill = Callable[..., np.ndarray]
N_USERS, N_RATINGS = 100_000, 100


def by_rbm(X: np.ndarray, **settings: Any) -> np.ndarray:
    return ExpRBM(**settings, random_state=0).fit(X).impute(X)


def by_ppca(X: np.ndarray, n_factors: int, ridge: float) -> np.ndarray:
    """Fit probabilistic PCA by EM on the observed cells, with a ridge on loadings."""
    is_known, means = (X == X) * 1.0, np.nanmean(X, axis=0)
    Y, noise, eye = np.nan_to_num(X - means), np.nanvar(X), np.eye(n_factors)
    W = np.random.default_rng(0).normal(size=(X.shape[1], n_factors))
    for _ in range(100):
        grams = np.tensordot(is_known, W[:, :, None] * W[:, None], 1)
        spreads = noise * np.linalg.inv(grams + noise * eye)
        Z = np.einsum("nij,nj->ni", spreads, Y @ W) / noise
        moments = np.tensordot(is_known.T, spreads + Z[:, :, None] * Z[:, None], 1)
        W = np.linalg.solve(moments + ridge * eye, (Y.T @ Z)[..., None])[..., 0]
        explained = np.einsum("ij,ijk,ik->", W, moments, W) - 2 * (Y @ W * Z).sum()
        noise = ((Y**2).sum() + explained) / is_known.sum()
    return means + Z @ W.T


def error(fill: Fill, X: np.ndarray, share: float, seed: int) -> float:
    """Hide this share of the known cells, and give the RMSE of their guesses."""
    is_hidden = (np.random.default_rng(seed).random(X.shape) < share) & (X == X)
    filled = fill(np.where(is_hidden, np.nan, X))
    return float(np.sqrt(((filled - X)[is_hidden] ** 2).mean()))


def tuned(fill: Fill, grid: Any, X: np.ndarray) -> np.ndarray:
    """Choose the settings on a tenth of the cells that are given, three times over."""
    candidates = [partial(fill, **settings) for settings in ParameterGrid(grid)]
    best = min(candidates, key=lambda c: sum(error(c, X, 0.1, s) for s in (1, 2, 3)))
    print("  chose", best.keywords)
    return best(X)


def jester(share: float, folder: Path | None) -> None:
    with np.load(local_file("jester5k_ratings.npz", folder)) as file:
        X = file[file.files[0]]
    ppca_grid = {"n_factors": [2, 4, 8, 16], "ridge": [0, 30]}
    contestants = {
        "item means": SimpleImputer().fit_transform,
        "KNNImputer": KNNImputer(n_neighbors=20).fit_transform,
        "IterativeImputer": IterativeImputer().fit_transform,
        "probabilistic PCA": partial(tuned, by_ppca, ppca_grid),
        "defaults": by_rbm,
        "offsets": by_offsets,
    }
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, fill in contestants.items():
        start = time.perf_counter()
        rmse = error(fill, X, share, seed=0)
        seconds = time.perf_counter() - start
        print(f"{name:17} RMSE {rmse:.3f} in {seconds:.1f} s", flush=True)


def by_offsets(X: np.ndarray) -> np.ndarray:
    """Fit a shrunken offset for each user and each item, by turns."""
    is_known, mean, users = X == X, np.nanmean(X), np.zeros((len(X), 1))
    for _ in range(10):
        items = np.nansum(X - mean - users, axis=0) / (is_known.sum(axis=0) + 5)
        sums = np.nansum(X - mean - items, axis=1, keepdims=True)
        users = sums / (is_known.sum(axis=1, keepdims=True) + 10)
    return mean + users + items


def movielens(folder: Path | None) -> None:
    """Hide a fifth of the ratings, in three ways."""
    ratings = pd.read_csv(local_file("movielens_small.csv", folder))
    user, item, stars = ratings.columns[:3]
    X = ratings.pivot(index=user, columns=item, values=stars).to_numpy()
    for name, fill in {"offsets": by_offsets, "defaults": by_rbm}.items():
        errors = [error(fill, X, 0.2, seed) for seed in range(3)]
        print(f"{name:17} RMSE {np.mean(errors):.3f}", np.round(errors, 3), flush=True)


def generate(n_items: int) -> csr_array:
    """Give stars from ten factors, for one item in each of a hundred runs of them."""
    rng, run = np.random.default_rng(0), n_items // N_RATINGS
    users, items = (rng.normal(size=(n, 10)) for n in (N_USERS, n_items))
    chosen = rng.integers(run, size=(N_USERS, N_RATINGS)) + np.arange(0, n_items, run)
    tastes = np.column_stack([(users * items[j]).sum(axis=1) for j in chosen.T])
    stars = np.rint(3 + tastes / 3 + rng.normal(0, 0.5, tastes.shape)).clip(1, 5)
    starts = np.arange(0, chosen.size + 1, N_RATINGS)
    return csr_array((stars.ravel(), chosen.ravel(), starts), (N_USERS, n_items))


def one_epoch(n_items: int) -> tuple[float, float]:
    X = generate(n_items)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of generating
    start = time.perf_counter()
    ExpRBM(missing_values="absent", n_iter=1, random_state=0).fit(X)
    return time.perf_counter() - start, megabytes("VmHWM")


def scale(folder: Path | None) -> None:
    """Each fit runs in a new process, whose whole peak counts. Needs Linux."""
    sizes = [10_000, 100_000] * 3
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for n_items, result in zip(sizes, pool.map(one_epoch, sizes), strict=True):
            print("{:7,} items: {:.1f} s, {:.0f} MB".format(n_items, *result))


if __name__ == "__main__":
    hidden = {"tenth-hidden": partial(jester, 0.1), "tenth-kept": partial(jester, 0.9)}
    run_parts(__doc__, {**hidden, "movielens": movielens, "scale": scale})
