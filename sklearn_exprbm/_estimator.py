"""What every estimator has in common: its format, and failing without a trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

FORMAT = 1
"""The version of what a pickle holds. A change needs a migration in `__setstate__`."""


class Estimator(BaseEstimator):
    def _take_columns_from(self, fitted: BaseEstimator) -> None:
        self.n_features_in_: int = fitted.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(fitted, "feature_names_in_"):
            self.feature_names_in_ = fitted.feature_names_in_

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Put the attributes back if a call fails. None is ever changed in place."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop("_format")
        if saved > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this "
                f"version of sklearn-exprbm reads formats up to {FORMAT}. Upgrade it."
            )
        super().__setstate__(state)


def with_template(
    params: dict[str, Any], name: str, current: Any, default: type[BaseEstimator]
) -> dict[str, Any]:
    """Add a copy of an inner estimator, or a default one, for nested names to reach."""
    if not any(key.startswith(f"{name}__") for key in params):
        return params
    template = params.get(name, current)
    return params | {name: default() if template is None else clone(template)}
