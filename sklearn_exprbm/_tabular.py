"""An RBM whose defaults suit tables."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from ._base.estimator import parameters
from ._rbm import ExpRBM
from ._training.auto import MIN_FREQUENCY
from ._training.fit import FitResult
from ._training.params import RBMParams
from ._utils.callbacks import Attributes
from .units import Ordinal
from .units._names import Units


@parameters
class TabularRBM(ExpRBM):
    """Restricted Boltzmann machine for tables: features, missing cells and new rows.

    It is an :class:`ExpRBM` in which each number or date is an ordinal unit, with the
    column's own histogram. So skew, zeros, caps, codes and outliers need no scaler, and
    come back in samples.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    hidden_units : str, Unit or list of (unit, count), default="softplus"
        Any hidden units. Smooth ones keep the linear trends in the columns.
    visible_units : str, Unit or list of (unit, columns), default="auto"
        "auto" makes text and categories "categorical", and all else "ordinal", which
        here stands for ``units.Ordinal(n_bins=128, n_ramps=24)``.
    add_indicator : bool, default=True
        Learn which cells are missing too, by a flag for each column that has missing
        cells in ``fit``. Samples then have them in the same patterns.
    visible_noise, sample_fractions, missing_values, missing_strategy : optional
        As in :class:`ExpRBM`.
    algorithm : str, default="restarted_pcd"
        As in :class:`ExpRBM`. The default serves features, filled cells and samples.
    n_gibbs_steps : int, default=2
        Gibbs steps for each update.
    n_temperatures, solver, learning_rate, learning_rate_schedule, momentum : optional
        As in :class:`ExpRBM`.
    batch_size, n_iter, n_iter_no_change, validation_fraction, tol, center : optional
        As in :class:`ExpRBM`.
    alpha : float, default=0.001
        The penalty on the weights.
    l1_ratio, gradient_clip, sparsity_target, sparsity_cost, min_firing_rate : optional
        As in :class:`ExpRBM`.
    init, init_scale : optional
        As in :class:`ExpRBM`.
    shuffle, warm_start, n_threads, device, precision, verbose, random_state : optional
        As in :class:`ExpRBM`. Ordinal units do not run on a GPU.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_visible)
        The weights, with a column for each ramp, level and flag.
    visible_names_ : ndarray of shape (n_visible,)
        Their names: ``"age>40"`` is the ramp that starts to rise at 40, and
        ``"age is missing"`` a flag.

    See Also
    --------
    ExpRBM : The other parameters and attributes.
    RBMImputer : Fills missing cells in a pipeline.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import TabularRBM
    >>> X = load_iris(as_frame=True).frame
    >>> rbm = TabularRBM(32, n_iter=100, random_state=0).fit(X)
    >>> rbm.transform(X).shape
    (150, 32)
    >>> rbm.sample(3, given={"target": 2})["target"].tolist()
    [2, 2, 2]
    """

    _: KW_ONLY
    hidden_units: Units = "softplus"
    algorithm: str = "restarted_pcd"
    n_gibbs_steps: int = 2
    alpha: Literal["auto"] | float = "auto"
    add_indicator: bool = True
    min_frequency: int = MIN_FREQUENCY
    constraints: Literal["auto"] | Sequence[str] | None = "auto"

    _default_unit = Ordinal(n_bins=128, n_ramps=24)

    def _attributes(
        self, params: RBMParams, header: Any, is_warm: bool, result: FitResult
    ) -> Attributes:
        schema = result.state.schema
        found = {"constraints_": schema.constraints.describe(schema.rule_names)}
        return super()._attributes(params, header, is_warm, result) | found
