"""The work on which speed is compared. The first contestant is the reference."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from data import UNITS, load, local_file
from imputation import copies_by_miceforest, copies_by_rbm, simulate
from peers import RATE, Work, with_jax, with_numpy, with_torch
from peers.tables import by_miceforest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM

from sklearn_exprbm import ExpRBM, PatchRBM, TabularRBM
from sklearn_exprbm._engine.cpu.runtime import available
from sklearn_exprbm.units import from_function

Race = dict[str, Work]
# Not 1,024, where cache aliasing makes BernoulliRBM several times slower.
N_HIDDEN = 1000


def like_bernoulli_rbm(n_hidden: int = N_HIDDEN, **options: Any) -> ExpRBM:
    """Make an ExpRBM that runs BernoulliRBM's algorithm."""
    return ExpRBM(
        n_hidden,
        hidden_units="bernoulli",
        algorithm="pcd",
        solver="sgd",
        momentum=0,
        center=False,
        alpha=0,
        sample_fractions=False,
        init_scale=0.0173,  # the deviation of its weights, 0.01
        learning_rate=RATE,
        learning_rate_schedule="constant",
        n_iter=1,
        random_state=0,
    ).set_params(**options)


def binary_mnist(folder: Path | None, n_rows: int) -> np.ndarray:
    return (load("mnist", folder).X_train[:n_rows] > 127).astype(np.float32)


def fits(X: Any, n_hidden: int, **options: int) -> Race:
    """Time all of ``fit``: checks, statistics and monitoring too."""
    theirs = BernoulliRBM(n_hidden, learning_rate=RATE, n_iter=1, random_state=0)
    return {
        "BernoulliRBM": partial(theirs.set_params(**options).fit, X),
        "ExpRBM": partial(like_bernoulli_rbm(n_hidden, **options).fit, X),
        "ExpRBM float32": partial(
            like_bernoulli_rbm(n_hidden, **options, precision="float32").fit, X
        ),
    }


def frameworks(model: str, X: np.ndarray, batch_size: int) -> Race:
    """Enter PyTorch and JAX, in bfloat16 too if the processor has it."""
    dtypes = ["float32", "bfloat16"][: 1 + with_torch.has_bfloat16()]
    return {
        f"{name} {dtype}": getattr(peer, model)(X, N_HIDDEN, batch_size, dtype=dtype)
        for name, peer in [("PyTorch", with_torch), ("JAX", with_jax)]
        for dtype in dtypes
    }


def mnist(folder: Path | None, n_rows: int, batch_size: int) -> Race:
    X = binary_mnist(folder, n_rows)
    return fits(X, N_HIDDEN, batch_size=batch_size) | {
        "learnergy": with_torch.learnergy(X, N_HIDDEN, batch_size, is_binary=True),
        **frameworks("binary", X, batch_size),
        "product floor": with_numpy.floor(*X.shape, N_HIDDEN, batch_size),
    }


def defaults(folder: Path | None) -> Race:
    """Give BernoulliRBM the batch size and the epochs that ExpRBM has by default."""
    X = binary_mnist(folder, 60_000)
    theirs = BernoulliRBM(N_HIDDEN, learning_rate=RATE, batch_size=100, n_iter=15)
    return {
        "BernoulliRBM": partial(theirs.fit, X),
        "ExpRBM": partial(ExpRBM(N_HIDDEN, random_state=0).fit, X),
    }


def small(folder: Path | None, name: str) -> Race:
    """Compare a default fit with the products of 2,000 updates of all its units."""
    X = np.vstack(load(name, folder)[:2])
    rbm, n_columns = ExpRBM(random_state=0), max(X.shape[1], 32)
    return {
        "product floor": with_numpy.floor(200_000, n_columns, rbm.n_components, 100),
        "ExpRBM": partial(rbm.fit, X),
        "TabularRBM": partial(TabularRBM(random_state=0).fit, X),
    }


def digits(folder: Path | None) -> Race:
    X = np.vstack(load("digits", folder)[:2]).astype(np.float32) / 16
    return fits(X, 100, batch_size=10, n_iter=20)


def newsgroups(folder: Path | None) -> Race:
    X = (load("newsgroups20", folder).X_train > 0).astype(np.float32)
    return fits(X, 256, batch_size=100)


def dense(folder: Path | None, name: str, n_rows: int) -> Race:
    X = load(name, folder).X_train
    X = X[np.arange(n_rows) % len(X)].astype(np.float32)
    scale = np.maximum(X.std(axis=0), np.ptp(X, axis=0) / 8).clip(min=1)
    scaled = (X - X.mean(axis=0)) / scale
    rbm = ExpRBM(N_HIDDEN, visible_units="gaussian", n_iter=1, random_state=0)
    return {
        "product floor": with_numpy.floor(*X.shape, N_HIDDEN, 100),
        "ExpRBM": partial(rbm.fit, X),
        "ExpRBM float32": partial(clone(rbm).set_params(precision="float32").fit, X),
        "learnergy": with_torch.learnergy(scaled, N_HIDDEN, 100, is_binary=False),
        **frameworks("gaussian", scaled, 100),
    }


