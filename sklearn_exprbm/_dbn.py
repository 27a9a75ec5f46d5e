"""The deep belief net."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from ._base import validation as valid
from ._base.estimator import assign, set_nested_params
from ._base.fitting import RBMFit, check_rbm
from ._base.generative import GenerativeTransformer
from ._base.layers import asked_units
from ._base.stack import choose_outputs
from ._base.stacking import DBNFit, partial_fit_of
from ._engine.cpu.memory import check_stack_size
from ._rbm import ExpRBM
from ._utils.randomness import Purpose, derive_seed, to_seed
from ._utils.typing import MatrixLike, RandomState
from .units._groups import Group


class DBN(GenerativeTransformer):
    """Deep belief net: a stack of RBMs, trained greedily from the bottom up.

    Each RBM learns the features of the one below, as Gaussian columns. It has the same
    units instead if they are binary, if the net only narrows, or if ``tied_init``,
    ``upper_input`` or ``n_fine_tune_iter`` asks for a generative stack.

    Parameters
    ----------
    layers : sequence of int or ExpRBM, default=(256, 256)
        The layers, the lowest first. A size takes its other settings from ``rbm``.
        A grid can reach either kind, as in ``layers__0__hidden_units``.
    rbm : ExpRBM or None, default=None
        The template for layers that are given as sizes; None is ``ExpRBM()``. Its
        ``visible_units`` apply to the lowest layer alone. A grid can reach it even
        when it is None, as in ``rbm__learning_rate``.
    tied_init : bool, default=False
        Start each upper layer as the one below, transposed. Its hidden layer must have
        the size and the units of that one's visible layer.
    upper_input : {"means", "samples"}, default="means"
        What the upper layers train on. Means suit features, and samples a likelihood.
    n_fine_tune_iter : int, default=0
        Epochs of the up-down algorithm, after the greedy training. It unties the
        weights that lead up from those that lead down, below the top RBM. That
        RBM's ``batch_size`` and early stopping apply.
    fine_tune_rate_factor : float, default=0.3
        Multiplies each layer's own learning rate in those epochs.
    output_layers : int, sequence of int or "all", default=-1
        The layers whose features ``transform`` gives, side by side with the lowest
        first. ``inverse_transform`` comes down from the highest of them.
    verbose : int, default=0
        If positive, show a progress bar for each layer.
    random_state : int, RandomState, Generator or None, default=None
        Seeds every layer. With None each layer keeps its own ``random_state``.

    Attributes
    ----------
    rbms_ : list of ExpRBM
        The fitted layers, the lowest first. Fine-tuning changes only the top one.
    recognition_, generative_ : list of ExpRBM
        Empty, or after fine-tuning an entry for each layer below the top. The first's
        ``components_`` and ``intercept_hidden_`` lead up, and the second's
        ``components_`` and ``intercept_visible_`` lead down.
    loss_curve_, validation_curve_ : list of float
        As in ``ExpRBM``, for the epochs of fine-tuning and through the whole net. The
        greedy epochs are in the curves of ``rbms_``.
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
    >>> from sklearn_exprbm import DBN, ExpRBM
    >>> X, _ = load_digits(return_X_y=True)
    >>> dbn = DBN([64, ExpRBM(16, hidden_units="bernoulli")], random_state=0).fit(X)
    >>> dbn.transform(X).shape
    (1797, 16)
    >>> dbn.sample(5).shape
    (5, 64)
    """

    rbms_: list[ExpRBM]
    recognition_: list[ExpRBM]
    generative_: list[ExpRBM]

    def __init__(
        self,
        layers: Sequence[int | ExpRBM] = (256, 256),
        *,
        rbm: ExpRBM | None = None,
        tied_init: bool = False,
        upper_input: str = "means",
        n_fine_tune_iter: int = 0,
        fine_tune_rate_factor: float = 0.3,
        output_layers: int | Sequence[int] | Literal["all"] = -1,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.layers = layers
        self.rbm = rbm
        self.tied_init = tied_init
        self.upper_input = upper_input
        self.n_fine_tune_iter = n_fine_tune_iter
        self.fine_tune_rate_factor = fine_tune_rate_factor
        self.output_layers = output_layers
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
        """Train each layer in turn, and then fine-tune them together.

        After Ctrl-C it keeps its last whole update, and can go on by ``partial_fit``.
        A layer that it had not reached has its first weights.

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
        rbms, data = plan_layers(self), (X, sample_weight, X_val, sample_weight_val)
        source = valid.open_source(
            self, *data, reset=True, missing_values=rbms[0].missing_values
        )
        DBNFit(self, rbms, source, RBMFit).run(X, y, sample_weight)
        return self

    def partial_fit(
        self, X: MatrixLike, y: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over a chunk of rows, at a constant rate.

        The pass is greedy, through every layer in turn. In a net that ``fit`` has
        fine-tuned, it is one of the up-down algorithm instead.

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
        rbms, is_warm = plan_layers(self), self.__sklearn_is_fitted__()
        source = valid.open_source(
            self,
            X,
            sample_weight,
            reset=not is_warm,
            missing_values=rbms[0].missing_values,
        )
        if not (is_warm and source.is_weightless):
            partial_fit_of(self, rbms, source).run(X, y, sample_weight)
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

        A layer that is a size becomes a copy of the template when one of its own
        parameters is set, and later calls that change the template do not reach it.
        ``device``, ``n_threads`` and ``precision`` reach the fitted layers too.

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
        draft = set_nested_params(self, own, "rbm", ExpRBM)
        for key in sorted(params.keys() - own.keys()):
            draft.layers = _with_layer_param(draft, key, params[key])
        if self.__sklearn_is_fitted__():
            assign(draft, _moved_layers(draft))
        return assign(self, vars(draft))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbms_")


def plan_layers(dbn: DBN) -> list[ExpRBM]:
    """Give the unfitted RBMs, all checked before the first one trains."""
    valid.check_parameters(dbn, _RULES)
    valid.check("layers", dbn.layers, _LAYERS)
    sizes = [getattr(layer, "n_components", layer) for layer in dbn.layers]
    if all(map(valid.COUNT.accepts, sizes)):  # or else `check_rbm` says what is wrong
        check_stack_size(list(map(int, sizes)))
    seed, rbms = to_seed(dbn.random_state), _as_rbms(dbn)
    choose_outputs(dbn.output_layers, len(rbms))
    if dbn.n_fine_tune_iter and len(rbms) == 1:
        raise ValueError("n_fine_tune_iter must be 0 for one layer, which is an RBM.")
    for i, rbm in enumerate(rbms):
        check_rbm(rbm)
        if dbn.n_fine_tune_iter:
            valid.hardware_of(rbm).require_cpu("Up-down fine-tuning")
        if dbn.random_state is not None:
            rbm.random_state = derive_seed(seed, Purpose.LAYERS, i)
        rbm.verbose = dbn.verbose or rbm.verbose
        if i and any(isinstance(u, Group) for u, _ in asked_units(rbm.visible_units)):
            raise ValueError(
                f"layers[{i}] cannot have categorical, ordinal or multinomial "
                "visible units, which suit the lowest layer alone."
            )
    return rbms


def _as_rbms(dbn: DBN) -> list[ExpRBM]:
    valid.check("rbm", dbn.rbm, valid.NONE | RBM)
    valid.check("layers", dbn.layers, _LAYERS)
    template, rbms = ExpRBM() if dbn.rbm is None else dbn.rbm, []
    for i, layer in enumerate(dbn.layers):
        rbms.append(rbm := clone(layer if isinstance(layer, ExpRBM) else template))
        if not isinstance(layer, ExpRBM):
            rbm.n_components = layer
            rbm.visible_units = "auto" if i else rbm.visible_units
        if i:  # the features below have no missing values
            rbm.missing_values = np.nan
    return rbms


def _with_layer_param(dbn: DBN, key: str, value: Any) -> Sequence[int | ExpRBM]:
    index, _, name = key.removeprefix("layers__").partition("__")
    rbms, layers = _as_rbms(dbn), list(dbn.layers)
    if not index.isdecimal() or (i := int(index)) >= len(layers):
        raise ValueError(
            f"Invalid parameter {key!r}: the layers are numbered 0 to "
            f"{len(layers) - 1}, as in 'layers__0__hidden_units'."
        )
    layers[i] = rbms[i].set_params(**{name: value}) if name else value
    return layers if isinstance(dbn.layers, list) else tuple(layers)


def _moved_layers(dbn: DBN) -> dict[str, list[ExpRBM]]:
    """Give copies of the fitted layers that compute as is now asked."""
    if not (_LAYERS.accepts(dbn.layers) and (valid.NONE | RBM).accepts(dbn.rbm)):
        return {}  # the next fit says so
    names, asked = ("rbms_", "recognition_", "generative_"), _as_rbms(dbn)
    moved = {name: list(map(copy, getattr(dbn, name))) for name in names}
    for rbms in moved.values():
        for rbm, like in zip(rbms, asked, strict=False):
            rbm.device, rbm.n_threads = like.device, like.n_threads
            rbm.precision = like.precision
    return moved


RBM = valid.Rule("an ExpRBM", lambda value: isinstance(value, ExpRBM))
MODEL = valid.Rule("an ExpRBM or a DBN", lambda value: isinstance(value, ExpRBM | DBN))
FITTED_MODEL = valid.Rule(
    "an ExpRBM or a DBN (it may be a search's best_estimator_, a pipeline's step, the "
    "rbm_ of an imputer or a PatchRBM, or a supervised net's dbn_)",
    MODEL.accepts,
)
_LAYERS = valid.list_of(
    valid.COUNT | RBM,
    "a list or tuple of one or more layers, each an integer >= 1 or an ExpRBM",
)
_RULES = {
    "tied_init": valid.BOOLEAN,
    "upper_input": valid.one_of("means", "samples"),
    "n_fine_tune_iter": valid.WHOLE,
    "fine_tune_rate_factor": valid.POSITIVE,
    "verbose": valid.WHOLE | valid.BOOLEAN,
}
