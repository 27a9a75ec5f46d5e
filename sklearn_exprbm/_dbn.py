"""The deep belief net."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._base import GenerativeTransformer
from ._engine import check_size
from ._inference import Inference
from ._layer_choice import as_visible_units
from ._randomness import Purpose, derive_seed, to_seed
from ._rbm import ExpRBM
from ._sampling import Plan, Sampler
from ._typing import Array, MatrixLike, RandomState


class DBN(GenerativeTransformer):
    """Deep belief net: a stack of RBMs, trained greedily from the bottom up.

    Each RBM learns the hidden means of the one below, and has that one's hidden units
    as its visible units.

    Parameters
    ----------
    layers : sequence of int or ExpRBM, default=(256, 256)
        The layers, the lowest first. A size takes its other settings from ``rbm``.
        A grid can reach either kind, as in ``layers__0__hidden_units``.
    rbm : ExpRBM or None, default=None
        The template for layers that are given as sizes; None is ``ExpRBM()``. Its
        ``visible_units`` apply to the lowest layer alone. A grid can reach it even
        when it is None, as in ``rbm__learning_rate``.
    verbose : int, default=0
        If positive, show a progress bar for each layer.
    random_state : int, RandomState, Generator or None, default=None
        Seeds every layer. With None each layer keeps its own ``random_state``.

    Attributes
    ----------
    rbms_ : list of ExpRBM
        The fitted layers, the lowest first.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all strings.

    See Also
    --------
    ExpRBM : One layer.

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

    def __init__(
        self,
        layers: Sequence[int | ExpRBM] = (256, 256),
        *,
        rbm: ExpRBM | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.layers = layers
        self.rbm = rbm
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: Any = None) -> Self:
        """Train each layer in turn.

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
        rbms = self._make_layers()
        seed = to_seed(self.random_state)
        with self._unchanged_on_error():
            for i, rbm in enumerate(rbms):
                if self.random_state is not None:
                    rbm.random_state = derive_seed(seed, Purpose.LAYERS, i)
                if i > 0:
                    below = rbms[i - 1]
                    X = below._inference().transform(below._read(X))
                try:
                    rbm.fit(X, sample_weight=sample_weight)
                except ValueError as error:
                    if i == 0:
                        raise
                    raise ValueError(
                        f"In layers[{i}], whose columns are the hidden units of the "
                        f"layer below: {error}"
                    ) from error
            self.rbms_ = rbms
            self._take_columns_from(rbms[0])
            self._seed, self._n_draws = rbms[-1]._seed, 0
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
            super().set_params(**with_template(params, self.rbm))
            for key, value in of_layers.items():
                self._set_layer_param(key, value)
        return self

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
        valid.check("verbose", self.verbose, valid.WHOLE | valid.BOOLEAN)
        rbms = [
            self._as_rbm(layer, i) for i, layer in enumerate(self._checked_layers())
        ]
        for i, rbm in enumerate(rbms):
            rbm._check_parameters()
            rbm.verbose = self.verbose or rbm.verbose
            if i > 0:
                check_size(int(rbms[i - 1].n_components), int(rbm.n_components))
                if valid.AUTO.accepts(rbm.visible_units):
                    rbm.visible_units = as_visible_units(rbms[i - 1].hidden_units)
        return rbms

    def _draw(self, plan: Plan, sampler: Sampler, seed: int) -> Array:
        samplers = [sampler] + [
            rbm._sampler(derive_seed(seed, Purpose.LAYERS, i))
            for i, rbm in enumerate(self.rbms_[1:], start=1)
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

    def _lowest(self) -> ExpRBM:
        check_is_fitted(self)
        return self.rbms_[0]

    def _stack(self) -> list[Inference]:
        check_is_fitted(self)
        return [rbm._inference() for rbm in self.rbms_]

    @property
    def _n_features_out(self) -> int:
        return self.rbms_[-1]._n_features_out

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbms_")


def with_template(params: dict[str, Any], rbm: ExpRBM | None) -> dict[str, Any]:
    """Add a copy of ``rbm``, or a default, for names like ``rbm__n_iter``."""
    if not any(name.startswith("rbm__") for name in params):
        return params
    template = params.get("rbm", rbm)
    return params | {"rbm": ExpRBM() if template is None else clone(template)}


RBM = valid.Rule("an ExpRBM", lambda value: isinstance(value, ExpRBM))
_LAYERS = valid.Rule(
    "a list or tuple of one or more layers, each an integer >= 1 or an ExpRBM",
    lambda layers: (
        isinstance(layers, list | tuple)
        and len(layers) > 0
        and all(map((valid.COUNT | RBM).accepts, layers))
    ),
)
