"""Contacts in the Kunitz domain, predicted from the couplings of its sequences."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from data import local_file, parser
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import OneHotEncoder

from sklearn_exprbm import ExpRBM, inspection, metrics

CLOSE, DISTANT = 0.9, 0.7  # shares of identical sites
SEPARATION = 5
COMMON = dict(n_components=400, algorithm="pcd", n_gibbs_steps=3, n_iter=100)
GRID = [
    {"hidden_units": ["gaussian", "drelu"], "alpha": [0.003, 0.01, 0.02, 0.04]},
    {"hidden_units": ["gaussian", "drelu"], "alpha": [1e-3, 2e-3], "l1_ratio": [1]},
]


def read_family(folder: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct sequences, and weights that discount close relatives."""
    records = local_file("kunitz.fasta", folder).read_text().split(">")
    sequences = {"".join(record.split()[1:]) for record in records} - {""}
    X = np.array([list(sequence) for sequence in sorted(sequences)])
    return X, 1 / (identities(X) >= CLOSE).sum(axis=1)


def identities(X: np.ndarray) -> np.ndarray:
    bits = one_hot(X)[0]
    return bits @ bits.T / X.shape[1]


def one_hot(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the indicators of the letters, and where each site's start."""
    encoder = OneHotEncoder(sparse_output=False, dtype=np.float32)
    bits = encoder.fit_transform(X)
    return bits, np.cumsum([0, *map(len, encoder.categories_[:-1])])


def precisions(strengths: np.ndarray, folder: Path | None) -> str:
    contacts = np.loadtxt(local_file("kunitz_contacts.txt", folder))
    pairs = np.triu_indices(n_sites := len(contacts), SEPARATION)
    ranked = contacts[pairs][np.argsort(-strengths[pairs])]
    return ", ".join(f"{ranked[:n].mean():.2f} of {n}" for n in (n_sites, 2 * n_sites))


def inverse_covariance(X: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """Score pairs as ``couplings`` does, by an inverse covariance with a ridge."""
    bits, starts = one_hot(X)
    covariance = np.cov(bits.T, aweights=weights)
    squares = np.linalg.inv(covariance + ridge * np.eye(len(covariance))) ** 2
    norms = np.sqrt(np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1))
    np.fill_diagonal(norms, 0)
    return norms - np.outer(norms.sum(axis=0), norms.sum(axis=0)) / norms.sum()


def held_out_likelihood(X: np.ndarray, weights: np.ndarray, **settings: Any) -> float:
    is_held = np.random.default_rng(0).random(len(X)) < 0.2
    rbm = ExpRBM(**settings, random_state=0)
    rbm.fit(X[~is_held], sample_weight=weights[~is_held])
    # A letter that training never saw at its site has no likelihood. Relatives of the
    # training sequences reward what is shared by descent, so they are left out too.
    is_known = np.all([np.isin(site, site[~is_held]) for site in X.T], axis=0)
    is_held &= is_known & (identities(X)[:, ~is_held].max(axis=1) < DISTANT)
    scores = metrics.log_likelihood(rbm, X[is_held], n_chains=32, n_steps=3000)
    return float(np.average(scores, weights=weights[is_held]))


def report(
    settings: dict[str, Any], X: np.ndarray, weights: np.ndarray, folder: Path | None
) -> None:
    fits = (ExpRBM(**settings, random_state=seed) for seed in range(3))
    maps = [inspection.couplings(f.fit(X, sample_weight=weights), X) for f in fits]
    print(settings, *(precisions(one, folder) for one in maps), sep="\n")
    print("their mean:", precisions(np.mean(maps, axis=0), folder), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    folder = parser(__doc__).parse_args().data
    X, weights = read_family(folder)
    for ridge in (0.01, 0.03, 0.1, 0.3):
        found = precisions(inverse_covariance(X, weights, ridge), folder)
        print(f"inverse covariance, ridge {ridge}: {found}")
    scored = []
    for own in ParameterGrid(GRID):
        scored.append((held_out_likelihood(X, weights, **COMMON | own), own))
        print(f"held out, {own}: {scored[-1][0]:.2f}", flush=True)
    best = max(scored, key=lambda pair: pair[0])[1]
    for settings in ({}, COMMON | best):
        report(settings, X, weights, folder)
