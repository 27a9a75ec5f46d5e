"""The exponential-family restricted Boltzmann machine."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _validation as valid
from ._attributes import Start, as_fields, describe_units, save_layer, to_model
from ._encoding import ColumnStatistics, Encoder, FrameForm, check_measurable
from ._engine import Memory, check_hardware, check_size
from ._fitted_rbm import FittedRBM
from ._fitting import Call, cannot_continue, settle_visible_layer, warn_if_stuck
from ._inference import float_dtype
from ._layer import Layer, Placement
from ._layer_choice import Units, asked_units, hidden_layer, place_visible_units
from ._randomness import to_seed
from ._rates import Rates
from ._source import Source, is_weightless, open_source
from ._training import Job, Settings, Training, follow_rates, follow_statistics, start
from ._typing import Array, MatrixLike, RandomState

_RULES = {
    "n_components": valid.COUNT,
    "visible_noise": valid.AUTO | valid.SHARE,
    "sample_fractions": valid.AUTO | valid.BOOLEAN,
    "algorithm": valid.one_of("cd", "pcd", "fpcd", "pt"),
    "n_gibbs_steps": valid.SMALL_COUNT,
    "n_temperatures": valid.TEMPERATURES,
    "solver": valid.one_of("adam", "sgd"),
    "learning_rate": valid.AUTO | valid.POSITIVE,
    "learning_rate_schedule": valid.one_of("decay", "constant"),
    "momentum": valid.BELOW_ONE,
    "batch_size": valid.NONE | valid.COUNT,
    "n_iter": valid.AUTO | valid.COUNT,
    "n_iter_no_change": valid.NONE | valid.COUNT,
    "validation_fraction": valid.NONE | valid.FRACTION,
    "tol": valid.NOT_NEGATIVE,
    "center": valid.BOOLEAN,
    "alpha": valid.NOT_NEGATIVE,
    "gradient_clip": valid.NONE | valid.POSITIVE,
    "sparsity_target": valid.NONE | valid.FINITE,
    "sparsity_cost": valid.NOT_NEGATIVE,
    "init": valid.one_of("uniform", "sparse"),
    "init_scale": valid.AUTO | valid.POSITIVE,
    "shuffle": valid.BOOLEAN,
    "warm_start": valid.BOOLEAN,
    "n_threads": valid.NONE | valid.THREADS,
    "device": valid.DEVICE,
    "verbose": valid.WHOLE | valid.BOOLEAN,
}


class ExpRBM(FittedRBM):
    """Restricted Boltzmann machine whose units may have any monotonic activation.

    It learns features, and a distribution to sample from, by contrastive divergence.
    The data need no scaling, and may be a mixed DataFrame with missing cells.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    hidden_units : str, Unit or list of (unit, count), default="relu"
        One of "bernoulli", "tanh", "noisy_tanh", "arcsinh", "symsqu", "gaussian",
        "softplus", "relu", "nrelu", "requ", "symqu", "exp", "sinh" and "poisson", or a
        unit from :mod:`sklearn_exprbm.units`. "tanh" is ``tanh(x / 2) / 2``. The counts
        of a mixed layer add up to ``n_components``.
    visible_units : str, Unit or list of (unit, columns), default="auto"
        As ``hidden_units``, and also "categorical" and "multinomial". Columns are given
        by name, position, slice or mask, and the rest stay "auto". That makes a matrix
        within [0, 1], with a maximum above 1/2, "bernoulli". In any other, strings and
        categories are "categorical", zeros and ones "bernoulli", and the rest
        "gaussian".
    visible_noise : "auto" or float, default="auto"
        The standard deviation of each Gaussian column's noise, as a share of the
        column's scale. "auto" learns it.
    sample_fractions : "auto" or bool, default="auto"
        Whether training takes a fraction under a binary visible unit, such as a grey
        pixel, as a probability and draws the unit's value from it. False uses it as it
        is, like ``BernoulliRBM``, which can learn nothing if most values are far from
        0 and 1. "auto" samples if the data has under 2/3 of its samples' variance.
    algorithm : {"cd", "pcd", "fpcd", "pt"}, default="cd"
        Contrastive divergence, whose chains start at the data, suits features. The
        others suit a likelihood: persistent chains, the same with fast weights that
        keep them moving, and parallel tempering, for models that have a likelihood.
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
        Epochs. "auto" is 15, or up to 500 to give a small data set 2,000 updates.
    n_iter_no_change : int or None, default=None
        Stop when the reconstruction error has not improved for this many epochs.
        An epoch of a small data set is only a few updates: allow it many.
    validation_fraction : float or None, default=0.1
        The share of rows held out for ``n_iter_no_change``, if that is set. None
        watches training rows instead.
    tol : float, default=1e-4
        The least fall in the error, as a share of it, that counts as an improvement.
    center : bool, default=True
        Take the gradient about the mean of each layer, which steadies training.
    alpha : float, default=0.0
        L2 penalty: ``alpha`` times a weight is taken from its gradient.
    gradient_clip : float or None, default=None
        Clip each element of the gradient to this size.
    sparsity_target : float or None, default=None
        A mean activation towards which the hidden biases are pushed.
    sparsity_cost : float, default=5.0
        The strength of that push.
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
    visible_units_ : unit or list of (unit, list of int)
        The visible unit, or each unit with the positions of its columns in ``X``.
    visible_names_ : ndarray of shape (n_visible,)
        A name for each column of ``components_``, such as ``"sex=female"`` for a level.
    learning_rate_ : float
        The rate of the latest call, before its decay.
    n_iter_ : int
        Epochs so far, counting one for each ``partial_fit``.
    loss_curve_ : list of float
        The reconstruction error after each epoch, on the validation rows or else on a
        fixed sample of 256 training rows.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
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

    def __init__(
        self,
        n_components: int = 256,
        *,
        hidden_units: Units = "relu",
        visible_units: Units = "auto",
        visible_noise: Literal["auto"] | float = "auto",
        sample_fractions: Literal["auto"] | bool = "auto",
        algorithm: str = "cd",
        n_gibbs_steps: int = 1,
        n_temperatures: int = 10,
        solver: str = "adam",
        learning_rate: Literal["auto"] | float = "auto",
        learning_rate_schedule: str = "decay",
        momentum: float = 0.9,
        batch_size: int | None = 100,
        n_iter: Literal["auto"] | int = "auto",
        n_iter_no_change: int | None = None,
        validation_fraction: float | None = 0.1,
        tol: float = 1e-4,
        center: bool = True,
        alpha: float = 0.0,
        gradient_clip: float | None = None,
        sparsity_target: float | None = None,
        sparsity_cost: float = 5.0,
        init: str = "uniform",
        init_scale: Literal["auto"] | float = "auto",
        shuffle: bool = True,
        warm_start: bool = False,
        n_threads: int | None = None,
        device: str = "cpu",
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.hidden_units = hidden_units
        self.visible_units = visible_units
        self.visible_noise = visible_noise
        self.sample_fractions = sample_fractions
        self.algorithm = algorithm
        self.n_gibbs_steps = n_gibbs_steps
        self.n_temperatures = n_temperatures
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_schedule = learning_rate_schedule
        self.momentum = momentum
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.center = center
        self.alpha = alpha
        self.gradient_clip = gradient_clip
        self.sparsity_target = sparsity_target
        self.sparsity_cost = sparsity_cost
        self.init = init
        self.init_scale = init_scale
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: Any = None) -> Self:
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

        Returns
        -------
        self : ExpRBM
            The fitted estimator.

        Raises
        ------
        ValueError
            If training diverges. The estimator is then left as it was.
        """
        return self._fit(X, sample_weight, Call())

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
        return self._fit(X, sample_weight, Call(is_chunk=True))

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
        writer = self._lowest()._writer()
        valid.check("n_steps", n_steps, valid.COUNT)
        table = valid.check_table(self, X, reset=False)
        rows = writer.schema.expand(table)
        seed = self._seed_for_call(random_state)
        sampler = self._sampler(seed)
        v = sampler.from_rows(rows, int(n_steps))
        values = sampler.decode(v, float_dtype(rows), writer.schema.totals(table))
        return writer.samples(values, seed, like=X)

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
        return self._inference().energies(self._read(X))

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
        inference = self._inference()
        X = self._read(X)
        H = valid.check_hidden(H, self._n_features_out)
        if X.shape[0] != H.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but H has {H.shape[0]}.")
        return inference.energies(X, H)

    def _check_parameters(self) -> None:
        valid.check_parameters(self, _RULES)
        check_hardware(self._hardware())
        if self.algorithm == "pt":
            self._hardware().require_cpu("algorithm='pt'")
        asked_units(self.visible_units)
        target = self.sparsity_target
        for unit, _, _ in self._asked_hidden_layer().segments:
            if target is not None and not unit.bounds[0] < target < unit.bounds[1]:
                raise ValueError(
                    f"sparsity_target must be within {unit.bounds}, the range of "
                    f"{unit.name!r} units; got {target!r}."
                )

    def _asked_hidden_layer(self) -> Layer:
        return hidden_layer(self.hidden_units, int(self.n_components))

    def _is_warm(self, call: Call) -> bool:
        return self.__sklearn_is_fitted__() and (call.is_chunk or self.warm_start)

    def _fit(
        self, X: MatrixLike, sample_weight: Any, call: Call, first: Start | None = None
    ) -> Self:
        """Train on an ``X`` or a `Source`, from the ``first`` parameters if given."""
        self._check_parameters()
        is_warm = self._is_warm(call)
        with self._unchanged_on_error():
            source = open_source(self, X, sample_weight, reset=not is_warm)
            if is_weightless(source):
                if is_warm and call.is_chunk:
                    return self
                raise valid.no_weight()
            asked = self._learn_columns(source, is_warm, call.is_chunk)
            source = source.expand(self._schema())
            job = self._prepare(
                source.statistics(), asked, is_warm, call.is_chunk, first
            )
            training, interrupt = source.training(job), None
            try:
                if call.trains:
                    training.run()
            except KeyboardInterrupt as error:
                interrupt = error
            self._keep(training, source.dtype, is_warm, call.is_chunk)
        if interrupt:
            raise interrupt
        if call.trains and call.warns_if_stuck and not call.is_chunk:
            warn_if_stuck(training.stuck_share())
        return self

    def _learn_columns(
        self, source: Source, is_warm: bool, is_chunk: bool
    ) -> list[Placement]:
        """Note what the columns hold, and place the units that are asked for."""
        names = self._schema().names if is_warm else source.names
        asked = place_visible_units(self.visible_units, names, source.header)
        if not is_warm:
            schema, form = source.learn_schema(asked, is_chunk), source.frame_form(None)
            check_size(int(schema.starts[-1]), int(self.n_components))
            # The names may be a range, which skops cannot load.
            self._columns = as_fields(schema) | {"names": list(schema.names)}
            self._frame_form = as_fields(form) if form else None
            generic = [f"x{i}" for i in range(self.n_features_in_)]
            names = schema.expand_names(getattr(self, "feature_names_in_", generic))
            self.visible_names_ = np.array(names, dtype=object)
        elif self._frame_form:
            self._frame_form = as_fields(
                source.frame_form(FrameForm(**self._frame_form))
            )
        return self._schema().expand_placements(asked)

    def _settings(self) -> Settings:
        return valid.gather(Settings, self)

    def _prepare(
        self,
        statistics: ColumnStatistics,
        asked: list[Placement],
        is_warm: bool,
        is_chunk: bool,
        first: Start | None,
    ) -> Job:
        settings = self._settings()
        if is_chunk:
            settings = replace(
                settings,
                n_iter=1,
                n_iter_no_change=None,
                learning_rate_schedule="constant",
            )
        hidden, names = self._asked_hidden_layer(), self._column_names()
        check_measurable(statistics, names)
        old = self._inference() if is_warm else None
        fitted = old.model.visible if old else None
        is_auto = valid.AUTO.accepts(self.visible_units)
        is_table = is_auto and bool(self._schema().levels)
        layer = settle_visible_layer(
            asked, fitted, statistics, names, is_chunk, is_table
        )
        if old is None:
            encoder = Encoder(layer, statistics)
            model, memory = start(encoder, hidden, settings, to_seed(self.random_state))
            if first is not None:
                model = to_model(first.attributes, encoder, hidden)
                memory.hidden_offset = first.hidden_means
            return Job(model, memory, encoder, settings)
        if hidden != old.model.hidden:
            raise cannot_continue("n_components or hidden_units")
        encoder = Encoder(layer, old.encoder.statistics.merge(statistics))
        memory = Memory(**self._memory)
        model = follow_statistics(old.model, memory, old.encoder, encoder, settings)
        return Job(model, memory, encoder, settings, self.n_iter_)

    def _keep(
        self, training: Training, dtype: DTypeLike, is_warm: bool, is_chunk: bool
    ) -> None:
        """Set the fitted state, which is all plain arrays, numbers and names."""
        model, memory, rates = training.results()
        if is_warm and is_chunk:
            earlier = Rates(**self._rates)
            rates = follow_rates(earlier, rates, self._encoder(), training.encoder)
        if is_warm:
            dtype = np.result_type(dtype, self.components_.dtype)
        else:
            self._seed, self._n_draws = memory.seed, 0
            self.loss_curve_: list[float] = []
        self._set_parameters(model, training.encoder, dtype)
        self.visible_units_ = describe_units(model.visible, self._schema())
        self.learning_rate_ = float(training.learning_rate)
        self.loss_curve_ = self.loss_curve_ + training.errors
        self.n_iter_: int = len(self.loss_curve_)
        self._layers = save_layer(model.visible), save_layer(model.hidden)
        self._statistics = vars(training.encoder.statistics)
        self._memory, self._rates = vars(memory), vars(rates)
