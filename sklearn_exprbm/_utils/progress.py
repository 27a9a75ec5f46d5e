"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
    """Yield a counter of ``total`` units of work, which has a bar if ``verbose``."""
    if not verbose:
        yield Progress()
        return
    # Importing this may warn about a notebook's widgets, so silent fits avoid it.
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=True) as bar:
        yield Progress(bar)
