"""The exponential-family restricted Boltzmann machine."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import curve_attributes, parameters, resolved_params
from ._base.generative import GenerativeTransformer
from ._engine.interface import Hardware
from ._inference.fitted import FittedRBM, Parameters
from ._inference.stack import Stack
from ._training.fit import FitFunction, FitResult, fit_rbm
from ._training.layers import describe_units
from ._training.params import RBMParams
from ._utils import rules
from ._utils.callbacks import Attributes, Publisher, with_callbacks
from ._utils.typing import Array, MatrixLike, RandomState
from .units import Unit
from .units._names import Units


@parameters
class ExpRBM(GenerativeTransformer):
    """Restricted Boltzmann machine whose units may have any monotonic activation.

    It learns features, and a distribution to sample from, by contrastive divergence.
    The data need no scaling, and may be a mixed DataFrame with missing cells.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    hidden_units : str, Unit or list of (unit, count), default="relu"
        One of "bernoulli", "tanh", "noisy_tanh", "arcsinh", "symsqu", "gaussian",
        "softplus", "relu", "nrelu", "requ", "symqu", "exp", "sinh", "poisson" and
        "drelu", whose shape is learned, or a unit from :mod:`sklearn_exprbm.units`.
        "tanh" is ``tanh(x / 2) / 2``. The counts of a mixed layer add up to
        ``n_components``.
    visible_units : str, Unit or list of (unit, columns), default="auto"
        Any of those but "drelu", and also "categorical", "ordinal" and "multinomial".
        Columns are given by name, position, slice or mask, and the rest stay "auto".
        That makes a matrix of probabilities or pixels within [0, 1] "bernoulli". In
        any other, strings and categories are "categorical", zeros and ones
        "bernoulli", and the rest "gaussian", as are measurements that lie in [0, 1].
    visible_noise : "auto", "learn" or float, default="auto"
        The standard deviation of each Gaussian column's noise, as a share of the
        column's scale. "learn" and "auto" learn it.
    sample_fractions : "auto" or bool, default="auto"
        Whether training takes a fraction under a binary visible unit, such as a grey
        pixel, as a probability and draws the unit's value from it. False uses it as it
        is, like ``BernoulliRBM``, which can learn nothing if most values are far from
        0 and 1. "auto" samples if the data has under 2/3 of its samples' variance.
    missing_values : float or "absent", default=np.nan
        A number that marks a missing cell, as NaN always does. "absent" marks the cells
        that a sparse matrix does not store, and a stored zero is then a value.
    missing_strategy : {"auto", "draw", "skip"}, default="auto"
        "draw" samples the missing values in training. "skip" trains on the observed
        cells alone, and needs ``algorithm="cd"``, the CPU, and no categorical, ordinal
        or multinomial units. "auto" skips if it can and most cells are missing.
    algorithm : {"cd", "restarted_pcd", "pcd", "fpcd", "pt"}, default="cd"
        Contrastive divergence, whose chains start at the data, suits features.
        "restarted_pcd" lets a fifth of them run for 50 updates, which suits filled
        cells and samples too. The others suit a likelihood: persistent chains, the same
        with fast weights that keep them moving, and parallel tempering, for models that
        have a likelihood.
    n_gibbs_steps : int, default=1
        Gibbs steps for each update.
    n_temperatures : int, default=10
        The copies of each chain under "pt", from the model to independent columns.
    solver : {"adam", "sgd"}, default="adam"
        Adam, or stochastic gradient ascent with momentum.
    learning_rate : "auto" or float, default="auto"
        The step size. "auto" works it out from the units, the sizes of the layers and
        of a batch, and the spread of the data.
    learning_rate_schedule : {"decay", "constant"}, default="decay"
        "decay" takes the rate down to zero over the second half of ``fit``.
    momentum : float, default=0.9
        The momentum of "sgd", or the decay of Adam's first moment.
    batch_size : int or None, default=100
        The most rows in an update; an epoch is cut into near-equal batches. None is
        the full batch.
    n_iter : "auto" or int, default="auto"
        Number of epochs. "auto" is 15, or up to 500 to give a small data set 2,000
        updates. If the rows are few or incomplete, "auto" first runs early stopping to
        find the number, and then trains for that long on all the rows.
    n_iter_no_change : int or None, default=None
        Stop when the validation loss has not improved for this many epochs. An epoch
        of a small data set is only a few updates, so allow it many.
    validation_fraction : float or None, default=0.1
        The share of the rows that early stopping holds out if ``fit`` has no ``X_val``.
        With None, ``n_iter_no_change`` watches training rows, and ``n_iter="auto"``
        does not stop early.
    tol : float, default=1e-4
        The least fall in the error, as a share of it, that counts as an improvement.
    center : bool, default=True
        Take the gradient about the mean of each layer, which steadies training.
    alpha : float, default=0.0
        The penalty on the weights. By default it is L2: ``alpha`` times a weight is
        taken from its gradient.
    l1_ratio : float, default=0.0
        The share of ``alpha`` that is an L1 penalty, which takes weights to zero.
        It is brought in over the first 1,000 updates.
    gradient_clip : float or None, default=None
        Clip each element of the gradient to this size.
    sparsity_target : float or None, default=None
        A mean activation towards which the hidden biases are pushed.
    sparsity_cost : float, default=5.0
        The strength of the push towards ``sparsity_target`` or ``min_firing_rate``.
    min_firing_rate : "auto" or float, default="auto"
        A rectified hidden unit's bias is pushed up while the unit is active on less
        than this share of the rows. 0 turns that off. "auto" is 0.03 on many rows, up
        to 0.35 on small or narrow data, and 0 if there is a ``sparsity_target``.
    init : {"uniform", "sparse"}, default="uniform"
        The first weights: uniform within ``init_scale`` of zero, or normal with that
        deviation on 15 columns for each hidden unit and zero on the rest.
    init_scale : "auto" or float, default="auto"
        The size of the first weights. "auto" fits it to the data and the layers.
    shuffle : bool, default=True
        Take the rows in a new order in each epoch.
    warm_start : bool, default=False
        Let ``fit`` go on from the fitted model, with the schedule started again.
    n_threads : int or None, default=None
        OpenMP threads. None takes as many as OpenMP allows, or fewer for a tiny model.
        The result does not depend on it.
    device : str, default="cpu"
        Where to compute: "cpu", "cuda", or a numbered card such as "cuda:1". A GPU
        needs PyTorch. It trains, transforms and samples; what it lacks is an error.
        The fitted model is the same kind, and its device can be changed.
    precision : {"auto", "float32", "int16", "bfloat16"}, default="auto"
        The numbers that the matrix products of training read. "auto" takes 16 bits
        where that is faster, which is for all but small models on an x86 processor.
        "float32" also keeps the default sampler from using 16 bits.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        The seed of training, and of the sequence of draws that follows it.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_visible)
        The weights, in the units of ``X``, with a column for each level of a category.
        For numbers within the range of the training data, multinomial counts apart,
        ``transform(X)`` is ``f_hidden(X @ components_.T + intercept_hidden_)``, and
        ``inverse_transform(H)`` is
        ``f_visible(visible_noise_**2 * (H @ components_) + intercept_visible_)``.
    intercept_hidden_ : ndarray of shape (n_components,)
        The biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_visible,)
        The biases of the visible units.
    visible_noise_ : ndarray of shape (n_visible,)
        The standard deviation of each Gaussian column's noise, in the units of ``X``;
        1 for other columns.
    hidden_shapes_ : ndarray of shape (n_components, 4) or (n_components, 0)
        What each "drelu" unit has learned, as the arguments of
        :class:`~sklearn_exprbm.units.DReLU`. It is empty without such units.
    visible_units_ : unit or list of (unit, list of int)
        The visible unit, or each unit with the positions of its columns in ``X``.
    visible_names_ : ndarray of shape (n_visible,)
        A name for each column of ``components_``, such as ``"sex=female"`` for a level.
    resolved_params_ : dict
        Each parameter that was "auto", with the value that the latest call used.
        Setting them on a clone with the same seed fits the same model.
    learning_rate_ : float
        The rate of the latest call, before its decay.
    precision_ : {"float32", "int16", "bfloat16"}
        What the products of the latest ``fit`` or ``partial_fit`` read.
    n_iter_ : int
        Epochs so far, counting one for each ``partial_fit``.
    loss_curve_ : list of float
        The reconstruction error after each epoch, on the rows held out by
        ``validation_fraction``, or else on a fixed sample of 256 training rows.
    validation_curve_ : list of float
        The same on ``X_val`` or on the held-out rows; empty if there were none, and NaN
        for the epochs of a call that had none.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    TabularRBM : The same, with defaults that suit tables.
    DBN : A stack of these.

    References
    ----------
    Ravanbakhsh, Poczos, Schneider, Schuurmans and Greiner (2016). Stochastic neural
    networks with monotonic activation functions.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(32, random_state=0).fit(X)
    >>> rbm.transform(X).shape
    (1797, 32)
    >>> rbm.sample(5).shape
    (5, 64)
    """

    n_components: int = 256
    _: KW_ONLY
    hidden_units: Units = "auto"
    visible_units: Units = "auto"
    visible_noise: Literal["auto", "learn"] | float = "auto"
    sample_fractions: Literal["auto"] | bool = "auto"
    missing_values: Literal["absent"] | float = np.nan
    missing_strategy: str = "auto"
    algorithm: str = "cd"
    n_gibbs_steps: int = 1
    n_temperatures: int = 10
    solver: str = "adam"
    learning_rate: Literal["auto"] | float = "auto"
    learning_rate_schedule: str = "decay"
    momentum: float = 0.9
    batch_size: int | None = 100
    n_iter: Literal["auto"] | int = "auto"
    n_iter_no_change: int | None = None
    validation_fraction: float | None = 0.1
    tol: float = 1e-4
    center: bool = True
    alpha: Literal["auto"] | float = 0.0
    l1_ratio: float = 0.0
    gradient_clip: float | None = None
    sparsity_target: float | None = None
    sparsity_cost: float = 5.0
    min_firing_rate: Literal["auto"] | float = "auto"
    init: str = "auto"
    init_scale: Literal["auto"] | float = "auto"
    shuffle: bool = True
    warm_start: bool = False
    n_threads: int | None = None
    device: str = "cpu"
    precision: str = "auto"
    verbose: int = 0
    random_state: RandomState = None

    _default_unit: ClassVar[Unit | None] = None  # Columns left to "auto" get this unit.

    def fit(
        self,
        X: MatrixLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: MatrixLike = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the model.

        After Ctrl-C it keeps its last whole update, and can go on with ``warm_start``.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of zero weight are ignored.
        X_val : {array-like, sparse matrix, DataFrame} or None, default=None
            Rows to score after each epoch, for ``validation_curve_``. Early stopping
            watches them, and then holds out no training rows.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            The weight of each of those rows.

        Returns
        -------
        self : ExpRBM
            The fitted estimator.

        Raises
        ------
        ValueError
            If training diverges. The estimator is then left as it was.
        """
        params = self._params()
        data = valid.check_dataset(
            self,
            params.missing_values,
            reset=not (self.warm_start and self.__sklearn_is_fitted__()),
            X=X,
            y=y,
            sample_weight=sample_weight,
            X_val=X_val,
            sample_weight_val=sample_weight_val,
        )
        return self._fit(params, data)

    def partial_fit(
        self, X: MatrixLike, y: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over a chunk of rows, in minibatches, at a constant rate.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The chunk, of any size.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, on the same scale in every chunk.

        Returns
        -------
        self : ExpRBM
            The estimator.
        """
        params = self._params()
        data = valid.check_dataset(
            self,
            params.missing_values,
            reset=not self.__sklearn_is_fitted__(),
            is_chunk=True,
            X=X,
            y=y,
            sample_weight=sample_weight,
        )
        return self._fit(params, data) if data.weights.any() else self

    def gibbs(
        self, X: MatrixLike, n_steps: int = 1, *, random_state: RandomState = None
    ) -> Any:
        """Take block Gibbs steps from the given rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Where the chains start.
        n_steps : int, default=1
            Steps, each up to the hidden layer and down again.
        random_state : int, RandomState, Generator or None, default=None
            As in :meth:`sample`.

        Returns
        -------
        X_new : {ndarray, DataFrame} of shape (n_samples, n_features)
            Where the chains end. Multinomial counts keep each row's total.
        """
        rules.check("n_steps", n_steps, rules.COUNT)
        stack, table = self._read(X)
        with self._seed_for_call(stack, random_state) as seed:
            return stack.gibbs(table, int(n_steps), seed, like=X)

    def free_energy(self, X: MatrixLike) -> Array:
        """Compute the free energy: minus the log-probability, up to a constant.

        Rows are not clipped. With Gaussian columns and unbounded hidden units it can
        fall without limit far from the data, so find outliers by :meth:`score_samples`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,), dtype float64
            Lower for a row that the model finds more likely.
        """
        stack, table = self._read(X)
        return stack.lowest.inference.energies(stack.read(table))

    def energy(self, X: MatrixLike, H: MatrixLike) -> Array:
        """Compute the joint energy of visible and hidden values.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Values of the visible units.
        H : array-like of shape (n_samples, n_components)
            Values of the hidden units.

        Returns
        -------
        energy : ndarray of shape (n_samples,), dtype float64
            The energy of each pair of rows.
        """
        stack, table = self._read(X)
        X, H = stack.read(table), valid.check_hidden(H, stack.n_outputs)
        if X.shape[0] != H.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but H has {H.shape[0]}.")
        return stack.lowest.inference.energies(X, H)

    def _params(self) -> RBMParams:
        tabular: dict[str, Any] = {
            "add_indicator": False,
            "min_frequency": 1,
            "constraints": None,
        }
        tabular |= {"default_unit": self._default_unit}
        return RBMParams.checked(tabular | vars(self))

    @with_callbacks
    def _fit(self, params: RBMParams, data: Any, fit: FitFunction = fit_rbm) -> Self:
        """Fit on validated rows. A cluster brings its own rows and ``fit`` function."""
        params = params.for_one_pass() if data.is_chunk else params
        is_warm = params.warm_start and self.__sklearn_is_fitted__()
        to_attributes = partial(self._attributes, params, data.header, is_warm)
        publisher = Publisher(self, data.arguments, to_attributes)
        fit(params, data, self._fitted() if is_warm else None, publisher)
        return self

    def _attributes(
        self, params: RBMParams, header: Any, is_warm: bool, result: FitResult
    ) -> Attributes:
        (state, weights, settings, history), first = result, Attributes()
        schema, layer = state.schema, state.encoder.layer
        if not is_warm:
            first = valid.describe_columns(header) | {"_n_draws": 0}
        columns = vars(self) if is_warm else first
        generic = [f"x{i}" for i in range(len(schema.names))]
        names = schema.visible_names(columns.get("feature_names_in_", generic))
        curves = curve_attributes(history, self if is_warm else None)
        return {
            **first,
            **weights._asdict(),
            **curves,
            "_state": state,
            "visible_names_": np.array(names, object),
            "visible_units_": describe_units(layer, schema, params.default_unit),
            "resolved_params_": resolved_params(self, vars(settings)),
            "learning_rate_": float(settings.learning_rate),
            "precision_": settings.precision,
            "n_iter_": len(curves["loss_curve_"]),
        }

    def _fitted(self) -> FittedRBM:
        """Give the model as it is now, whatever later happens to the estimator."""
        if not self.__sklearn_is_fitted__():  # The full check is slow beside one row.
            check_is_fitted(self)
        now = dict(vars(self))
        state, hardware = now["_state"], rules.read_params(Hardware, now)
        weights = Parameters(*(now[name] for name in Parameters._fields)).checked(state)
        options = (self.verbose, self.missing_values, now["n_iter_"])
        return FittedRBM(state, weights, hardware, *options)

    def _stack(self) -> Stack:
        return Stack([self._fitted()])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


RBM = rules.Rule("an ExpRBM", lambda value: isinstance(value, ExpRBM))
