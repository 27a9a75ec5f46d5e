"""How a fit reports to scikit-learn's callbacks, and publishes its result.

A fit trains copies, and changes its estimator in one step at the end. So an error
leaves the estimator as it was, even for another thread.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import process_routing

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn has callbacks from version 1.9.
    CallbackSupportMixin = type("NoCallbacks", (), {})
    with_callbacks = lambda fit: fit  # noqa: E731

__all__ = ["CallbackSupportMixin", "with_callbacks"]

Attributes = dict[str, Any]
_Result = TypeVar("_Result")
_NAMES = "feature_names_in_"


@dataclass(frozen=True)
class Task:
    """A step of a fit, whose start and end are reported to the callbacks.

    It wraps scikit-learn's ``CallbackContext``, and does nothing without one.
    """

    context: Any = None
    begin_arguments: dict[str, Any] = field(default_factory=dict)
    end_arguments: dict[str, Any] = field(default_factory=dict)

    def begin(self, name: str, n_subtasks: int = 0) -> Self:
        """Start a subtask."""
        if self.context is None:
            return self
        context = self.context.subcontext(name, max_subtasks=n_subtasks)
        context.call_on_fit_task_begin(**self.begin_arguments)
        return replace(self, context=context)

    def end(self) -> bool:
        """Report the end, and tell whether a callback asks to stop."""
        if self.context is None:
            return False
        return self.context.call_on_fit_task_end(**self.end_arguments)

    def delegate(self, name: str, inner: BaseEstimator, fit: Callable[[], Any]) -> bool:
        """Run an inner estimator's fit as a subtask, and tell whether to stop."""
        if self.context is None:
            fit()
            return False
        context = self.context.subcontext(name)
        with context.propagate_callback_context(inner):
            context.call_on_fit_task_begin(**self.begin_arguments)
            fit()
            return context.call_on_fit_task_end(**self.end_arguments)


@dataclass(frozen=True)
class Publisher(Generic[_Result]):
    """Gives the result of a fit to its estimator, and interim ones to callbacks."""

    estimator: BaseEstimator
    arguments: Mapping[str, Any]  # X, y and the metadata that ``fit`` was given
    to_attributes: Callable[[_Result], Attributes]
    is_silent: bool = False

    @contextmanager
    def publishing(
        self, result: Callable[[], _Result | None], n_subtasks: int
    ) -> Iterator[Task]:
        """Run the root task, and publish the result when it ends or after Ctrl-C.

        ``result`` gives the work done so far, or None if there is nothing to keep.
        """

        def attributes() -> Attributes:
            latest = result()
            return {} if latest is None else self.to_attributes(latest)

        task = self._start(attributes, n_subtasks)
        try:
            yield task
            assign(self.estimator, attributes())
        except KeyboardInterrupt:
            with suppress(ValueError):  # A diverged model must not hide Ctrl-C.
                assign(self.estimator, attributes())
            raise
        task.end()

    def _start(self, attributes: Callable[[], Attributes], n_subtasks: int) -> Task:
        if self.is_silent or not hasattr(self.estimator, "set_callbacks"):
            return Task()

        def for_copy() -> Attributes | None:
            # scikit-learn sets these on a copy, which may have an earlier fit's names.
            latest = attributes()
            if "n_features_in_" in latest and hasattr(self.estimator, _NAMES):
                return {_NAMES: None} | latest
            return latest or None

        shared = {
            "estimator": self.estimator,
            "X": self.arguments.get("X"),
            "y": self.arguments.get("y"),
            "reconstruction_attributes": for_copy,
        }
        begin, end = (shared | {"metadata": own} for own in self._metadata())
        # The method is private in name, but it is the documented way in.
        context = self.estimator._init_callback_context(max_subtasks=n_subtasks)  # noqa: SLF001
        context.call_on_fit_task_begin(**begin)
        return Task(context, begin, end)

    def _metadata(self) -> list[Any]:
        """Return the metadata for the start of a task, and for its end."""
        metadata = {
            name: value
            for name, value in self.arguments.items()
            if name not in ("X", "y") and value is not None
        }
        # From version 1.10, scikit-learn gives a callback only what it has requested.
        is_router = hasattr(CallbackSupportMixin, "get_metadata_routing")
        if not (is_router and get_config()["enable_metadata_routing"]):
            return [metadata, metadata]
        routed = process_routing(self.estimator, "fit", **metadata).callback
        return [routed.on_fit_task_begin, routed.on_fit_task_end]


def assign(estimator: Any, attributes: Attributes) -> Any:
    """Set fitted attributes in one step, and drop an earlier fit's column names."""
    vars(estimator).update(attributes)
    if "n_features_in_" in attributes and _NAMES not in attributes:
        vars(estimator).pop(_NAMES, None)
    return estimator


def without_running_fit(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Copy an estimator's attributes, less the callbacks of a fit that is under way."""
    is_running = attributes.keys() & {"_callback_fit_ctx", "_parent_callback_ctx"}
    return {k: x for k, x in attributes.items() if not (is_running and "callback" in k)}
