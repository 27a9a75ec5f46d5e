import os
from random import Random

import numpy as np
import pytest
from engines import BUILDS, ENGINES, use_cpu_tensors, use_oracle_numbers
from hypothesis import settings
from sklearn.datasets import load_digits, load_iris

from sklearn_exprbm._engine.interface import Hardware

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "agg")
# The workers of pytest-xdist inherit these. They share the cores, so their threads must
# not spin while they wait.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def seeded_entropy(monkeypatch):
    """Make ``random_state=None`` differ between calls, but not between runs."""
    monkeypatch.setattr(
        "sklearn_exprbm._utils.randomness.randbits", Random(0).getrandbits
    )


@pytest.fixture(params=BUILDS)
def instruction_set(request, monkeypatch):
    """Force each build that this machine can run."""
    monkeypatch.setenv("SKLEARN_EXPRBM_ISA", request.param)
    return request.param


@pytest.fixture
def gpu(monkeypatch):
    """Make device="cuda" work: on a card if there is one, and else on CPU tensors."""
    import torch

    if not torch.cuda.is_available():
        use_cpu_tensors(monkeypatch)


@pytest.fixture(params=ENGINES)
def on(request, monkeypatch):
    """Give the hardware of each engine: every instruction set, and PyTorch."""
    if request.param == "torch":
        request.getfixturevalue("gpu")
        return Hardware(device="cuda")
    monkeypatch.setenv("SKLEARN_EXPRBM_ISA", request.param)
    return Hardware(n_threads=2)


@pytest.fixture
def same_numbers(on, monkeypatch):
    """Give the same, for an engine seeded by `oracle.SEED` that draws as it does."""
    if on.is_gpu:
        use_oracle_numbers(monkeypatch)
    return on


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture(scope="session")
def digits():
    return read_only(load_digits().data[:600].copy())


@pytest.fixture(scope="session")
def bits(digits):
    return read_only((digits > 7).astype(np.float64))


@pytest.fixture(scope="session")
def iris():
    return read_only(load_iris().data)
