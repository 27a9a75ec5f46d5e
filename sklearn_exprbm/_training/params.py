"""The parameters of an RBM: as the user gave them, and with "auto" resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from .._encoding.incomplete import Marker
from .._engine.devices import check_hardware
from .._engine.interface import Hardware
from .._inference.fitted import State
from .._model.layer import Layer
from .._utils import rules
from .._utils.rules import AUTO, BOOLEAN, COUNT, NONE, NOT_NEGATIVE, POSITIVE, one_of
from .._utils.typing import RandomState
from ..units._names import Units
from . import layers
from .algorithms import ALGORITHMS, Algorithm

Auto = Literal["auto"]
_CHECKED_ON_USE = rules.Rule("anything", lambda value: True)
_NOISE = one_of("auto", "learn", "shared")
_TEXTS = rules.Rule(
    "a list of rules such as 'start <= end'",
    lambda x: isinstance(x, list | tuple) and all(isinstance(rule, str) for rule in x),
)


@dataclass(frozen=True)
class RBMParams:
    """The parameters of ``ExpRBM``, each with the values that it may take."""

    n_components: Annotated[int, COUNT]
    n_random_components: Annotated[Auto | int, AUTO | rules.COUNT_OR_ZERO]
    hidden_units: Annotated[Units, _CHECKED_ON_USE]
    visible_units: Annotated[Units, _CHECKED_ON_USE]
    visible_noise: Annotated[str | float, _NOISE | rules.MODERATE]
    sample_fractions: Annotated[Auto | bool, AUTO | BOOLEAN]
    missing_values: Annotated[Marker, rules.MARKER]
    missing_strategy: Annotated[str, one_of("auto", "draw", "skip")]
    algorithm: Annotated[str, one_of(*ALGORITHMS)]
    n_gibbs_steps: Annotated[int, rules.SMALL_COUNT]
    n_temperatures: Annotated[int, rules.TEMPERATURES]
    solver: Annotated[str, one_of("adam", "sgd")]
    learning_rate: Annotated[Auto | float, AUTO | POSITIVE]
    learning_rate_schedule: Annotated[str, one_of("decay", "constant")]
    momentum: Annotated[float, rules.BELOW_ONE]
    batch_size: Annotated[int | None, NONE | COUNT]
    n_iter: Annotated[Auto | int, AUTO | COUNT]
    n_iter_no_change: Annotated[int | None, NONE | COUNT]
    validation_fraction: Annotated[float | None, NONE | rules.FRACTION]
    tol: Annotated[float, NOT_NEGATIVE]
    center: Annotated[bool, BOOLEAN]
    alpha: Annotated[Auto | float, AUTO | NOT_NEGATIVE]
    l1_ratio: Annotated[float, rules.PROPORTION]
    gradient_clip: Annotated[float | None, NONE | POSITIVE]
    sparsity_target: Annotated[float | None, NONE | rules.FINITE]
    sparsity_cost: Annotated[float, NOT_NEGATIVE]
    min_firing_rate: Annotated[Auto | float, AUTO | rules.BELOW_ONE]
    init: Annotated[str, one_of("auto", "uniform", "sparse", "linear", "identity")]
    init_scale: Annotated[Auto | float, AUTO | POSITIVE]
    shuffle: Annotated[bool, BOOLEAN]
    warm_start: Annotated[bool, BOOLEAN]
    n_threads: Annotated[int | None, NONE | rules.THREADS]
    device: Annotated[str, rules.DEVICE]
    precision: Annotated[str, rules.PRECISION]
    verbose: Annotated[int, rules.VERBOSE]
    random_state: Annotated[RandomState, _CHECKED_ON_USE]
    # These are set by ``TabularRBM`` alone.
    min_frequency: Annotated[int, COUNT]
    constraints: Annotated[Auto | Sequence[str] | None, AUTO | NONE | _TEXTS]
    add_indicator: Annotated[bool, BOOLEAN]
    is_tabular: Annotated[bool, BOOLEAN]
    # A ``DBN`` sets this for the lowest layer of an autoencoder. Long tails then stay
    # Gaussian, since they hold much of the variance that a code should keep.
    keeps_tails: Annotated[bool, BOOLEAN]

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Refuse bad parameters, as far as that needs no data."""
        params = rules.read_params(cls, values)
        check_hardware(params.hardware)
        if params.visible_noise == "shared" and params.init not in ("auto", "linear"):
            raise ValueError(
                "visible_noise='shared' takes its value from the linear model, so init "
                f"must be 'linear' or 'auto'; got {params.init!r}."
            )
        if params.negative_phase.tempering or params.negative_phase.restart_period:
            params.hardware.require_cpu(f"algorithm={params.algorithm!r}")
        layers.requested_units(params.visible_units)  # This refuses unknown names.
        target = params.sparsity_target
        for unit, _, _ in params.hidden.segments:
            low, high = unit.bounds
            if target is not None and not low < target < high:
                raise ValueError(
                    f"sparsity_target must be within {unit.bounds}, the range of "
                    f"{unit.name!r} units; got {target!r}."
                )
        return params

    def for_one_pass(self) -> Self:
        """Return the parameters as ``partial_fit`` uses them."""
        return replace(
            self,
            learning_rate_schedule="constant",
            n_iter=1,
            n_iter_no_change=None,
            warm_start=True,
        )

    @property
    def hidden(self) -> Layer:
        """The trained units. Until "auto" is resolved, all units are, as "relu"."""
        units = "relu" if AUTO.accepts(self.hidden_units) else self.hidden_units
        n_random = 0 if self.n_random_components == "auto" else self.n_random_components
        return layers.hidden_layer(units, self.n_components, n_random)

    def allows_hidden(self, state: State) -> bool:
        """Tell whether training could go on from the hidden units of a fitted model."""
        if self.n_components != state.n_components:
            return False
        if self.n_random_components not in ("auto", state.n_random):
            return False
        if isinstance(self.hidden_units, list | tuple):  # Its counts are fixed.
            return self.hidden == state.hidden
        resolved = replace(self, n_random_components=state.n_random)
        return AUTO.accepts(self.hidden_units) or resolved.hidden == state.hidden

    @property
    def freezes_factors(self) -> bool:
        """Whether the linear start is a table model, whose units are never updated."""
        is_shared = self.visible_noise == "shared"  # Only Gaussian columns have that.
        return self.init == "linear" and self.is_tabular and not is_shared

    @property
    def trains_factors(self) -> bool:
        """Whether there is a linear start, and training goes on to refine it."""
        return self.init == "linear" and not self.freezes_factors

    @property
    def negative_phase(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.n_threads, self.device, self.precision)

    @property
    def held_out_share(self) -> float | None:
        """The share of the rows that early stopping holds out, if it needs to."""
        return self.validation_fraction if self.n_iter_no_change else None


@dataclass(frozen=True)
class Settings(RBMParams):
    """The same parameters, with a value in place of each "auto"."""

    n_random_components: int
    sample_fractions: bool
    learning_rate: float
    n_iter: int
    alpha: float
    min_firing_rate: float
    init_scale: float
