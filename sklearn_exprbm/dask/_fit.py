"""The entry to training on a cluster."""

from copy import copy
from typing import Any, Literal, TypeVar

from sklearn.utils.validation import validate_data

from .._dbn import DBN, MODEL, plan_layers
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.randomness import to_seed
from ._cluster import Cluster, connect
from ._collections import check_collection, stand_in
from ._dataset import ShardedDataset
from ._shards import Shards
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
        A ``DBN`` is only trained greedily, even if it ends in a short code.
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
    rules.check("estimator", estimator, MODEL)
    rules.check("shuffle", shuffle, rules.BOOLEAN)
    rules.check("batches_per_round", batches_per_round, rules.AUTO | rules.COUNT)
    X = check_collection(X)
    lowest = _check_parameters(estimator)
    seed = to_seed(lowest.random_state)
    with connect(client) as connected:
        cluster = Cluster(connected)
        shards = Shards(
            cluster, X, bool(shuffle), seed, lowest.batch_size, sample_weight
        )
        data = ShardedDataset(
            stand_in(X),
            shards,
            Reader(lowest.missing_values),
            rules.plain(batches_per_round),
            n_shards=len(shards.sizes),
            n_workers=shards.n_workers,
        )
        try:
            if isinstance(estimator, DBN):
                return estimator._fit(plan_layers(estimator), data)
            if estimator.warm_start:  # The columns must be those of the fitted model.
                validate_data(
                    copy(estimator), data.header, reset=False, skip_check_array=True
                )
            return estimator._fit(estimator._params(), data)
        finally:
            shards.release()  # Otherwise a traceback that is kept would keep them.


def _check_parameters(estimator: ExpRBM | DBN) -> ExpRBM:
    """Refuse bad parameters before any row moves, and return the lowest layer."""
    if isinstance(estimator, ExpRBM):
        estimator._params()
        return estimator
    lowest = plan_layers(estimator)[0]
    n_iter = estimator.n_fine_tune_iter
    is_left_to_auto = n_iter == "auto" and estimator.fine_tuning == "auto"
    if n_iter != 0 and not is_left_to_auto:
        raise ValueError("Fine-tuning cannot run on a cluster. Set n_fine_tune_iter=0.")
    return lowest
