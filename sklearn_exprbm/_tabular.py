"""An RBM whose defaults suit tables."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from ._base.estimator import parameters
from ._rbm import ExpRBM
from ._training.auto import MIN_FREQUENCY
from ._training.fit import FitResult
from ._utils.callbacks import Attributes
from .units._names import Units


@parameters
class TabularRBM(ExpRBM):
    """Restricted Boltzmann machine that imputes missing values and synthesises tables.

    It starts at the linear model of the numbers, and learns what that model misses. It
    models each number or date by that column's own histogram. So skew, spikes at zero
    and outliers need no preprocessing, and samples keep the columns' shapes. It also
    learns which values tend to be missing, and which rules hold between columns.

    Most users need only the first thirteen parameters, up to ``random_state``, and the
    last three, which this class adds to those of :class:`ExpRBM`. The manual's page
    :doc:`/defaults` gives the rule behind each "auto".

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    n_random_components : "auto" or int, default="auto"
        This many of those are fixed random features, which only ``transform`` uses.
        "auto" fixes more of them on fewer columns, as in :class:`ExpRBM`.
    hidden_units : str, Unit or list of (unit, count), default="softplus"
        The kind of trained unit, from :mod:`sklearn_exprbm.units`. Only softplus,
        rectified and Gaussian units can start at the linear model.
    visible_units : str, Unit or list of (unit, columns), default="auto"
        The kind of unit that models each column. "auto" makes text and categories
        "categorical", and numbers and dates "ordinal", which here has up to 48 ramps,
        and fewer in a short, wide or incomplete table. A list overrides that for some
        columns, as in ``[("categorical", ["postcode"])]``.
    missing_values : float or "absent", default=np.nan
        A number that marks a missing value, in addition to NaN and nulls. With
        "absent", the cells that a sparse matrix does not store are missing.
    algorithm : {"cd", "restarted_pcd", "pcd", "fpcd", "pt"}, default="restarted_pcd"
        How the Markov chains of training run. The default lets some chains run for
        several updates before they return to the data. That gives better imputed
        values and samples than plain contrastive divergence, "cd".
    learning_rate : "auto" or float, default="auto"
        The step size. "auto" derives it from the sizes of the table and the model.
    batch_size : int or None, default=100
        The maximum number of rows in an update. None uses all the rows.
    n_iter : "auto" or int, default="auto"
        Number of epochs. "auto" gives a small table more epochs than a large one, but
        fewer updates in all, so that the model does not memorise its rows.
    alpha : "auto" or float, default="auto"
        The strength of the penalty, which pulls the model towards its linear start.
        "auto" penalises a table more if it has few rows or many columns, which keeps
        the model from memorising rows.
    warm_start : bool, default=False
        Let ``fit`` continue from the fitted model.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds training, and the sequence of samples that the fitted model draws.
    n_gibbs_steps : int, default=2
        Number of Gibbs steps in each update.
    solver, learning_rate_schedule, momentum, center : optional
        The optimiser. By default it is Adam on centred gradients, and the learning rate
        falls to zero over the second half of ``fit``.
    init, init_scale : optional
        The initial weights. By default the first units are the linear model, and are
        never trained. The others are small and uniform, of the size ``init_scale``.
    l1_ratio, gradient_clip, sparsity_target, sparsity_cost, min_firing_rate : optional
        Further regularisation: an L1 penalty, gradient clipping, and limits on how
        active the hidden units are. With the default units, none of it is on.
    visible_noise, sample_fractions : optional
        These affect only columns that you give Gaussian or binary units.
    missing_strategy : {"auto", "draw", "skip"}, default="auto"
        With ordinal or categorical units, training always samples the missing values,
        which is "draw". Those units do not allow "skip".
    n_temperatures : int, default=10
        Number of temperatures at which each chain runs under ``algorithm="pt"``.
    n_iter_no_change, validation_fraction, tol : optional
        Early stopping, which is off unless you set ``n_iter_no_change``.
    shuffle : bool, default=True
        Shuffle the rows in each epoch.
    n_threads, device, precision : optional
        The number of threads, the device and the number format. Ordinal units and the
        default algorithm run only on the CPU.
    add_indicator : bool, default=True
        Learn which values are missing, by adding an indicator for each column that has
        missing values in ``fit``. Samples then keep the pattern of missing values.
    min_frequency : int, default=3
        The model neither stores nor reproduces a value that fewer training rows hold,
        because such a value could identify a person. Rare numbers and dates are spread
        over intervals, and rare labels are treated as missing. This is not differential
        privacy. If you will share neither the model nor its samples, pass 1.
    constraints : "auto", list of str or None, default="auto"
        Rules between two columns that samples and imputed values must obey. They have
        the form ``"start <= end"``, ``"city determines country"`` or
        ``"has_car determines whether mileage is missing"``. "auto" looks for rules that
        every training row obeys, and None uses no rules. If a training row breaks a
        rule that you have listed, ``fit`` raises an error.

    Attributes
    ----------
    constraints_ : list of str
        The rules that the model obeys. A rule can hold in the training rows by
        accident, so read the list. To correct it, pass an edited copy as
        ``constraints``.
    components_ : ndarray of shape (n_components, n_visible)
        The weights. Each column of ``X`` has several columns here, and so may the
        difference between two columns that a rule keeps in order.
    visible_names_ : ndarray of shape (n_visible,)
        A name for each column of ``components_``. For example, ``"age>40"`` is an input
        that rises from 0 to 1 as age passes 40, and ``"age is missing"`` is an
        indicator.
    resolved_params_ : dict
        The value that the latest fit used for each parameter that was "auto".

    See Also
    --------
    ExpRBM : Describes the training options in full, and the other attributes.
    RBMImputer : Imputes missing values in a pipeline.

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

    _is_tabular = True

    def _attributes(self, header: Any, is_warm: bool, result: FitResult) -> Attributes:
        schema = result.state.schema
        found = {"constraints_": schema.constraints.describe(schema.rule_names)}
        return super()._attributes(header, is_warm, result) | found
