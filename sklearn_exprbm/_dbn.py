"""The deep belief net."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import (
    MetaEstimator,
    curve_attributes,
    parameters,
    resolved_params,
)
from ._base.generative import GenerativeTransformer
from ._deep.autoencoder import Autoencoder
from ._deep.greedy import FineTuningPlan, GreedyStacking
from ._deep.up_down import UpDown
from ._engine.cpu.memory import check_stack_size
from ._inference.fitted import Parameters
from ._inference.stack import Stack
from ._rbm import RBM, ExpRBM
from ._training import auto
from ._training.auto import Encoding, resolve_auto
from ._training.dataset import Dataset, Source
from ._training.layers import cannot_continue, requested_units
from ._training.loop import run_epochs
from ._training.params import Settings
from ._utils import rules
from ._utils.callbacks import Attributes, Publisher, assign, with_callbacks
from ._utils.randomness import Purpose, derive_seed, to_seed
from ._utils.typing import MatrixLike, RandomState
from ._utils.warnings import warn
from .units._groups import Group


@parameters
class DBN(GenerativeTransformer, MetaEstimator):
    """Deep belief net: a stack of RBMs, trained greedily from the bottom up.

    A stack that ends in a narrow layer, such as ``DBN([64, 2])``, compresses rows into
    short codes. Its top layer is linear, and it is fine-tuned as an autoencoder. See
    :doc:`/codes`.

    In any other stack, each RBM by default reads the features of the one below as
    Gaussian columns. The manual's page :doc:`/defaults` lists the cases in which it
    keeps the units of the layer below instead, such as binary ones.

    Parameters
    ----------
    layers : sequence of int or ExpRBM, default=(256, 256)
        The layers, from the lowest up. An integer is a number of hidden units, and that
        layer takes its other settings from ``rbm``. A grid search can set a parameter
        of one layer, as in ``layers__0__hidden_units``.
    rbm : ExpRBM or None, default=None
        The template for the layers that are given as integers. Its ``visible_units``
        apply only to the lowest layer. None is ``ExpRBM()``, whose parameters a grid
        search can still set, as in ``rbm__learning_rate``.
    tied_init : bool, default=False
        Start each upper layer as the transpose of the layer below. The upper hidden
        layer must then have the size and the units of the lower visible layer.
    upper_input : {"means", "samples"}, default="means"
        Whether an upper layer trains on the means of the layer below or on samples of
        it. Means give better features, and samples give a better likelihood.
    fine_tuning : {"auto", "autoencoder", "up_down"}, default="auto"
        How the whole stack is trained, without labels, after the greedy training. Both
        methods learn separate weights for going up and going down, and use the top
        RBM's ``batch_size`` and early stopping. They always shuffle the rows.

        - "autoencoder" back-propagates the reconstruction error.
        - "up_down" runs the up-down algorithm, which improves the samples and the
          likelihood.
        - "auto" is "autoencoder" if the top layer is narrower than both ``X`` and the
          layer below, or if the only layer is narrower than ``X`` and has under 32
          units. It is "up_down" otherwise, and also with ``tied_init``,
          ``upper_input="samples"`` or binary units in every layer. Up-down then runs
          only if ``n_fine_tune_iter`` is a positive number.
    n_fine_tune_iter : "auto" or int, default="auto"
        Number of epochs of fine-tuning. For an autoencoder, "auto" is enough for 2,000
        updates, within 30 to 500 epochs. With ``fine_tuning="up_down"`` it is as many
        as the top RBM has. Any other stack gets none.
    fine_tune_rate_factor : float, default=0.3
        Scales the learning rate of fine-tuning. Up-down multiplies each layer's own
        rate by it. An autoencoder has one rate for all its layers, which at the default
        factor is 0.01 for up to 64 units in a layer, and 0.001 for 1,000.
    output_layers : int, sequence of int or "all", default=-1
        The layers whose features ``transform`` returns, side by side from the lowest
        up. ``inverse_transform`` starts from the highest of them.
    verbose : int, default=0
        If positive, show a progress bar for each layer.
    random_state : int, RandomState, Generator or None, default=None
        Seeds every layer. With None each layer keeps its own ``random_state``.

    Attributes
    ----------
    rbms_ : list of ExpRBM
        The layers, the lowest first. Up-down fine-tuning changes the top one, and the
        others stay as the greedy training left them.
    recognition_, generative_ : list of ExpRBM
        The fine-tuned weights, with an entry for each layer of an autoencoder, or for
        each layer below the top after up-down. Without fine-tuning both are empty. The
        ``components_`` and ``intercept_hidden_`` of ``recognition_`` lead up. The
        ``components_`` and ``intercept_visible_`` of ``generative_`` lead down.
    loss_curve_, validation_curve_ : list of float
        The reconstruction error of the whole net after each epoch of fine-tuning. The
        curves of the greedy training belong to the layers in ``rbms_``.
    resolved_params_ : dict
        The value used for each parameter of the net or of a layer that was "auto".
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ExpRBM : One layer.
    DBNClassifier, DBNRegressor : This net, fine-tuned on targets.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import DBN
    >>> X, _ = load_digits(return_X_y=True)
    >>> dbn = DBN([64, 2], random_state=0).fit(X)
    >>> codes = dbn.transform(X)
    >>> codes.shape
    (1797, 2)
    >>> dbn.inverse_transform(codes).shape
    (1797, 64)
    >>> dbn.sample(5).shape
    (5, 64)
    """

    layers: Sequence[int | ExpRBM] = (256, 256)
    _: KW_ONLY
    rbm: ExpRBM | None = None
    tied_init: bool = False
    upper_input: str = "means"
    fine_tuning: str = "auto"
    n_fine_tune_iter: Literal["auto"] | int = "auto"
    fine_tune_rate_factor: float = 0.3
    output_layers: int | Sequence[int] | Literal["all"] = -1
    verbose: int = 0
    random_state: RandomState = None

    _inner = ("rbm", ExpRBM)

    def fit(
        self,
        X: MatrixLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: MatrixLike = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train each layer in turn, and then fine-tune them together.

        Ctrl-C keeps the last complete update, and ``partial_fit`` continues from there.
        A layer that training had not reached has its initial weights.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of zero weight are ignored.
        X_val : {array-like, sparse matrix, DataFrame} or None, default=None
            Rows to score after each epoch, for the ``validation_curve_`` of each layer
            and of fine-tuning. Early stopping watches them.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            The weight of each of those rows.

        Returns
        -------
        self : DBN
            The fitted estimator.
        """
        rbms = plan_layers(self)
        data = valid.check_dataset(
            self,
            rbms[0].missing_values,
            reset=True,
            X=X,
            y=y,
            sample_weight=sample_weight,
            X_val=X_val,
            sample_weight_val=sample_weight_val,
        )
        return self._fit(rbms, data)

    @with_callbacks
    def partial_fit(
        self, X: MatrixLike, y: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train for one epoch on a chunk of rows, at a constant learning rate.

        Each layer is trained in turn. If ``fit`` has fine-tuned the net, this runs an
        epoch of that fine-tuning instead. A short code needs it, so begin with ``fit``
        on a sample of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The chunk, of any size.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self : DBN
            The estimator.
        """
        rbms = plan_layers(self)
        is_warm = self.__sklearn_is_fitted__()
        data = valid.check_dataset(
            self,
            rbms[0].missing_values,
            reset=not is_warm,
            is_chunk=True,
            X=X,
            y=y,
            sample_weight=sample_weight,
        )
        if not data.weights.any():
            return self
        if not is_warm:
            return self._fit(rbms, data)
        rbms = _continued(self.rbms_, rbms)
        is_code = self._is_autoencoder  # The first call's choice stands.
        if _plan_fine_tuning(self, rbms, is_code).is_autoencoder != is_code:
            raise cannot_continue("fine_tuning")
        if not self.generative_:
            return self._fit(rbms, data, is_code)
        draft = assign(copy(self), {"rbms_": rbms})
        trainer = draft._fine_tuner(data, 1)
        publisher = Publisher(self, data.arguments, draft._fine_tuned_attributes)
        with publisher.publishing(lambda: trainer, 1) as task:
            run_epochs(trainer, task)
            trainer.finish()
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Include those of the template, and of layers that are estimators.

        Returns
        -------
        params : dict
            The value of each name.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.layers, list | tuple):
            for i, layer in enumerate(self.layers):
                if isinstance(layer, ExpRBM):
                    nested = layer.get_params().items()
                    params |= {f"layers__{i}__{name}": value for name, value in nested}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones too.

        Setting a parameter of a layer that was given as an integer turns that layer
        into a copy of the template. Later changes to the template do not affect it.
        Changes of ``device``, ``n_threads`` and ``precision`` also apply to the fitted
        layers.

        Parameters
        ----------
        **params : dict
            Such as ``layers``, ``rbm__n_iter``, ``layers__0`` or ``layers__0__alpha``.

        Returns
        -------
        self : DBN
            The estimator.
        """
        own = {k: x for k, x in params.items() if not k.startswith("layers__")}
        draft = MetaEstimator.set_params(copy(self), **own)
        for key in sorted(params.keys() - own.keys()):
            draft.layers = _with_layer_param(draft, key, params[key])
        if self.__sklearn_is_fitted__():
            assign(draft, _moved_layers(draft))
        return assign(self, dict(vars(draft)))

    @with_callbacks
    def _fit(
        self,
        rbms: list[ExpRBM],
        data: Source,
        is_code: bool | None = None,
        trains: bool = True,
    ) -> Self:
        """Train the layers greedily, and then run any epochs of fine-tuning.

        Unless the caller knows whether the top layer ``is_code``, the sizes decide.
        """
        if is_code is None:
            is_code = _ends_in_code(self, rbms, data.header.shape[1])
        plan = _plan_fine_tuning(self, rbms, is_code)
        samples = self.upper_input == "samples"
        stacking = GreedyStacking(rbms, data, trains, self.tied_init, samples, plan)
        # Fine-tuning needs all the rows, in this process.
        fine_tunes = (
            plan.n_iter != 0 and isinstance(data, Dataset) and not data.is_chunk
        )
        is_first_call = not rbms[0].__sklearn_is_fitted__()
        expects_epochs = plan.is_autoencoder and plan.n_iter == "auto"
        if expects_epochs and is_first_call and not fine_tunes:
            warn(
                "Only DBN.fit fine-tunes a short code, and without that the code may "
                "be worse than PCA's. Call fit, on a sample of the rows if need be, or "
                "accept this with n_fine_tune_iter=0."
            )
        # Once the greedy stage has ended, `draft` has its attributes, and is
        # fine-tuned.
        greedy: Attributes = {}
        draft = self
        trainer = None

        def attributes() -> Attributes | None:
            """Return the work so far, in whichever stage the fit is."""
            if trainer is None:
                latest = stacking.attributes()
            else:
                latest = greedy | draft._fine_tuned_attributes(trainer)
            if latest:
                n_iter = trainer.schedule.n_epochs if trainer else 0
                used = {"fine_tuning": plan.method, "n_fine_tune_iter": n_iter}
                own = resolved_params(self, used)
                latest["resolved_params_"] = own | latest["resolved_params_"]
            return latest

        publisher = Publisher[Attributes](self, data.arguments, dict)
        with publisher.publishing(attributes, len(rbms) + fine_tunes) as task:
            if stacking.train(task) and fine_tunes:
                greedy = stacking.attributes() or {}
                draft = assign(copy(self), greedy)
                trainer = draft._fine_tuner(data, plan.n_iter)
                name = plan.method.replace("_", "-")
                subtask = task.begin(name, trainer.schedule.n_epochs)
                run_epochs(trainer, subtask)
                trainer.finish()
                subtask.end()
        return self

    def _fine_tuner(
        self, data: Dataset, n_iter: Literal["auto"] | int
    ) -> UpDown | Autoencoder:
        """Prepare to fine-tune the fitted layers, with the top RBM's batches."""
        stack = self._stack()
        n_rows = len(data.rows)
        *below, top_rbm = self.rbms_

        def scaled(settings: Settings) -> Settings:
            rate = self.fine_tune_rate_factor * settings.learning_rate
            return replace(settings, learning_rate=rate)

        top = _fine_tuning_settings(top_rbm, n_rows)
        if stack.is_autoencoder:
            top = auto.autoencoder_settings(top, stack.rbms, n_rows, data.is_chunk)
        if n_iter != "auto":
            top = replace(top, n_iter=int(n_iter))
        top = scaled(top.for_one_pass() if data.is_chunk else top)
        if stack.is_autoencoder:
            return Autoencoder(stack.unrolled(), top, data, len(self.loss_curve_))
        lower = [scaled(_fine_tuning_settings(rbm, n_rows)) for rbm in below]
        return UpDown(stack, [*lower, top], data)

    def _fine_tuned_attributes(self, trainer: UpDown | Autoencoder) -> Attributes:
        up, down, top_attributes = trainer.result()
        *below, top = self.rbms_

        def with_weights(rbm: ExpRBM, weights: Parameters) -> ExpRBM:
            return assign(copy(rbm), weights._asdict())

        return curve_attributes(trainer.history, self) | {
            "rbms_": [*below, assign(copy(top), top_attributes)],
            "recognition_": list(map(with_weights, self.rbms_, up)),
            "generative_": list(map(with_weights, self.rbms_, down)),
        }

    def _stack(self) -> Stack:
        if not self.__sklearn_is_fitted__():  # The full check is slow beside one row.
            check_is_fitted(self)
        rbms, recognition, generative = (
            [rbm._fitted() for rbm in layers]
            for layers in (self.rbms_, self.recognition_, self.generative_)
        )
        outputs = choose_outputs(self.output_layers, len(rbms))
        stack = Stack(rbms, outputs, recognition, generative, self._is_autoencoder)
        return stack.unrolled() if self._is_autoencoder and recognition else stack

    @property
    def _is_seeded(self) -> bool:
        return self.rbms_[-1].random_state is not None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbms_")


def plan_layers(dbn: DBN) -> list[ExpRBM]:
    """Return the unfitted RBMs, all checked before the first one trains."""
    rules.check_parameters(dbn, _RULES)
    rules.check("layers", dbn.layers, _LAYERS)
    # Cloning the layers of an absurd stack would take long, so its size comes first.
    sizes = [getattr(layer, "n_components", layer) for layer in dbn.layers]
    if all(map(rules.COUNT.accepts, sizes)):  # Otherwise a layer names the fault.
        check_stack_size(list(map(int, sizes)))
    seed = to_seed(dbn.random_state)
    rbms = _as_rbms(dbn)
    choose_outputs(dbn.output_layers, len(rbms))
    for i, rbm in enumerate(rbms):
        rbm._params()  # This refuses bad parameters.
        if dbn.random_state is not None:
            rbm.random_state = derive_seed(seed, Purpose.LAYERS, i)
        rbm.verbose = dbn.verbose or rbm.verbose
        requested = requested_units(rbm.visible_units)
        if i and any(isinstance(unit, Group) for unit, _ in requested):
            raise ValueError(
                f"layers[{i}] cannot have categorical, ordinal or multinomial "
                "visible units, which suit the lowest layer alone."
            )
    return rbms


def _ends_in_code(dbn: DBN, rbms: list[ExpRBM], n_columns: int) -> bool:
    """Tell whether the parameters ask for a short code, if X has this many columns."""
    is_generative = dbn.tied_init or dbn.upper_input == "samples"
    layers = [rbm._params() for rbm in rbms]
    return auto.is_short_code(layers, n_columns) and not is_generative


def _plan_fine_tuning(dbn: DBN, rbms: list[ExpRBM], is_code: bool) -> FineTuningPlan:
    """Resolve the method of fine-tuning, and refuse layers that it cannot take.

    Up-down runs only if the user has named it, or has given it epochs.
    """
    method = dbn.fine_tuning
    n_iter = dbn.n_fine_tune_iter
    if method == "auto":
        method = "autoencoder" if is_code else "up_down"
        if n_iter == "auto" and not is_code:
            n_iter = 0
    plan = FineTuningPlan(method, n_iter)
    if plan.is_autoencoder or plan.n_iter == 0:
        return plan
    if len(rbms) == 1:
        raise ValueError(
            "n_fine_tune_iter must be 0 if there is only one layer, unless that layer "
            "is fine-tuned as a code. To ask for that, pass fine_tuning='autoencoder'."
        )
    for rbm in rbms:
        rbm._params().hardware.require_cpu("Up-down fine-tuning")
    return plan


def _fine_tuning_settings(rbm: ExpRBM, n_rows: int) -> Settings:
    """Return the settings of a layer's own fit, with a learning rate that decays."""
    fitted = rbm._fitted()
    encoding = Encoding(fitted.state.schema, fitted.state.encoder, fitted)
    settings = resolve_auto(rbm._params(), encoding, n_rows)
    rate = rbm.learning_rate_ if rbm.learning_rate == "auto" else rbm.learning_rate
    return replace(settings, learning_rate=rate, learning_rate_schedule="decay")


def choose_outputs(output_layers: Any, n_layers: int) -> list[int]:
    rules.check("output_layers", output_layers, _OUTPUTS)
    if isinstance(output_layers, str):
        return list(range(n_layers))
    chosen = [output_layers] if _INDEX.accepts(output_layers) else output_layers
    if not all(-n_layers <= i < n_layers for i in chosen):
        raise ValueError(
            f"output_layers is {output_layers!r}, but the layers are numbered 0 to "
            f"{n_layers - 1}."
        )
    return sorted({int(i) % n_layers for i in chosen})


def _as_rbms(dbn: DBN) -> list[ExpRBM]:
    """Return a clone for each layer, of its own estimator or of the template."""
    rules.check("rbm", dbn.rbm, rules.NONE | RBM)
    rules.check("layers", dbn.layers, _LAYERS)
    template = ExpRBM() if dbn.rbm is None else dbn.rbm
    rbms = []
    for i, layer in enumerate(dbn.layers):
        if isinstance(layer, ExpRBM):
            rbm = clone(layer)
        else:
            rbm = clone(template)
            rbm.n_components = layer
            rbm.visible_units = "auto" if i else rbm.visible_units
        if i:  # The features below have no missing values.
            rbm.missing_values = np.nan
        rbms.append(rbm)
    return rbms


def _continued(fitted: list[ExpRBM], planned: list[ExpRBM]) -> list[ExpRBM]:
    """Return copies of the fitted layers, with the parameters as they are now."""
    pairs = list(zip(fitted, planned, strict=False))
    are_alike = (new._params().allows_hidden(old._state) for old, new in pairs)
    if len(fitted) != len(planned) or not all(are_alike):
        raise ValueError(
            "The layers' sizes or units have changed since the model was fitted, so "
            "training cannot go on from it. Restore them, or call fit."
        )
    for old, new in pairs[1:]:
        if rules.AUTO.accepts(new.visible_units):
            new.visible_units = old.visible_units  # The first call's choice stands.
    return [copy(old).set_params(**new.get_params()) for old, new in pairs]


def _with_layer_param(dbn: DBN, key: str, value: Any) -> Sequence[int | ExpRBM]:
    index, _, name = key.removeprefix("layers__").partition("__")
    rbms = _as_rbms(dbn)
    layers = list(dbn.layers)
    if not index.isdecimal() or int(index) >= len(layers):
        raise ValueError(
            f"Invalid parameter {key!r}: the layers are numbered 0 to "
            f"{len(layers) - 1}, as in 'layers__0__hidden_units'."
        )
    i = int(index)
    layers[i] = rbms[i].set_params(**{name: value}) if name else value
    return layers if isinstance(dbn.layers, list) else tuple(layers)


def _moved_layers(dbn: DBN) -> dict[str, list[ExpRBM]]:
    """Return copies of the fitted layers that compute as the parameters now say."""
    if not (_LAYERS.accepts(dbn.layers) and (rules.NONE | RBM).accepts(dbn.rbm)):
        return {}  # The next fit names the fault.
    requested = _as_rbms(dbn)
    names = ("rbms_", "recognition_", "generative_")
    moved = {name: list(map(copy, getattr(dbn, name))) for name in names}
    for rbms in moved.values():
        for rbm, like in zip(rbms, requested, strict=False):
            rbm.device = like.device
            rbm.n_threads = like.n_threads
            rbm.precision = like.precision
    return moved


_INDEX = rules.Rule("a layer's number", lambda x: isinstance(x, Integral))
_OUTPUTS = rules.one_of("all") | _INDEX | rules.list_of(_INDEX, "a list of them")
MODEL = rules.Rule("an ExpRBM or a DBN", lambda value: isinstance(value, ExpRBM | DBN))
FITTED_MODEL = rules.Rule(
    "an ExpRBM or a DBN (it may be a search's best_estimator_, a pipeline's step, the "
    "rbm_ of an imputer or a PatchRBM, or a supervised net's dbn_)",
    MODEL.accepts,
)
_LAYERS = rules.list_of(
    rules.COUNT | RBM,
    "a list or tuple of one or more layers, each an integer >= 1 or an ExpRBM",
)
_RULES = {
    "tied_init": rules.BOOLEAN,
    "upper_input": rules.one_of("means", "samples"),
    "fine_tuning": rules.one_of("auto", "autoencoder", "up_down"),
    "n_fine_tune_iter": rules.AUTO | rules.COUNT_OR_ZERO,
    "fine_tune_rate_factor": rules.POSITIVE,
    "verbose": rules.VERBOSE,
}
