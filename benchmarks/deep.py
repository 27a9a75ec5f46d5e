"""Deep belief nets: test errors, the speed of fine-tuning, and the bound."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from data import load, run_parts
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from timing import run, speeds

from sklearn_exprbm import DBN, DBNClassifier, ExpRBM, metrics

# Chosen on the last 10,000 training images.
LAYERS = (500, 500)
SETTINGS = {"dropout": 0.2}


def grey_mnist(folder: Path | None) -> tuple[Any, ...]:
    X_train, X_test, y_train, y_test = load("mnist", folder)
    return X_train / np.float32(255), X_test / np.float32(255), y_train, y_test


def mnist_defaults(folder: Path | None) -> None:
    X, X_test, y, y_test = grey_mnist(folder)
    error = 1 - DBNClassifier(random_state=0).fit(X, y).score(X_test, y_test)
    print(f"every default: {error:.2%}", flush=True)


def mnist(folder: Path | None, seeds: Sequence[int] = range(3)) -> None:
    X, X_test, y, y_test = grey_mnist(folder)
    for seed in seeds:
        frozen = FrozenEstimator(DBN(LAYERS, random_state=seed).fit(X))
        starts = {
            "pre-trained": {"dbn": frozen},
            "random start": {"dbn": DBN(LAYERS), "pretrain": False},
        }
        for n_labels in (1000, len(X)):
            for name, start in starts.items():
                if seed and n_labels > 1000 and name == "random start":
                    continue
                net = DBNClassifier(**start, **SETTINGS, random_state=seed)
                error = 1 - net.fit(X[:n_labels], y[:n_labels]).score(X_test, y_test)
                print(
                    f"seed {seed}, {n_labels} labels, {name}: {error:.2%}", flush=True
                )


def speed(folder: Path | None) -> None:
    X, _, y, _ = grey_mnist(folder)
    X, y = X[:20_000], y[:20_000]
    frozen = FrozenEstimator(
        DBN((500, 500), rbm=ExpRBM(n_iter=2), random_state=0).fit(X)
    )
    nets = {
        "MLPClassifier": MLPClassifier((500, 500), batch_size=100, max_iter=2),
        "DBNClassifier": DBNClassifier(frozen, n_iter=2),
    }
    seconds = run(
        {name: partial(net.fit, X, y) for name, net in nets.items()}, n_rounds=3
    )
    print("times as fast as MLPClassifier:", speeds(seconds)["DBNClassifier"].round(2))


def bound(folder: Path | None) -> None:
    """Print the bounds, and draw deep_samples.png from before and after up-down."""
    rng = np.random.default_rng(0)
    X, X_test = (rng.random(X.shape, np.float32) < X for X in grey_mnist(folder)[:2])
    rbm = ExpRBM(
        hidden_units="bernoulli",
        algorithm="pcd",
        learning_rate=1e-3,
        alpha=2e-5,
        n_iter=20,
    )
    dbn = DBN(
        (200, 784), rbm=rbm, tied_init=True, upper_input="samples", random_state=0
    )
    strips, options = [], {"n_chains": 64, "n_steps": 5000}
    for n_fine_tune_iter in (0, 10):
        dbn.set_params(n_fine_tune_iter=n_fine_tune_iter).fit(X)
        if not n_fine_tune_iter:
            log_p = metrics.log_likelihood(dbn.rbms_[0], X_test, **options).mean()
            print(f"the first RBM: {log_p:.2f}")
        value, stderr, _ = metrics.variational_bound(dbn, X_test, n_draws=2, **options)
        rows = dbn.sample(2000)
        isl = metrics.indirect_sampling_likelihood(rows, X[:1000], X_test[:2000]).value
        print(
            f"{n_fine_tune_iter} epochs of up-down: {value:.2f} +- {stderr:.2f},",
            f"ISL {isl:.1f}",
            flush=True,
        )
        strips.append(np.hstack(rows[:30].reshape(30, 28, 28)))
    plt.imsave("deep_samples.png", np.vstack(strips), cmap="gray_r")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stochastic Optimizer", ConvergenceWarning)
    parts = (mnist_defaults, mnist, speed, bound)
    run_parts(__doc__, {part.__name__.replace("_", "-"): part for part in parts})
