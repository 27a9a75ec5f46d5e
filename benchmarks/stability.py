"""Test reconstruction error of each hidden unit at its defaults, over the means'."""

from pathlib import Path

import numpy as np
from data import UNITS, load, parser
from joblib import Parallel, delayed
from scipy.special import kl_div

from sklearn_exprbm import ExpRBM

# Each data set, and what its values are divided by.
HIDDEN = [*UNITS, "drelu"]
DATA = {
    "wine": ("wine", 1),
    "digits": ("digits", 1),
    "usps": ("usps", 1),
    "mnist-0-1": ("mnist", 255),
    "mnist-0-255": ("mnist", 1),
    "cifar10": ("cifar10_small", 1),
}


def error_of_means(X_train: np.ndarray, X_test: np.ndarray) -> float:
    """Score the column means as visible_units="auto" would, without the package."""
    mean, span = X_train.mean(axis=0, dtype=float), np.ptp(X_train, axis=0)
    is_bernoulli = ((X_train == 0) | (X_train == 1)).all(axis=0) & (span > 0)
    is_bernoulli |= X_train.max() <= 1
    doubt = 0.5 / (len(X_train) + 1)
    p, v = mean.clip(doubt, 1 - doubt), X_test.clip(0, 1)
    scale = np.where(span > 0, np.maximum(X_train.std(axis=0), span / 8), np.inf)
    cells = np.where(
        is_bernoulli,
        kl_div(v, p) + kl_div(1 - v, 1 - p),
        ((X_test - mean) / scale) ** 2 / 2,
    )
    return cells.sum(axis=1).mean()


def measure(unit: str, X_train: np.ndarray, X_test: np.ndarray) -> float:
    try:
        return -ExpRBM(hidden_units=unit, random_state=0).fit(X_train).score(X_test)
    except ValueError as error:
        print(f"{unit}: {error}")
        return np.inf


def report(name: str, folder: Path | None) -> None:
    source, divisor = DATA[name]
    X_train, X_test = (X.astype(np.float32) / divisor for X in load(source, folder)[:2])
    baseline = error_of_means(X_train, X_test)
    errors = Parallel(n_jobs=-1)(delayed(measure)(u, X_train, X_test) for u in HIDDEN)
    print(f"{name:12}", *(f"{e / baseline:10.3f}" for e in errors), flush=True)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=DATA, default=DATA)
    arguments = options.parse_args()
    print(" " * 12, *(f"{unit:>10}" for unit in HIDDEN))
    for name in arguments.only:
        report(name, arguments.data)
