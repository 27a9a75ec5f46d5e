"""Reporting progress: to a bar, and to scikit-learn's callbacks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn has callbacks from version 1.9
    CallbackSupportMixin, with_callbacks = type("NoCallbacks", (), {}), None
Callbacks: Any = CallbackSupportMixin


class Progress:
    """Counts work on a bar, if there is one."""

    def __init__(self, bar: Any = None) -> None:
        self._bar = bar

    def advance(self, n: int) -> None:
        if self._bar is not None:
            self._bar.update(n)

    def describe(self, stage: str, **figures: float) -> None:
        if self._bar is not None:
            self._bar.set_description(stage, refresh=False)
            self._bar.set_postfix({k: f"{v:.4g}" for k, v in figures.items()}, False)


@contextmanager
def show_progress(verbose: int, total: int, unit: str) -> Iterator[Progress]:
    if not verbose:
        yield Progress()
        return
    from tqdm.auto import tqdm  # on import it may warn about a notebook's widgets

    with tqdm(total=total, unit=f" {unit}", unit_scale=True) as bar:
        yield Progress(bar)


@dataclass(frozen=True)
class Task:
    """A step of a fit, whose start and end are reported to the callbacks.

    It wraps scikit-learn's ``CallbackContext``, and does nothing without one. The
    ``arguments`` go to every hook.
    """

    context: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def begin(self, name: str, n_subtasks: int = 0) -> Self:
        """Start a subtask."""
        if self.context is None:
            return self
        context = self.context.subcontext(name, max_subtasks=n_subtasks)
        return replace(self, context=context.call_on_fit_task_begin(**self.arguments))

    def end(self) -> bool:
        """Report the end, and tell whether a callback asks to stop."""
        if self.context is None:
            return False
        return self.context.call_on_fit_task_end(**self.arguments)

    def delegate(self, name: str, estimator: Any, fit: Callable[[], object]) -> bool:
        """Run an inner estimator's fit as a subtask, and tell whether to stop."""
        if self.context is None:
            fit()
            return False
        context = self.context.subcontext(name)
        with context.propagate_callback_context(estimator):
            context.call_on_fit_task_begin(**self.arguments)
            fit()
            return context.call_on_fit_task_end(**self.arguments)


def run_as_task(
    run: Callable[[Task], None], n_subtasks: int, estimator: Any, **arguments: Any
) -> None:
    """Run a fit as the estimator's root task, with its callbacks set up around it."""

    def run_root(estimator: Any) -> None:
        # The method is private in name, but is the documented way in.
        context = estimator._init_callback_context(max_subtasks=n_subtasks)  # noqa: SLF001
        root = Task(context, arguments | {"estimator": estimator})
        context.call_on_fit_task_begin(**root.arguments)
        run(root)
        root.end()

    with_callbacks(run_root)(estimator) if with_callbacks else run(Task())


def without_running_fit(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Copy an estimator's attributes, less the callbacks of a fit that is under way."""
    is_running = attributes.keys() & {"_callback_fit_ctx", "_parent_callback_ctx"}
    return {k: x for k, x in attributes.items() if not (is_running and "callback" in k)}