def dense_defaults(folder: Path | None, name: str, n_rows: int) -> Race:
    X = load(name, folder).X_train[:n_rows].astype(np.float32)
    rbm = ExpRBM(N_HIDDEN, random_state=0).fit(X)
    n_trained_rows = rbm.n_iter_ * len(X)
    return {
        "product floor": with_numpy.floor(n_trained_rows, X.shape[1], N_HIDDEN, 100),
        "ExpRBM": partial(rbm.fit, X),
    }


def hidden_units(folder: Path | None) -> Race:
    X = load("mnist", folder).X_train[:4000]
    return {
        unit: partial(
            ExpRBM(N_HIDDEN, hidden_units=unit, n_iter=1, random_state=0).fit, X
        )
        for unit in sorted(UNITS, key=lambda unit: unit != "gaussian")
    }


def own_unit(folder: Path | None) -> Race:
    X = binary_mnist(folder, 20_000)
    choices = {"built in": "relu", "from_function": from_function(lambda x: x.clip(0))}
    return {
        name: partial(ExpRBM(hidden_units=unit, n_iter=2, random_state=0).fit, X)
        for name, unit in choices.items()
    }


def builds(folder: Path | None) -> Race:
    """Time each instruction set on dense work, for which the baseline calls BLAS."""
    X = load("mnist", folder).X_train[:10_000]

    def fit(name: str) -> None:
        with patch.dict("os.environ", SKLEARN_EXPRBM_ISA=name):
            ExpRBM(N_HIDDEN, n_iter=1, random_state=0).fit(X)

    return {name: partial(fit, name) for name in available()}


def trained_pair(X: np.ndarray) -> tuple[BernoulliRBM, ExpRBM]:
    """Give two estimators with the same trained weights."""
    ours = like_bernoulli_rbm().fit(X)
    theirs = BernoulliRBM(N_HIDDEN, n_iter=1).fit(X[:10])
    for name in ("components_", "intercept_visible_", "intercept_hidden_"):
        setattr(theirs, name, getattr(ours, name))
    return theirs, ours


def transform(folder: Path | None, dtype: str, density: float | None = None) -> Race:
    X = binary_mnist(folder, 20_000).astype(dtype)
    if density:
        X = (np.random.default_rng(0).random(X.shape) < density).astype(dtype)
    theirs, ours = trained_pair(X)
    return {
        "BernoulliRBM": partial(theirs.transform, X),
        "ExpRBM": partial(ours.transform, X),
    }


def one_row(folder: Path | None) -> Race:
    X = load("mnist", folder).X_train[:2000].astype(np.float64)
    models = {"PCA": PCA(256).fit(X), "ExpRBM": ExpRBM(n_iter=1).fit(X)}
    return {
        name: lambda model=model: [model.transform(row[None]) for row in X]
        for name, model in models.items()
    }


def adult(folder: Path | None) -> pd.DataFrame:
    return pd.read_csv(local_file("adult.csv", folder), nrows=10_000).drop(
        columns="split"
    )


def given(folder: Path | None, kind: type[ExpRBM]) -> Race:
    """Draw 10,000 rows, or the last column of as many."""
    X = adult(folder)
    rbm = kind(n_iter=3, random_state=0).fit(X)
    return {
        "sample": partial(rbm.sample, len(X)),
        "given one value": partial(rbm.sample, len(X), given={"sex": "Female"}),
        "given rows": partial(rbm.sample, given=X.iloc[:, :-1]),
    }


def tabular(folder: Path | None) -> Race:
    X = adult(folder)
    return {
        precision: partial(TabularRBM(n_iter=5, precision=precision).fit, X)
        for precision in ("float32", "auto")
    }


def with_gaps(X: pd.DataFrame, share: float) -> pd.DataFrame:
    return X.mask(np.random.default_rng(0).random(X.shape) < share)


