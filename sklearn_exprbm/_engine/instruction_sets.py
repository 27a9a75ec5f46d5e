"""The choice, at run time, among the builds of the compiled engine."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_SWITCH = "SKLEARN_EXPRBM_ISA"
_PACKAGE = f"{__package__}.compiled"


@cache
def available() -> tuple[str, ...]:
    """Name the sets that are built and that this processor runs, the best last."""
    if find_spec(f"{_PACKAGE}.baseline") is None:
        raise ImportError(
            "sklearn_exprbm was imported from a source folder that has not been "
            "compiled. Run Python from another folder, or `pip install -e .` in it."
        )
    runs = import_module(f"{_PACKAGE}.baseline").processor_runs()
    return tuple(
        name for name in runs if runs[name] and find_spec(f"{_PACKAGE}.{name}")
    )


def chosen() -> str:
    name = os.environ.get(_SWITCH) or available()[-1]
    if name not in available():
        raise ValueError(
            f"{_SWITCH}={name} cannot run here. Unset it, or choose among "
            f"{', '.join(available())}."
        )
    return name


def kernels() -> ModuleType:
    """Import the build of ``compiled/machine.pyx`` for the chosen set."""
    return import_module(f"{_PACKAGE}.{chosen()}")
