"""PatchRBM on images: test errors beside other filters, and the cost of ``transform``.

The recipes were chosen within the training splits.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from data import load, run_parts
from memory import megabytes
from peers.filters import KMeansFilters, RandomFilters, with_filters
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from timing import run, speeds

from sklearn_exprbm import ExpRBM, PatchRBM

SHAPES = {"mnist": (28, 28), "cifar10_small": (32, 32, 3)}


def load_images(name: str, folder: Path | None) -> list[Any]:
    X, X_test, y, y_test = load(name, folder)
    return [*(x.reshape(-1, *SHAPES[name]) for x in (X, X_test)), y, y_test]


def defaults(layer: Any) -> Any:
    return layer(None)


def for_digits(layer: Any, pool_size: int = 7) -> Any:
    rbm = ExpRBM(512, sparsity_target=0.05)
    return layer(rbm, patch_size=9, pool_size=pool_size, pooling="max")


def for_few_digits(layer: Any) -> Any:
    return for_digits(layer, pool_size=10)


def for_photographs(layer: Any) -> Any:
    root = partial(FunctionTransformer, np.sqrt)
    two_layers = make_pipeline(
        layer(ExpRBM(64), pool_size=2, flatten=False),
        root(),
        layer(ExpRBM(512), patch_size=3, pool_size=4),
    )
    return make_pipeline(
        make_union(layer(ExpRBM(768), pool_size=9), two_layers), root()
    )


def errors(name: str, n_rows: int, recipe: Any, C: float, folder: Path | None) -> None:
    X, X_test, y, y_test = load_images(name, folder)
    for features in (defaults, recipe):
        for kind in (PatchRBM, KMeansFilters, RandomFilters):
            model = make_pipeline(
                features(partial(with_filters, kind)),
                StandardScaler(copy=False),
                LogisticRegression(C=C, max_iter=300),
            ).fit(X[:n_rows], y[:n_rows])
            error = 1 - model.score(X_test, y_test)
            print(f"{features.__name__:16} {kind.__name__:14} {error:.2%}", flush=True)


def speed(folder: Path | None) -> None:
    """Time PyTorch at several batch sizes and in both layouts, on the same weights."""
    from peers.with_torch import pooled_convolution

    for name, n_images, pool in [("cifar10_small", 3000, 9), ("mnist", 6000, 6)]:
        X = load_images(name, folder)[0][:n_images]
        patches = PatchRBM(pool_size=pool, max_patches=20_000, random_state=0).fit(X)
        race = {
            f"PyTorch, batch {size}, {layout}": pooled_convolution(
                patches, X, size, layout
            )
            for size in (2, 8, 64)
            for layout in ("channels_last", "contiguous_format")
        }
        expected = next(iter(race.values()))()
        np.testing.assert_allclose(patches.transform(X), expected, atol=1e-3)
        seconds = run(race | {"PatchRBM": partial(patches.transform, X)}, 5)
        best = min(race, key=lambda peer: np.median(seconds[peer]))
        ratios = speeds({x: seconds[x] for x in (best, "PatchRBM")})["PatchRBM"]
        print(
            f"{name}: {np.median(ratios):.2f}x ({ratios.min():.2f} to "
            f"{ratios.max():.2f}) {best}, at {np.median(seconds['PatchRBM']):.2f} s"
        )


def peaks(folder: Path | None, n_copies: int) -> str:
    X = np.tile(load_images("cifar10_small", folder)[0], (n_copies, 1, 1, 1))
    patches, figures = PatchRBM(ExpRBM(n_iter=1), random_state=0), []
    for call in (patches.fit, patches.transform):
        Path("/proc/self/clear_refs").write_text("5")  # forget the earlier peak
        before, output = megabytes("VmRSS"), getattr(call(X), "nbytes", 0) / 1e6
        figures.append(f"{call.__name__} {megabytes('VmHWM') - before - output:.0f} MB")
    return f"{len(X):,} images: {', '.join(figures)}"


def memory(folder: Path | None) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(*pool.map(peaks, [folder] * 2, [1, 10]), sep="\n")


if __name__ == "__main__":
    parts = {
        "cifar": partial(errors, "cifar10_small", 5000, for_photographs, 0.002),
        "mnist": partial(errors, "mnist", 60_000, for_digits, 0.01),
        "mnist-1000": partial(errors, "mnist", 1000, for_few_digits, 1.0),
    }
    run_parts(__doc__, parts | {"speed": speed, "memory": memory})
