"""The exponential-family restricted Boltzmann machine."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import curve_attributes, parameters, resolved_params
from ._base.generative import GenerativeTransformer
from ._engine.interface import Hardware
from ._inference.fitted import FittedRBM, Parameters
from ._inference.sampling.tables import gibbs
from ._inference.stack import Stack
from ._training.dataset import Source
from ._training.fit import FitResult, fit_rbm
from ._training.layers import describe_units
from ._training.params import RBMParams
from ._utils import rules
from ._utils.callbacks import Attributes, Publisher, with_callbacks
from ._utils.typing import Array, MatrixLike, RandomState
from .units._names import Units

# An ``ExpRBM`` lacks these parameters of ``TabularRBM``, and so has them turned off.
_NOT_TABULAR = {"add_indicator": False, "min_frequency": 1, "constraints": None}


@parameters
class ExpRBM(GenerativeTransformer):
    """Restricted Boltzmann machine whose units may have any monotonic activation.

    It learns features from unlabelled data, and can also impute missing values and draw
    samples. The data need no scaling, and may be a DataFrame of numbers, labels and
    dates with missing values.

    Most users need only the first thirteen parameters, up to ``random_state``. The
    paper's training recipe and other details follow, and the last three choose the
    hardware. The manual's page :doc:`/defaults` gives the rule behind each "auto".

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units, which is the number of features.
    n_random_components : "auto" or int, default="auto"
        This many of the ``n_components``, the last ones, are fixed random features.
        They are "sharp_softplus" units, whatever ``hidden_units`` is. They read the row
        and do not act on it, so energies, samples and reconstructions ignore them.
        "auto" fixes seven eighths of the units beyond 32, or beyond four for each
        column if that is more. It is 0 if ``X`` holds only bits and labels. 0 trains
        every unit.
    hidden_units : str, Unit or list of (unit, count), default="auto"
        The kind of trained unit. The names are "bernoulli", "tanh", "noisy_tanh",
        "arcsinh", "symsqu", "gaussian", "softplus", "sharp_softplus", "relu", "nrelu",
        "requ", "symqu", "exp", "sinh", "poisson" and "drelu", which
        :mod:`sklearn_exprbm.units` describes. "auto" is "relu" for a matrix of one
        kind, such as pixels, bits or counts, and "sharp_softplus" for measurements. A
        list mixes several kinds. Its counts must add up to ``n_components``, less any
        number that you give for ``n_random_components``.
    visible_units : str, Unit or list of (unit, columns), default="auto"
        The kind of unit that models each column. It can be "categorical", "ordinal",
        "multinomial", or any hidden unit except "drelu". A list selects columns by
        name, position, slice or mask, and the other columns stay "auto". "auto"
        makes labels "categorical", bits "bernoulli" and numbers "gaussian", except that
        dates and numbers with a long tail or a spike are "ordinal". In a matrix of one
        kind, probabilities and pixels in [0, 1] are "bernoulli", sparse counts are
        "poisson", and other numbers are "gaussian".
    missing_values : float or "absent", default=np.nan
        A number that marks a missing value, in addition to NaN. With "absent", the
        cells that a sparse matrix does not store are missing, and a stored zero is a
        value.
    algorithm : {"cd", "restarted_pcd", "pcd", "fpcd", "pt"}, default="cd"
        How the Markov chains of training run.

        - "cd" is contrastive divergence, whose chains start at the data in every
          update. It suits features.
        - "restarted_pcd" lets some chains run for several updates before they return
          to the data. It also suits imputation and sampling.
        - "pcd" is persistent contrastive divergence, and "fpcd" adds fast weights
          that keep its chains moving. Both aim at a high likelihood.
        - "pt" is parallel tempering. It needs a model that has a likelihood.
    learning_rate : "auto" or float, default="auto"
        The step size. "auto" derives it from the units, the sizes of the layers, the
        batch size and the spread of the data. After a linear start it is refused for
        "pcd", "fpcd" and "pt", whose chains can run away from there.
    batch_size : int or None, default=100
        The maximum number of rows in an update. Each epoch is cut into batches of
        nearly equal size. None uses all the rows in every update.
    n_iter : "auto" or int, default="auto"
        Number of epochs. "auto" gives a small data set more epochs than a large one.
        If the data is likely to be overfitted, "auto" finds the number by an internal
        validation fit, and then trains on all the rows.
    alpha : "auto" or float, default=0.0
        The strength of the penalty on the weights, which is L2 unless ``l1_ratio`` is
        set. "auto" penalises a small data set more than a large one.
    warm_start : bool, default=False
        Let ``fit`` continue from the fitted model. The learning rate's schedule starts
        again.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds training, and the sequence of samples that the fitted model draws.
    n_gibbs_steps : int, default=1
        Number of Gibbs steps in each update.
    solver : {"adam", "sgd"}, default="adam"
        The optimiser: Adam, or stochastic gradient ascent with momentum.
    learning_rate_schedule : {"decay", "constant"}, default="decay"
        "decay" lowers the learning rate to zero over the second half of ``fit``.
    momentum : float, default=0.9
        The momentum of "sgd", or the decay of Adam's first moment.
    center : bool, default=True
        Subtract each layer's mean in computing the gradient, which steadies training.
    init : {"auto", "uniform", "sparse", "linear", "identity"}, default="auto"
        How the weights start.

        - "uniform" draws small weights, within ``init_scale`` of zero.
        - "sparse" connects each hidden unit to a few columns, by normal weights.
        - "linear" makes up to 32 hidden units the factors of a linear model.
        - "identity" makes each hidden unit a copy of one column.
        - "auto" is "linear" over measurements, and for a small layer over Gaussian
          pixels, if the other parameters suit that start. It is otherwise "uniform",
          except that an upper layer of a ``DBN`` uses "identity" where it can.

        A warm start keeps the fitted weights.
    init_scale : "auto" or float, default="auto"
        The size of the initial weights. "auto" adapts it to the data and the layers.
    l1_ratio : float, default=0.0
        The share of ``alpha`` that is an L1 penalty, which sets some weights to zero.
        The L1 penalty is phased in at the start of training.
    gradient_clip : float or None, default=None
        Clip each element of the gradient to this absolute value.
    sparsity_target : float or None, default=None
        The mean activation that the hidden units should have. Training moves their
        biases towards it.
    sparsity_cost : float, default=5.0
        How strongly ``sparsity_target`` or ``min_firing_rate`` moves the biases.
    min_firing_rate : "auto" or float, default="auto"
        The share of the rows on which each rectified hidden unit, such as "relu",
        should at least be active. Training raises the bias of a unit that falls short.
        "auto" asks for a larger share on a small data set. A value of 0 turns this
        off, and so does "auto" if there is a ``sparsity_target``.
    visible_noise : "auto", "learn", "shared" or float, default="auto"
        The standard deviation of each Gaussian column's noise, as a share of the
        column's scale. "learn" learns one for each column, as factor analysis does.
        "shared" uses one value for all columns, as probabilistic PCA does, and takes it
        from the linear start. "auto" is "shared" if that start has fewer units than
        there are Gaussian columns, and otherwise "learn".
    sample_fractions : "auto" or bool, default="auto"
        How training reads a fraction, such as a grey pixel, under a binary visible
        unit. True draws a bit with that probability. False uses the fraction itself,
        as ``BernoulliRBM`` does, which can fail to learn if most values are far from
        0 and 1. "auto" draws bits for such data.
    missing_strategy : {"auto", "draw", "skip"}, default="auto"
        "draw" samples the missing values in training. "skip" trains on the observed
        cells alone, and needs ``algorithm="cd"``, the CPU, and no categorical, ordinal
        or multinomial units. "auto" skips if it can and the matrix is mostly missing.
    n_temperatures : int, default=10
        Number of temperatures at which each chain runs under ``algorithm="pt"``.
    n_iter_no_change : int or None, default=None
        Stop when the validation loss has not improved for this many epochs. An epoch
        of a small data set is only a few updates, so allow many.
    validation_fraction : float or None, default=0.1
        The share of the rows that early stopping holds out if ``fit`` has no ``X_val``.
        With None, ``n_iter_no_change`` watches training rows, and ``n_iter="auto"``
        runs no validation fit.
    tol : float, default=1e-4
        The smallest relative decrease of the loss that counts as an improvement.
    shuffle : bool, default=True
        Shuffle the rows in each epoch.
    n_threads : int or None, default=None
        Number of OpenMP threads, on which the result does not depend. None uses as
        many as OpenMP allows, or fewer if the model is small or the cores are busy.
    device : str, default="cpu"
        Where to compute: "cpu", "cuda", or a numbered card such as "cuda:1". A GPU
        needs PyTorch, and an option that it does not support raises an error. You can
        change the device of a fitted model.
    precision : {"auto", "float32", "int16", "bfloat16"}, default="auto"
        The number format of the matrix products in training. "auto" is "int16" where
        that is faster and accurate enough, and otherwise "float32". "bfloat16" needs
        a processor with AMX. "float32" also keeps the default sampler in 32 bits.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_visible)
        The weights. A categorical or ordinal column of ``X`` has several columns here,
        which ``visible_names_`` names. The weights of other columns are in the units of
        ``X``. If every column has one weight and lies within its training range, then
        multinomial counts apart, ``transform(X)`` is
        ``f_hidden(X @ components_.T + intercept_hidden_)``. Over the trained units
        alone, ``inverse_transform(H)`` is
        ``f_visible(visible_noise_**2 * (H @ components_) + intercept_visible_)``.
    intercept_hidden_ : ndarray of shape (n_components,)
        The biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_visible,)
        The biases of the visible units.
    visible_noise_ : ndarray of shape (n_visible,)
        The standard deviation of each Gaussian column's noise, in the units of ``X``.
        It is 1 for other columns.
    hidden_shapes_ : ndarray of shape (n_components, 4) or (n_components, 0)
        The shape that each "drelu" unit has learned, as the arguments of
        :class:`~sklearn_exprbm.units.DReLU`. It is empty without such units.
    visible_units_ : unit or list of (unit, list of int)
        The visible unit, or each unit with the positions of its columns in ``X``.
    visible_names_ : ndarray of shape (n_visible,)
        A name for each column of ``components_``. For example, ``"sex=female"`` is a
        level, and ``"age>40"`` is an input that rises from 0 to 1 as age passes 40.
    resolved_params_ : dict
        The value that the latest fit used for each parameter that was "auto". Setting
        these values on a clone with the same seed fits the same model.
    learning_rate_ : float
        The learning rate of the latest fit, before its decay.
    precision_ : {"float32", "int16", "bfloat16"}
        The number format that the latest ``fit`` or ``partial_fit`` used.
    n_iter_ : int
        Number of epochs so far. Each call of ``partial_fit`` counts as one.
    loss_curve_ : list of float
        The reconstruction error after each epoch. It is measured on the rows that
        early stopping holds out, or else on a fixed sample of the training rows.
    validation_curve_ : list of float
        The loss after each epoch on ``X_val`` or on the held-out rows. If many training
        values are missing, this is the error in predicting cells that were hidden from
        the model. An epoch without validation rows has NaN, and the list is empty if
        no epoch had any.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they were all strings.

    See Also
    --------
    TabularRBM : An RBM whose defaults suit imputing and sampling tables.
    DBN : A stack of RBMs.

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
    n_random_components: Literal["auto"] | int = "auto"
    hidden_units: Units = "auto"
    visible_units: Units = "auto"
    missing_values: Literal["absent"] | float = np.nan
    algorithm: str = "cd"
    learning_rate: Literal["auto"] | float = "auto"
    batch_size: int | None = 100
    n_iter: Literal["auto"] | int = "auto"
    alpha: Literal["auto"] | float = 0.0
    warm_start: bool = False
    verbose: int = 0
    random_state: RandomState = None
    # These are the paper's recipe and other details.
    n_gibbs_steps: int = 1
    solver: str = "adam"
    learning_rate_schedule: str = "decay"
    momentum: float = 0.9
    center: bool = True
    init: str = "auto"
    init_scale: Literal["auto"] | float = "auto"
    l1_ratio: float = 0.0
    gradient_clip: float | None = None
    sparsity_target: float | None = None
    sparsity_cost: float = 5.0
    min_firing_rate: Literal["auto"] | float = "auto"
    visible_noise: Literal["auto", "learn", "shared"] | float = "auto"
    sample_fractions: Literal["auto"] | bool = "auto"
    missing_strategy: str = "auto"
    n_temperatures: int = 10
    n_iter_no_change: int | None = None
    validation_fraction: float | None = 0.1
    tol: float = 1e-4
    shuffle: bool = True
    # These choose the hardware.
    n_threads: int | None = None
    device: str = "cpu"
    precision: str = "auto"

    _is_tabular: ClassVar[bool] = False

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

        Ctrl-C keeps the last complete update, and ``warm_start`` continues from there.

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
        """Train for one epoch on a chunk of rows, at a constant learning rate.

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
            Number of steps. Each samples the hidden layer, and then the visible one.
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
            return gibbs(stack.lowest, table, int(n_steps), seed, like=X)

    def free_energy(self, X: MatrixLike) -> Array:
        """Compute the free energy: minus the log-probability, up to a constant.

        The rows are not clipped. With Gaussian columns and unbounded hidden units, the
        free energy can fall without limit far from the data. To find outliers, use
        :meth:`score_samples` instead.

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
        X = stack.read(table)
        H = valid.check_hidden(H, stack.n_outputs)
        if X.shape[0] != H.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but H has {H.shape[0]}.")
        return stack.lowest.inference.energies(X, H)

    def _params(self) -> RBMParams:
        fixed = {"is_tabular": self._is_tabular, "keeps_tails": False}
        return RBMParams.checked(_NOT_TABULAR | fixed | vars(self))

    @with_callbacks
    def _fit(self, params: RBMParams, data: Source, trains: bool = True) -> Self:
        """Fit on validated rows, or unless it ``trains``, only initialise the model."""
        if data.is_chunk:
            params = params.for_one_pass()
        if not trains:
            params = replace(params, n_iter=0)
        is_warm = params.warm_start and self.__sklearn_is_fitted__()
        to_attributes = partial(self._attributes, data.header, is_warm)
        publisher = Publisher(self, data.arguments, to_attributes, is_silent=not trains)
        fit_rbm(params, data, self._fitted() if is_warm else None, publisher)
        return self

    def _attributes(self, header: Any, is_warm: bool, result: FitResult) -> Attributes:
        """Return the attributes that a fit sets. A warm start keeps the columns'."""
        state, weights, settings, history = result
        schema = state.schema
        first: Attributes = (
            {} if is_warm else valid.describe_columns(header) | {"_n_draws": 0}
        )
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
            "visible_units_": describe_units(state.encoder.layer, schema),
            "resolved_params_": resolved_params(self, vars(settings)),
            "learning_rate_": float(settings.learning_rate),
            "precision_": settings.precision,
            "n_iter_": len(curves["loss_curve_"]),
        }

    def _fitted(self) -> FittedRBM:
        """Return the model as it is now, whatever later happens to the estimator."""
        if not self.__sklearn_is_fitted__():  # The full check is slow beside one row.
            check_is_fitted(self)
        now = dict(vars(self))  # Another thread may be about to publish a new fit.
        state = now["_state"]
        return FittedRBM(
            state,
            Parameters(*(now[name] for name in Parameters._fields)).checked(state),
            rules.read_params(Hardware, now),
            self.verbose,
            self.missing_values,
            now["n_iter_"],
        )

    def _stack(self) -> Stack:
        return Stack([self._fitted()])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


RBM = rules.Rule("an ExpRBM", lambda value: isinstance(value, ExpRBM))
