"""The deep belief net."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._base import GenerativeTransformer
from ._engine import check_size
from ._estimator import with_template
from ._fitting import Call
from ._inference import Inference, pass_down
from ._layer_choice import as_visible_units, asked_units
from ._randomness import Purpose, derive_seed, to_seed
from ._rbm import ExpRBM
from ._sampling import Plan
from ._source import LocalSource, Source, open_source
from ._stacking import Greedy, check_ties, fine_tune
from ._typing import Array, Matrix, MatrixLike, RandomState
from .units._groups import Group


class DBN(GenerativeTransformer):
    """Deep belief net: a stack of RBMs, trained greedily from the bottom up.

    Each RBM learns the features of the one below, and has that one's hidden units as
    its visible units.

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
        weights that lead up from those that lead down, below the top RBM.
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

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: Any = None) -> Self:
        """Train each layer in turn, and then fine-tune them together.

        After Ctrl-C the estimator is as it was before the call.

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
        self : DBN
            The fitted estimator.
        """
        return self._fit(X, sample_weight, Call())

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
        return self._fit(X, sample_weight, Call(is_chunk=True))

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
        ``device`` and ``n_threads`` reach the fitted layers too.

        Parameters
        ----------
        **params : dict
            Such as ``layers``, ``rbm__n_iter``, ``layers__0`` or ``layers__0__alpha``.

        Returns
        -------
        self : DBN
            The estimator.
        """
        of_layers = {
            k: params.pop(k) for k in sorted(params) if k.startswith("layers__")
        }
        with self._unchanged_on_error():
            super().set_params(**with_template(params, "rbm", self.rbm, ExpRBM))
            for key, value in of_layers.items():
                self._set_layer_param(key, value)
            if self.__sklearn_is_fitted__():
                self._move_layers()
        return self

    def _move_layers(self) -> None:
        """Let the fitted layers follow ``device`` and ``n_threads``."""
        if not _LAYERS.accepts(self.layers) or not (valid.NONE | RBM).accepts(self.rbm):
            return  # the next fit says so
        asked = [self._as_rbm(layer, i) for i, layer in enumerate(self.layers)]
        for name in ("rbms_", "recognition_", "generative_"):
            moved = [copy(rbm) for rbm in getattr(self, name)]
            for rbm, like in zip(moved, asked, strict=False):
                rbm.device, rbm.n_threads = like.device, like.n_threads
            setattr(self, name, moved)

    def _set_layer_param(self, key: str, value: Any) -> None:
        index, _, name = key.removeprefix("layers__").partition("__")
        layers = self._checked_layers()
        if not index.isdecimal() or int(index) >= len(layers):
            raise ValueError(
                f"Invalid parameter {key!r}: the layers are numbered 0 to "
                f"{len(layers) - 1}, as in 'layers__0__hidden_units'."
            )
        i = int(index)
        layers[i] = (
            self._as_rbm(layers[i], i).set_params(**{name: value}) if name else value
        )
        self.layers = layers if isinstance(self.layers, list) else tuple(layers)

    def _checked_layers(self) -> list[int | ExpRBM]:
        valid.check("rbm", self.rbm, valid.NONE | RBM)
        valid.check("layers", self.layers, _LAYERS)
        return list(self.layers)

    def _as_rbm(self, layer: int | ExpRBM, index: int) -> ExpRBM:
        if isinstance(layer, ExpRBM):
            return clone(layer)
        rbm = ExpRBM() if self.rbm is None else clone(self.rbm)
        rbm.n_components = layer
        if index > 0:
            rbm.visible_units = "auto"
        return rbm

    def _make_layers(self) -> list[ExpRBM]:
        """Give the unfitted RBMs, all checked before the first one trains."""
        valid.check_parameters(self, _RULES)
        seed = to_seed(self.random_state)
        rbms = [
            self._as_rbm(layer, i) for i, layer in enumerate(self._checked_layers())
        ]
        self._chosen_layers(len(rbms))
        if self.n_fine_tune_iter and len(rbms) == 1:
            raise ValueError(
                "n_fine_tune_iter must be 0 for one layer, which is an RBM."
            )
        for i, rbm in enumerate(rbms):
            rbm._check_parameters()
            if self.n_fine_tune_iter:
                rbm._hardware().require_cpu("Up-down fine-tuning")
            if self.random_state is not None:
                rbm.random_state = derive_seed(seed, Purpose.LAYERS, i)
            rbm.verbose = self.verbose or rbm.verbose
            if i > 0:
                check_size(int(rbms[i - 1].n_components), int(rbm.n_components))
                if valid.AUTO.accepts(rbm.visible_units):
                    rbm.visible_units = as_visible_units(rbms[i - 1].hidden_units)
                if any(isinstance(u, Group) for u, _ in asked_units(rbm.visible_units)):
                    raise ValueError(
                        f"layers[{i}] cannot have categorical or multinomial visible "
                        "units, which suit the lowest layer alone."
                    )
        return rbms

    def _fit(self, X: MatrixLike, sample_weight: Any, call: Call) -> Self:
        rbms = self._make_layers()
        is_warm = call.is_chunk and self.__sklearn_is_fitted__()
        with self._unchanged_on_error():
            if is_warm:
                rbms = self._continue(rbms)
            source = open_source(self, X, sample_weight, reset=not is_warm)
            if is_warm and self.generative_:
                self.rbms_ = rbms
                self._fine_tune(source, n_epochs=None)
                return self
            if self.tied_init and not is_warm:
                probe = clone(rbms[0])._fit(source, None, call._replace(trains=False))
                check_ties(probe._encoder().layer, rbms)
            Greedy(bool(self.tied_init), self.upper_input, call).run(rbms, source)
            self.rbms_, self.recognition_, self.generative_ = rbms, [], []
            if not is_warm:
                self._seed, self._n_draws = rbms[-1]._seed, 0
            if self.n_fine_tune_iter and call.trains and not call.is_chunk:
                self._fine_tune(source, int(self.n_fine_tune_iter))
        return self

    def _continue(self, unfitted: list[ExpRBM]) -> list[ExpRBM]:
        """Give copies of the fitted layers, with the parameters as they are now."""
        layers = [
            [rbm._asked_hidden_layer() for rbm in rbms]
            for rbms in (unfitted, self.rbms_)
        ]
        if layers[0] != layers[1]:
            raise ValueError(
                "The layers' sizes or units have changed since the model was fitted, "
                "so training cannot go on from it. Restore them, or call fit."
            )
        return [
            copy(old).set_params(**new.get_params())
            for old, new in zip(self.rbms_, unfitted, strict=True)
        ]

    def _fine_tune(self, source: Source, n_epochs: int | None) -> None:
        assert isinstance(source, LocalSource)
        if len(rows := source.expand(self.rbms_[0]._schema()).rows):
            self.rbms_[0]._warn_of_misfits(rows)
            self.recognition_, self.generative_, top = fine_tune(
                self._stack(),
                self.rbms_,
                rows,
                self.fine_tune_rate_factor,
                n_epochs,
                self.verbose,
            )
            self.rbms_ = [*self.rbms_[:-1], top]

    def _draw(self, plan: Plan, seed: int) -> Array:
        samplers = [
            rbm._sampler(derive_seed(seed, Purpose.LAYERS, i))
            for i, rbm in enumerate(
                [*(self.generative_ or self.rbms_[:-1]), self.rbms_[-1]]
            )
        ]
        try:
            v = samplers[-1].from_scratch(plan)
        except ValueError as error:
            raise ValueError(
                f"In the top RBM, where the chains run: {error}"
            ) from error
        for above, below in pairwise(reversed(samplers)):
            v = below.from_hidden(above.decode(v, np.float32))
        return v

    def _features(self, rows: Matrix) -> Array:
        stack, chosen, features = self._stack(), self._chosen_layers(), []
        for i, layer in enumerate(stack[: chosen[-1] + 1]):
            rows = layer.transform(rows)
            if i in chosen:
                features.append(rows)
        return features[0] if len(features) == 1 else np.hstack(features)

    def _decode(self, H: Matrix) -> Array:
        stack = self._stack()[: self._chosen_layers()[-1] + 1]
        return pass_down(stack, H[:, -stack[-1].model.hidden.size :])

    def _chosen_layers(self, n_layers: int | None = None) -> list[int]:
        valid.check("output_layers", self.output_layers, _OUTPUTS)
        n_layers = n_layers or len(self.rbms_)
        if isinstance(self.output_layers, str):
            return list(range(n_layers))
        chosen = np.atleast_1d(self.output_layers)
        if not ((-n_layers <= chosen) & (chosen < n_layers)).all():
            raise ValueError(
                f"output_layers is {self.output_layers!r}, but the layers are numbered "
                f"0 to {n_layers - 1}."
            )
        return np.unique(chosen % n_layers).tolist()

    def _lowest(self) -> ExpRBM:
        check_is_fitted(self)
        return self.rbms_[0]

    def _stack(self) -> list[Inference]:
        check_is_fitted(self)
        untied = [
            replace(up._inference(), generative=down._inference().model)
            for up, down in zip(self.recognition_, self.generative_, strict=True)
        ]
        return untied + [rbm._inference() for rbm in self.rbms_[len(untied) :]]

    @property
    def _n_features_out(self) -> int:
        return sum(self.rbms_[i]._n_features_out for i in self._chosen_layers())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbms_")


RBM = valid.Rule("an ExpRBM", lambda value: isinstance(value, ExpRBM))
MODEL = valid.Rule("an ExpRBM or a DBN", lambda value: isinstance(value, ExpRBM | DBN))
FITTED_MODEL = valid.Rule(
    "an ExpRBM or a DBN (it may be a search's best_estimator_, a pipeline's step, an "
    "imputer's rbm_ or a supervised net's dbn_)",
    MODEL.accepts,
)
_LAYERS = valid.Rule(
    "a list or tuple of one or more layers, each an integer >= 1 or an ExpRBM",
    lambda layers: (
        isinstance(layers, list | tuple)
        and len(layers) > 0
        and all(map((valid.COUNT | RBM).accepts, layers))
    ),
)
_OUTPUTS = valid.one_of("all") | valid.Rule(
    "a layer's number or a list of them",
    lambda x: (
        isinstance(x, Integral)
        or (
            isinstance(x, list | tuple)
            and bool(x)
            and all(isinstance(i, Integral) for i in x)
        )
    ),
)
_RULES = {
    "tied_init": valid.BOOLEAN,
    "upper_input": valid.one_of("means", "samples"),
    "n_fine_tune_iter": valid.WHOLE,
    "fine_tune_rate_factor": valid.POSITIVE,
    "verbose": valid.WHOLE | valid.BOOLEAN,
}
