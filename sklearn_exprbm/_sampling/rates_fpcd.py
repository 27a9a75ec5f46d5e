"""Rates-FPCD (Breuleux et al. 2011), and the choice of its fast rate."""

from dataclasses import replace

import numpy as np

from .._encoding import Encoder
from .._engine import RatesEngine
from .._model import Model
from .._rates import Rates
from .._tractable import BINARY
from .._typing import Array
from .chains import USUAL_CHAINS, Chains, Plan

_MAX_STEPS_PER_PULL = 10
# Fast rates times the curvature. Above 1 they suit chains that follow a pull only part
# of the way; chains that follow it at once overshoot, and need the later ones.
_PULLS = (5, 1.5, 0.5, 0.1)
_USUAL_MISMATCH = 0.03


def sample_by_rates(
    chains: Chains, plan: Plan, rates: Rates, encoder: Encoder
) -> tuple[Array, Model]:
    """Give visible states, and the copy of the model as the pulls have left it."""
    whole = replace(plan, n_samples=max(plan.n_samples, plan.n_chains))
    best, least = None, np.inf
    for fast_rate in _fast_rates(chains, plan, rates, encoder):
        engine = RatesEngine(
            chains.model,
            rates,
            fast_rate=fast_rate,
            period=min(plan.thinning, _MAX_STEPS_PER_PULL),
            n_chains=plan.n_chains,
            hardware=chains.hardware,
            seed=chains.seed,
        )
        v = chains.run(engine, whole)
        if (
            engine.copy.is_finite()
            and (mismatch := _mismatch(v, rates, encoder)) < least
        ):
            best, least = (v[: plan.n_samples], engine.copy.results()[0]), mismatch
        if least < _USUAL_MISMATCH + 4 / plan.n_chains:
            break
    if best is None:
        raise ValueError(
            f"Sampling diverged at fast_rate={fast_rate:.3g}. Try a lower one, 'auto', "
            "or method='gibbs'."
        )
    return best


def _fast_rates(
    chains: Chains, plan: Plan, rates: Rates, encoder: Encoder
) -> list[float]:
    if plan.fast_rate != "auto":
        return [plan.fast_rate]
    curvature = rates.curvature(encoder.variance, chains.model.noise_variance)
    factor = min(chains.model.hidden.rate_tolerance, 1)
    factor *= np.sqrt(min(plan.n_chains / USUAL_CHAINS, 1))
    return [pull * factor / curvature for pull in _PULLS]


def _mismatch(v: Array, rates: Rates, encoder: Encoder) -> float:
    """Compare each column's mean and deviation with the data's, in their variance."""
    is_binary = encoder.layer.mask(*BINARY)
    chances = np.where(is_binary, encoder.mean - encoder.layer.bounds[0], 0)
    variance = np.where(is_binary, chances * (1 - chances), encoder.variance)
    with np.errstate(all="ignore"):
        gaps = (v.mean(axis=0, dtype=float) - rates.visible) ** 2
        gaps += (v.std(axis=0) - np.sqrt(variance)) ** 2
    return gaps.sum() / max(variance.sum(), 1)
