from random import Random

import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits, load_iris

from sklearn_exprbm._engine import instruction_sets

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_entropy(monkeypatch):
    """Make ``random_state=None`` differ between calls, but not between runs."""
    monkeypatch.setattr("sklearn_exprbm._randomness.randbits", Random(0).getrandbits)


@pytest.fixture(params=instruction_sets.available())
def instruction_set(request, monkeypatch):
    """Force each instruction set that this machine can run."""
    monkeypatch.setenv("SKLEARN_EXPRBM_ISA", request.param)
    return request.param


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
