"""Warnings that point at the user's line, however deep they are raised."""

import inspect
import warnings

# A method may be reached through scikit-learn's wrappers, pipelines and searches.
_NOT_THE_CALLER = {"sklearn_exprbm", "sklearn", "joblib", "contextlib"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, with the first frame outside those libraries as the source."""
    frame = inspect.currentframe()
    level = 1
    while frame:
        if frame.f_globals.get("__name__", "").split(".")[0] not in _NOT_THE_CALLER:
            break
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
