"""The samplers whose chains tend to the model's own distribution."""

from dataclasses import replace

from .._engine import Engine, Ladder, TemperedEngine
from .._randomness import Purpose, derive_seed
from .._tractable import Pair, classify, gaussian_coupling, needs_flips, transpose
from .._typing import Array
from .chains import Chains, Plan, pass_down


def sample_exactly(chains: Chains, plan: Plan) -> Array:
    model = chains.model.unguarded()
    pair = classify(model.visible, model.hidden, f"method={plan.method!r}")
    if pair is Pair.GAUSSIAN:  # its units are independent within a block step
        gaussian_coupling(model)
        return _run(chains, plan, flips=False)
    if pair is Pair.FINITE_VISIBLE:
        return _run(chains, plan, flips=True)
    transposed, base, _ = transpose(model, chains.base)
    H = _run(replace(chains, model=transposed, base=base), plan, flips=True)
    seed = derive_seed(chains.seed, Purpose.LAYERS)
    return pass_down(Engine(model, len(H), chains.n_threads, seed), H)


def _run(chains: Chains, plan: Plan, flips: bool) -> Array:
    model, ladder = chains.model, Ladder(chains.base, flips)
    if plan.method == "tempering":
        ladder = Ladder(chains.base, needs_flips(model.hidden), plan.n_temperatures)
    engine = TemperedEngine(model, ladder, plan.n_chains, chains.n_threads, chains.seed)
    return chains.run(engine, plan)
