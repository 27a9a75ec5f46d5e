"""The optional dependencies, which are imported when they are used."""

from importlib import import_module
from typing import Any


def require(module: str, *, extra: str, feature: str, otherwise: str = "") -> Any:
    """Import a module, or raise an error that names the extra to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{feature} needs {module.partition('.')[0]}, which comes with the "
            f"{extra!r} extra of sklearn-exprbm. Install it{otherwise}."
        ) from error