def table_fit(folder: Path | None) -> Race:
    """Compare with the products of 20 epochs, at two Gibbs steps for each update."""
    X = adult(folder)
    rbm = TabularRBM(n_iter=20, n_threads=1, random_state=0).fit(X)
    sizes = (len(X) * 20 * 7 // 5, *rbm.components_.shape[::-1])
    return {
        "product floor": with_numpy.floor(*sizes, 100),
        "fit": partial(clone(rbm).fit, X),
        "impute": partial(rbm.impute, with_gaps(X, 0.1)),
    }


def table_transform(folder: Path | None) -> Race:
    X = adult(folder)
    rbm = TabularRBM(n_iter=5, n_threads=1, random_state=0).fit(X)
    return {
        "complete": partial(rbm.transform, X),
        "a tenth missing": partial(rbm.transform, with_gaps(X, 0.1)),
    }


def table_impute(folder: Path | None) -> Race:
    X = with_gaps(adult(folder), 0.2)
    rbm = TabularRBM(n_threads=1, random_state=0)
    return {
        "miceforest": partial(by_miceforest, X),
        "TabularRBM": lambda: rbm.fit(X).impute(X),
    }


def copies(folder: Path | None, name: str) -> Race:
    """Make five copies of 800 rows, of which three columns or all eight have gaps."""
    X = simulate(0, steepness=0, n_rows=800)
    if name != "simulated":
        X = pd.read_csv(local_file(f"tables/{name}.csv", folder), nrows=800)
        X = with_gaps(X.select_dtypes("number"), 0.2)
    return {
        "miceforest": partial(copies_by_miceforest, X, 0),
        "multiple_impute": partial(copies_by_rbm, X, 0),
    }


def busy(folder: Path | None) -> Race:
    """Train while another process keeps one core busy."""
    X = binary_mnist(folder, 60_000)

    def fit(n_threads: int | None) -> None:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                ExpRBM(n_iter=3, n_threads=n_threads, random_state=0).fit(X)
            finally:
                other.kill()

    return {f"n_threads={n}": partial(fit, n) for n in (1, None, 2)}


def patches(folder: Path | None) -> Race:
    X = load("cifar10_small", folder).X_train.reshape(-1, 32, 32, 3)
    return {
        precision: partial(PatchRBM(ExpRBM(n_iter=2, precision=precision)).fit, X)
        for precision in ("float32", "auto")
    }


def gibbs(folder: Path | None, n_steps: int = 200) -> Race:
    X = binary_mnist(folder, 20_000)
    theirs, ours = trained_pair(X)
    parameters = [ours.components_.T, ours.intercept_visible_, ours.intercept_hidden_]

    def their_chains() -> None:
        v = X[:100]
        for _ in range(n_steps):
            v = theirs.gibbs(v)

    return {
        "BernoulliRBM": their_chains,
        "ExpRBM": partial(ours.gibbs, X[:100], n_steps),
        "PyTorch": with_torch.gibbs(parameters, X[:100], n_steps),
        "JAX": with_jax.gibbs(parameters, X[:100], n_steps),
    }


def threads(folder: Path | None) -> Race:
    X = binary_mnist(folder, 30_000)
    return {
        f"n_threads={n}": partial(like_bernoulli_rbm(n_threads=n).fit, X)
        for n in (1, 2)
    }


def grid_search(folder: Path | None) -> Race:
    X, grid = binary_mnist(folder, 12_000), {"learning_rate": [0.02, 0.05]}
    search = partial(GridSearchCV, like_bernoulli_rbm(), grid, cv=2, refit=False)
    race = {f"n_jobs={n}": partial(search(n_jobs=n).fit, X) for n in (1, 2)}
    race["n_jobs=2"]()  # start the workers
    return race


def denormals(folder: Path | None) -> Race:
    """Time an epoch late in training, when unused weights' momentum has decayed."""
    X = binary_mnist(folder, 5000)
    early, late = (
        like_bernoulli_rbm(256, momentum=0.9, learning_rate=0.002, batch_size=10)
        for _ in range(2)
    )
    late.set_params(n_iter=10).fit(X).set_params(n_iter=1, warm_start=True)
    return {"early": partial(early.fit, X), "late": partial(late.fit, X)}


RACES: dict[str, Callable[[Path | None], Race]] = {
    "defaults": defaults,
    "small-wine": partial(small, name="wine"),
    "small-cancer": partial(small, name="breast_cancer"),
    "small-digits": partial(small, name="digits"),
    "dense-defaults-784": partial(dense_defaults, name="mnist", n_rows=20_000),
    "dense-defaults-3072": partial(dense_defaults, name="cifar10_small", n_rows=5000),
    "copies": partial(copies, name="simulated"),
    "copies-abalone": partial(copies, name="abalone"),
    "mnist-100": partial(mnist, n_rows=60_000, batch_size=100),
    "mnist-10": partial(mnist, n_rows=10_000, batch_size=10),
    "digits": digits,
    "newsgroups": newsgroups,
    "dense-784": partial(dense, name="mnist", n_rows=20_000),
    "dense-3072": partial(dense, name="cifar10_small", n_rows=10_000),
    "units": hidden_units,
    "own-unit": own_unit,
    "builds": builds,
    "transform": partial(transform, dtype="float32"),
    "transform-float64": partial(transform, dtype="float64"),
    "transform-third-on": partial(transform, dtype="float64", density=1 / 3),
    "transform-most-on": partial(transform, dtype="float64", density=0.7),
    "table-fit": table_fit,
    "table-transform": table_transform,
    "table-impute": table_impute,
    "busy": busy,
    "one-row": one_row,
    "given": partial(given, kind=ExpRBM),
    "given-tabular": partial(given, kind=TabularRBM),
    "tabular": tabular,
    "patches": patches,
    "gibbs": gibbs,
    "threads": threads,
    "grid-search": grid_search,
    "denormals": denormals,
}
