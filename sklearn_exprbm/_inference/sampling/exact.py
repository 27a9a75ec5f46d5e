"""The samplers whose chains tend to the model's own distribution."""

from ..._engine.cpu.tempering import Ladder, TemperingEngine
from ..._model.rbm import Model
from ..._model.tractable import (
    Pair,
    classify,
    count_states,
    gaussian_coupling,
    needs_flips,
    summable_layers,
)
from ..._utils.typing import Array
from .chains import Chains, SampleParams

_FEW_STATES = 2**12


def sample_exactly(chains: Chains, params: SampleParams) -> Array:
    model, subject = chains.model, f"method={params.method!r}"
    chains.hardware.require_cpu(subject)
    pair = classify(model.visible, model.hidden, subject)
    if pair is Pair.GAUSSIAN:
        gaussian_coupling(model)
    if params.method == "tempering":
        ladder = Ladder(chains.base, needs_flips(model.hidden), params.n_temperatures)
    else:  # in the other pairs a block step is exact, and draws each unit by itself
        ladder = Ladder(chains.base, flips=pair is Pair.FINITE_VISIBLE)
    n_threads = chains.hardware.n_threads
    engine = TemperingEngine(model, ladder, params.n_chains, n_threads, chains.seed)
    return chains.run(engine, params)


def has_few_states(model: Model) -> bool:
    """Tell whether a model has a likelihood, and a layer that chains soon cover."""
    layers = summable_layers(model.visible, model.hidden)
    return any(count_states(layer) <= _FEW_STATES for layer in layers)
