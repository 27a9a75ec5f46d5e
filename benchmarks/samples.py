"""How like the data the samples are, and whether they are copies of it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from data import load, run_parts
from sklearn.metrics import pairwise_distances_argmin_min

from sklearn_exprbm import ExpRBM, metrics

USPS_UNITS = ["bernoulli", "relu", "requ", "sinh"]


def nearest(rows: np.ndarray, train: np.ndarray, metric: str = "euclidean") -> float:
    """Give the median distance from a row to the nearest training row."""
    return np.median(pairwise_distances_argmin_min(rows, train, metric=metric)[1])


def usps(folder: Path | None) -> None:
    X = (np.vstack(load("usps", folder)[:2]) > 127).astype(np.float32)
    train, valid, test = np.split(np.random.default_rng(0).permutation(X), [8368, 8833])

    def report(name: str, rows: np.ndarray) -> None:
        on_valid = metrics.indirect_sampling_likelihood(rows, valid, valid).value
        value, beta = metrics.indirect_sampling_likelihood(rows, valid, test)
        print(
            f"{name:22} validation {on_valid:.1f}  test {value:.1f}  beta {beta:.3f}  "
            f"nearest {nearest(rows[::8], train, 'manhattan'):.0f}",
            flush=True,
        )

    print(f"test rows: nearest {nearest(test, train, 'manhattan'):.0f}")
    report("training rows", train)
    models = {"defaults": ExpRBM(random_state=0)} | {
        unit: ExpRBM(
            500, hidden_units=unit, n_gibbs_steps=10, n_iter=50, random_state=0
        )
        for unit in USPS_UNITS
    }
    for name, rbm in models.items():
        report(name, rbm.fit(train).sample(len(train)))
        report(f"{name}, plain Gibbs", rbm.sample(len(train), method="gibbs"))


def tables(folder: Path | None) -> None:
    for name in ("iris", "wine"):
        train, test = load(name, folder)[:2]
        scale, figures = train.std(axis=0), []
        for seed in range(5):
            rows = ExpRBM(random_state=seed).fit(train).sample(2000)
            figures.append(
                [
                    np.abs(rows.std(axis=0) / scale - 1).max(),
                    np.abs(np.corrcoef(rows.T) - np.corrcoef(train.T)).max(),
                    nearest(rows / scale, train / scale),
                ]
            )
        deviation, correlation, _ = np.max(figures, axis=0)
        print(
            f"{name}: worst deviation {deviation:.0%}, correlation {correlation:.2f}; "
            f"nearest {np.mean(figures, axis=0)[2]:.2f}, "
            f"test rows' {nearest(test / scale, train / scale):.2f}"
        )


def digits(folder: Path | None) -> None:
    """Draw samples.png: MNIST at every default, as fractions and as 0 to 255."""
    X, strips = load("mnist", folder).X_train, []
    for top in (1, 255):
        rows = ExpRBM(random_state=0).fit(X * np.float32(top / 255)).sample(60) / top
        strips.extend(np.hstack(strip) for strip in rows.reshape(2, 30, 28, 28))
    plt.imsave("samples.png", np.vstack(strips), cmap="gray_r")


if __name__ == "__main__":
    run_parts(__doc__, {"usps": usps, "tables": tables, "digits": digits})
