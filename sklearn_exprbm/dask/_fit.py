"""The entry to training on a cluster."""

from typing import Any, Literal, TypeVar

from .._base import validation as valid
from .._base.fitting import check_rbm
from .._dbn import DBN, MODEL, plan_layers
from .._rbm import ExpRBM
from .._utils.randomness import to_seed
from ._cluster import Cluster, connect
from ._collections import check_collection, stand_in
from ._shards import Shards
from ._source import ShardedSource
from ._tasks import Reader

_Estimator = TypeVar("_Estimator", ExpRBM, DBN)


def fit(
    estimator: _Estimator,
    X: Any,
    *,
    sample_weight: Any = None,
    client: Any = None,
    shuffle: bool = True,
    batches_per_round: Literal["auto"] | int = "auto",
) -> _Estimator:
    """Train an estimator on all the workers of a cluster, by parameter averaging.

    In each round every worker trains the same model on rows of its own, and the results
    are averaged. That is not the algorithm of a serial fit, and the model depends on
    the number of workers and of blocks. The rows never pass through the client.

    Parameters
    ----------
    estimator : ExpRBM or DBN
        It is fitted in place, and its parameters mean what they do in its own ``fit``.
        An "auto" ``learning_rate`` and ``n_iter`` allow for the number of workers.
        A ``DBN`` is trained greedily: ``n_fine_tune_iter`` must be 0.
    X : dask.array.Array or dask.dataframe.DataFrame
        The training rows, in blocks that may be uneven, empty or of unknown size. The
        workers hold a copy during the call, on their disks if their memory is short.
    sample_weight : array-like, Dask array or Dask Series, default=None
        The weight of each row, in the order of ``X``. Its blocks need not match.
    client : distributed.Client or None, default=None
        None is the current client, or else a ``LocalCluster`` for this call alone. A
        script that starts one needs the ``if __name__ == "__main__":`` guard.
    shuffle : bool, default=True
        Spread the rows among the workers at random, once. False saves that traffic, and
        suits only rows that are stored in random order.
    batches_per_round : "auto" or int, default="auto"
        The most updates that a worker makes between two averages. Fewer stay closer to
        a serial fit, and cost more traffic. "auto" gives the fit 8 rounds for each
        worker, of 10 to 300 updates. An epoch always ends a round.

    Returns
    -------
    estimator : ExpRBM or DBN
        The ordinary fitted estimator, which needs no cluster.

    Raises
    ------
    ValueError
        If training diverges. The estimator is then left as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from sklearn.datasets import load_digits
    >>> import sklearn_exprbm.dask
    >>> from sklearn_exprbm import ExpRBM
    >>> X = da.from_array(load_digits().data, chunks=(500, -1))
    >>> with Client(processes=False, n_workers=2, dashboard_address="127.0.0.1:0"):
    ...     rbm = sklearn_exprbm.dask.fit(ExpRBM(16, n_iter=3), X)
    >>> rbm.components_.shape
    (16, 64)
    """
    valid.check("estimator", estimator, MODEL)
    valid.check("shuffle", shuffle, valid.BOOLEAN)
    valid.check("batches_per_round", batches_per_round, valid.AUTO | valid.COUNT)
    X = check_collection(X)
    lowest = _check_parameters(estimator)
    seed = to_seed(lowest.random_state)
    with connect(client) as connected:
        layout = (bool(shuffle), seed, lowest.batch_size)
        shards = Shards(Cluster(connected), X, *layout, sample_weight)
        try:
            rounds = valid.plain(batches_per_round)
            reader = Reader(lowest.missing_values)
            return estimator.fit(ShardedSource(stand_in(X), shards, reader, rounds))
        finally:
            shards.release()  # a traceback that is kept would keep them


def _check_parameters(estimator: ExpRBM | DBN) -> ExpRBM:
    """Refuse bad parameters before any row moves, and give the lowest layer."""
    if isinstance(estimator, ExpRBM):
        check_rbm(estimator)
        return estimator
    lowest = plan_layers(estimator)[0]
    if estimator.n_fine_tune_iter:
        raise ValueError(
            "Up-down fine-tuning cannot run on a cluster. Set n_fine_tune_iter=0."
        )
    return lowest
