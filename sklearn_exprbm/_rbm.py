"""The exponential-family restricted Boltzmann machine."""

from typing import Any, Literal, Self

import numpy as np

from ._base import validation as valid
from ._base.fitting import PartialFit, RBMFit, check_rbm
from ._base.generative import GenerativeTransformer
from ._base.layers import Units
from ._base.stack import Stack
from ._encoding.table import float_dtype
from ._utils.typing import Array, MatrixLike, RandomState
from .units import Unit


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
    visible_noise : "auto" or float, default="auto"
        The standard deviation of each Gaussian column's noise, as a share of the
        column's scale. "auto" learns it.
    sample_fractions : "auto" or bool, default="auto"
        Whether training takes a fraction under a binary visible unit, such as a grey
        pixel, as a probability and draws the unit's value from it. False uses it as it
        is, like ``BernoulliRBM``, which can learn nothing if most values are far from
        0 and 1. "auto" samples if the data has under 2/3 of its samples' variance.
    missing_values : float or "absent", default=np.nan
        A number that marks a missing cell, as NaN always does. "absent" marks the cells
        that a sparse matrix does not store, and a stored zero is then a value. If most
        cells of 20 or more columns are missing, "cd" trains on the others alone.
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
        the full batch. Training on the observed cells alone takes 256 at most.
    n_iter : "auto" or int, default="auto"
        Epochs. "auto" is 15, or up to 500 to give a small data set 2,000 updates. If
        there are under four rows for each column, a trial run on four fifths of them
        first finds how many it can take without overfitting. So it does if over a fifth
        of the cells are missing, and is then judged on filling them. Training on the
        observed cells alone takes 7 epochs, or 100 updates, if there can be no trial.
    n_iter_no_change : int or None, default=None
        Stop when the reconstruction error has not improved for this many epochs.
        An epoch of a small data set is only a few updates: allow it many. In training
        on the observed cells alone, held-out rows are scored on cells that are hidden.
    validation_fraction : float or None, default=0.1
        The share of rows held out for ``n_iter_no_change``, if that is set and ``fit``
        has no ``X_val``. None watches training rows instead.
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
        A mean activation towards which the hidden biases are pushed. With None, a
        rectified unit's is pushed up while it is on for few rows: under 3% of many, and
        up to 35% of small or narrow data.
    sparsity_cost : float, default=5.0
        The strength of that push. 0 turns it off.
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
    precision : {"auto", "float32"}, default="auto"
        "auto" lets the products of training, and of the default sampler, read 16-bit
        numbers where that is faster: on an x86 processor, for all but small models.
        The optimiser, the attributes and all other methods keep their precision.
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

    _default_unit: Unit | None = None  # of the columns that are left to "auto"

    def __init__(
        self,
        n_components: int = 256,
        *,
        hidden_units: Units = "relu",
        visible_units: Units = "auto",
        visible_noise: Literal["auto"] | float = "auto",
        sample_fractions: Literal["auto"] | bool = "auto",
        missing_values: Literal["absent"] | float = np.nan,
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
        l1_ratio: float = 0.0,
        gradient_clip: float | None = None,
        sparsity_target: float | None = None,
        sparsity_cost: float = 5.0,
        init: str = "uniform",
        init_scale: Literal["auto"] | float = "auto",
        shuffle: bool = True,
        warm_start: bool = False,
        n_threads: int | None = None,
        device: str = "cpu",
        precision: str = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.hidden_units = hidden_units
        self.visible_units = visible_units
        self.visible_noise = visible_noise
        self.sample_fractions = sample_fractions
        self.missing_values = missing_values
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
        self.l1_ratio = l1_ratio
        self.gradient_clip = gradient_clip
        self.sparsity_target = sparsity_target
        self.sparsity_cost = sparsity_cost
        self.init = init
        self.init_scale = init_scale
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.device = device
        self.precision = precision
        self.verbose = verbose
        self.random_state = random_state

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
        check_rbm(self)
        data = (X, sample_weight, X_val, sample_weight_val)
        source = valid.open_source(
            self,
            *data,
            reset=not RBMFit.is_warm(self),
            missing_values=self.missing_values,
        )
        RBMFit(self, source).run(X, y, sample_weight)
        return self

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
        check_rbm(self)
        is_warm = PartialFit.is_warm(self)
        source = valid.open_source(
            self,
            X,
            sample_weight,
            reset=not is_warm,
            missing_values=self.missing_values,
        )
        if not (is_warm and source.is_weightless):
            PartialFit(self, source).run(X, y, sample_weight)
        return self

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
        stack = Stack(self)
        valid.check("n_steps", n_steps, valid.COUNT)
        table, writer = stack.table(X), stack.lowest.writer
        rows = writer.schema.read(table)
        with self._seed_for_call(stack, random_state) as seed:
            sampler = stack.lowest.sampler(seed)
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
        stack = Stack(self)
        return stack.lowest.inference.energies(stack.read(X))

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
        stack = Stack(self)
        X, H = stack.read(X), valid.check_hidden(H, stack.n_outputs)
        if X.shape[0] != H.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but H has {H.shape[0]}.")
        return stack.lowest.inference.energies(X, H)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")
