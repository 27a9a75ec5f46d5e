"""Test log-likelihoods, and the accuracy of AIS."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import UNITS, load, load_binary, run_parts
from sklearn.exceptions import ConvergenceWarning

from sklearn_exprbm import ExpRBM, metrics

CANDIDATES = ["bernoulli", "gaussian", "poisson", "softplus", "relu", "requ", "drelu"]
# Chosen on validation rows. `pace` multiplies each unit's automatic rate.
RECIPES: dict[str, dict[str, Any]] = {
    "nltcs": dict(n_components=20, n_iter=60, pace=3),
    "adult": dict(n_components=96, n_iter=300, alpha=3e-4, l1_ratio=1),
    "dna": dict(n_components=128, n_iter=200, alpha=5e-3, l1_ratio=1),
    "mushrooms": dict(
        n_components=64, algorithm="pt", n_iter=600, pace=0.5, alpha=1e-3
    ),
    "nips": dict(n_components=64, n_iter=200, alpha=0.03),
    "ocr_letters": dict(n_components=1000, n_iter=80, pace=2, alpha=2e-4, l1_ratio=1),
    "adult-bits": dict(
        n_components=96, algorithm="fpcd", n_iter=600, pace=3, alpha=4e-4, l1_ratio=1
    ),
    "dna-bits": dict(n_components=128, n_iter=200, pace=3, alpha=2e-3),
}
EXACTLY_SAMPLED = ["bernoulli", "gaussian", "drelu"]
ONE_HOT = ["adult", "dna", "mushrooms"]
# These are too slow to try every unit, and shorter runs chose the one.
ONLY_UNIT = {"mushrooms": ["bernoulli"], "ocr_letters": ["relu"]}
N_STEPS = {"mushrooms": 300_000, "adult": 50_000, "adult-bits": 50_000}


def fit(X: Any, unit: str, pace: float = 1, **settings: Any) -> ExpRBM:
    common = dict(hidden_units=unit, algorithm="pcd", n_gibbs_steps=5, random_state=0)
    settings = common | settings
    # Unlike fit, partial_fit gives weights to the levels that no training row has.
    rbm = ExpRBM(**settings, warm_start=True).partial_fit(X)
    return rbm.set_params(learning_rate=pace * rbm.learning_rate_).fit(X)


def as_categories(*splits: np.ndarray) -> list[pd.DataFrame]:
    """Make one category of each run of bits of which no training row has two.

    Each row keeps its identity, so the likelihood is still that of the bits.
    """
    starts, n_bits = [0], splits[0].shape[1]
    for j in range(1, n_bits):
        if splits[0][:, starts[-1] : j + 1].sum(axis=1).max() > 1:
            starts.append(j)

    def category(run: np.ndarray) -> pd.Categorical:
        assert run.sum(axis=1).max() <= 1, "A held-out row would be impossible."
        levels = np.arange(run.shape[1] + 1)  # the first is for no bit at all
        return pd.Categorical(run @ levels[1:], levels)

    runs = (np.hsplit(X, starts[1:]) for X in splits)
    return [pd.DataFrame(dict(enumerate(map(category, own)))) for own in runs]


def describe(rbm: ExpRBM, X: Any, **options: Any) -> tuple[float, str]:
    """Give the mean log-likelihood, or minus infinity if it is not to be trusted."""
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", ConvergenceWarning)
        log_z = metrics.log_partition(rbm, X=X, **options)
    value = -rbm.free_energy(X).mean() - log_z.value
    text = f"{value:.3f} +- {log_z.stderr:.3f}" + " (warned)" * bool(doubts)
    return -np.inf if doubts else value, text


def report_test(rbm: ExpRBM, X: Any, **options: Any) -> None:
    for method in ("auto", "reverse_ais"):
        text = describe(rbm, X, method=method, **options)[1]
        print(f"test, {rbm.hidden_units}, by {method}: {text}", flush=True)


def density(name: str, folder: Path | None) -> None:
    splits: Any = load_binary(name.removesuffix("-bits"), folder)
    train, valid, test = as_categories(*splits) if name in ONE_HOT else splits
    scored, is_one_hot = [], name.removesuffix("-bits") in ONE_HOT
    for unit in ONLY_UNIT.get(name, EXACTLY_SAMPLED if is_one_hot else CANDIDATES):
        rbm = fit(train, unit, **RECIPES[name])
        score, text = describe(rbm, valid, n_chains=32, n_steps=4000)
        print(f"validation, {unit}: {text}", flush=True)
        scored.append((score, rbm))
    best = max(scored, key=lambda pair: pair[0])[1]
    report_test(best, test, n_steps=N_STEPS.get(name, "auto"))


def ais_against_enumeration(folder: Path | None) -> None:
    train = load_binary("nltcs", folder)[0]
    for unit in [*UNITS, "drelu"]:
        rbm = ExpRBM(64, hidden_units=unit, algorithm="pcd", random_state=0).fit(train)
        exact = metrics.log_partition(rbm, method="exact").value
        value, stderr = metrics.log_partition(rbm, method="ais")
        print(f"{unit:10} off by {value - exact:+.4f} +- {stderr:.4f}", flush=True)


def mnist(folder: Path | None, draws_anew: bool) -> None:
    """Train on one binary sample of each image, or on a new one in every epoch."""
    train, test = (X / np.float32(255) for X in load("mnist", folder)[:2])
    rng = np.random.default_rng(0)
    bits, test = (rng.random(X.shape, np.float32) < X for X in (train, test))
    rbm = ExpRBM(
        500,
        hidden_units="bernoulli",
        sample_fractions=True,
        algorithm="pcd",
        n_gibbs_steps=2,
        learning_rate=0.001,
        alpha=2e-5,
        n_iter=200,
        random_state=0,
    )
    rbm.fit(train if draws_anew else bits)
    report_test(rbm, test, n_steps=20_000)


if __name__ == "__main__":
    parts = {name: partial(density, name) for name in RECIPES}
    run_parts(
        __doc__,
        {
            "ais": ais_against_enumeration,
            **parts,
            "mnist-fixed": partial(mnist, draws_anew=False),
            "mnist-redrawn": partial(mnist, draws_anew=True),
        },
    )
