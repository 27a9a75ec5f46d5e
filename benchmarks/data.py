"""The benchmarks' one data loader: a local folder if one is given, else a download."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

from sklearn_exprbm.units._builtin import BUILTIN_UNITS

UNITS = list(BUILTIN_UNITS)
# OpenML's name, and the rows of the training and test splits.
OPENML = {
    "mnist": ("mnist_784", slice(60_000), slice(60_000, None)),
    "usps": ("usps", slice(7291), slice(7291, None)),
    "cifar10_small": ("CIFAR_10", slice(5000), slice(50_000, 51_000)),
}


class Split(NamedTuple):
    X_train: Any
    X_test: Any
    y_train: Any
    y_test: Any


def parser(description: str | None) -> argparse.ArgumentParser:
    """Start a command line that has the ``--data`` option."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files")
    return parser


def run_parts(description: str | None, parts: dict[str, Callable[..., None]]) -> None:
    """Run a benchmark's parts, or those that ``--only`` names."""
    options = parser(description)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = options.parse_args()
    for name in arguments.only:
        print(f"== {name}", flush=True)
        parts[name](arguments.data)


def load(name: str, folder: Path | None) -> Split:
    """Load a data set. Images come as flat rows from 0 to 255, channels last."""
    if name in ("breast_cancer", "digits", "iris", "wine"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return Split(*train_test_split(X, y, random_state=0))
    if folder is not None:
        with np.load(folder / f"{name}.npz", allow_pickle=False) as file:
            return Split(*(_read(file, part) for part in Split._fields))
    return _fetch_newsgroups() if name == "newsgroups20" else _fetch_images(name)


def local_file(name: str, folder: Path | None) -> Path:
    if folder is None:
        raise SystemExit(f"{name} has no download: give its folder by --data.")
    return folder / name


def load_binary(name: str, folder: Path | None) -> tuple[Any, Any, Any]:
    """Load the training, validation and test rows of a binary density benchmark."""
    with np.load(local_file(f"binary_{name}.npz", folder), allow_pickle=False) as file:
        return file["X_train"], file["X_valid"], file["X_test"]


def _read(file: Any, part: str) -> Any:
    if f"{part}_indptr" in file:
        arrays = tuple(file[f"{part}_{key}"] for key in ("data", "indices", "indptr"))
        return csr_array(arrays, shape=tuple(file[f"{part}_shape"]))
    values = file[part]
    return values.reshape(len(values), -1) if part[0] == "X" else values.ravel()


def _fetch_images(name: str) -> Split:
    openml_name, train, test = OPENML[name]
    version = 2 if name == "usps" else 1
    X, y = datasets.fetch_openml(
        openml_name, version=version, return_X_y=True, as_frame=False
    )
    X = np.rint((X + 1) * 127.5 if name == "usps" else X).astype(np.uint8)
    if name == "cifar10_small":  # OpenML has a plane for each colour.
        X = X.reshape(len(X), 3, -1).transpose(0, 2, 1).reshape(len(X), -1)
    return Split(X[train], X[test], y[train], y[test])


def _fetch_newsgroups() -> Split:
    train, test = (datasets.fetch_20newsgroups(subset=s) for s in ("train", "test"))
    words = CountVectorizer(max_features=10_000).fit(train.data)
    X_train, X_test = (csr_array(words.transform(s.data)) for s in (train, test))
    return Split(X_train, X_test, train.target, test.target)
