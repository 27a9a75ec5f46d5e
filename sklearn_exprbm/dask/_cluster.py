"""Tasks on Dask's scheduler, which moves their data and repeats them if it is lost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, Future, LocalCluster, get_client, get_worker

from .._engine.cpu.runtime import allow_threads
from .._utils.warnings import warn

_FAN_IN = 8  # No worker receives more results than this at once.
_PATIENCE = 30.0  # After this many seconds without a result, the workers are counted.
# dashboard_address=None would still serve HTTP, on a fixed port of every interface.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


@contextmanager
def connect(client: Client | None) -> Iterator[Client]:
    """Use the given client, or the current one, or else start a local cluster."""
    if not (client is None or isinstance(client, Client)):
        raise TypeError(f"client must be None or a distributed.Client; got {client!r}.")
    client = client or _current_client()
    if client:
        yield client
        return
    with (
        # Otherwise the cluster drops, for good, a worker that is slow to restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(**LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


class Cluster:
    """Numbers the workers. A task prefers the one that it names, but can run on any."""

    def __init__(self, client: Client) -> None:
        self.client = client
        while not (workers := client.nthreads()):
            self._wait(partial(client.wait_for_workers, 1))
        self._workers = sorted(workers)

    @property
    def n_workers(self) -> int:
        return len(self._workers)

    def replace_lost_workers(self) -> None:
        """Give the numbers of workers that have died to any that have joined."""
        alive = self.client.nthreads().keys()
        spare = iter(sorted(alive - set(self._workers)))
        self._workers = [w if w in alive else next(spare, w) for w in self._workers]

    def run(
        self, function: Callable[..., Any], *inputs: Future, worker: int | None = None
    ) -> Future:
        """Call a function on the results of other tasks. Bind all else by `partial`."""
        place = {}
        if worker is not None:
            place = {"workers": [self._workers[worker]], "allow_other_workers": True}
        # A key of its own spares Dask from hashing the arguments.
        name = getattr(function, "func", function).__name__
        return self.client.submit(
            partial(_call, function), *inputs, key=f"{name}-{uuid4().hex}", **place
        )

    def share(self, value: Any) -> Future:
        """Send a value as a task, since scattered data dies with its worker."""
        quiet = {"distributed.admin.large-graph-warning-threshold": "1TB"}
        with dask.config.set(quiet):
            return self.run(partial(_shared, value))

    def fold(self, merge: Callable[[Any, Any], Any], parts: Sequence[Future]) -> Future:
        """Merge in a tree, whose shape and so whose result are always the same."""
        while len(parts) > 1:
            parts = [
                self.run(partial(_merged, merge), *parts[first : first + _FAN_IN])
                for first in range(0, len(parts), _FAN_IN)
            ]
        return parts[0]

    def fetch(self, future: Future) -> Any:
        return self.fetch_all([future])[0]

    def fetch_all(self, futures: list[Future]) -> list[Any]:
        for future in futures:
            self._wait(future.exception)
        return self.client.gather(futures)

    def _wait(self, until: Callable[..., Any]) -> None:
        """Wait as long as Dask does, since workers may come, but not in silence."""
        while True:
            with suppress(TimeoutError):
                until(timeout=_PATIENCE)
                return
            if not self.client.nthreads():
                warn("The Dask cluster has no workers. The fit goes on when one joins.")


def _call(function: Callable[..., Any], *inputs: Any) -> Any:
    # Dask holds OpenMP to one thread, but these tasks have a worker to themselves.
    with allow_threads(get_worker().state.nthreads):
        return function(*inputs)


def _shared(value: Any) -> Any:
    return value


def _merged(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(merge, parts)
