"""The samplers whose chains tend to the model's own distribution."""

from ..._engine.cpu.tempering import Ladder, TemperingEngine
from ..._model.tractable import (
    Pair,
    classify,
    gaussian_coupling,
    needs_flips,
)
from ..._utils.typing import Array
from .chains import Chains, SampleParams


def sample_exactly(chains: Chains, params: SampleParams) -> Array:
    model = chains.model
    subject = f"method={params.method!r}"
    chains.hardware.require_cpu(subject)
    pair = classify(model.visible, model.hidden, subject)
    if pair is Pair.GAUSSIAN:
        # This refuses weights under which the integral diverges.
        gaussian_coupling(model)
    if params.method == "tempering":
        ladder = Ladder(chains.base, needs_flips(model.hidden), params.n_temperatures)
    else:  # Unless the visible layer is finite, a block step is exact already.
        ladder = Ladder(chains.base, flips=pair is Pair.FINITE_VISIBLE)
    n_threads = chains.hardware.n_threads
    engine = TemperingEngine(model, ladder, params.n_chains, n_threads, chains.seed)
    return chains.run(engine, params)
