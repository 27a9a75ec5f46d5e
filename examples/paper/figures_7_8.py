"""
Figures 7 and 8: samples, and their likelihood over training
============================================================

Section 4.2 trains on binary USPS digits by CD-10, samples by rates-FPCD, and scores the
samples by their indirect sampling likelihood (ISL). It takes 10,000 full-batch epochs,
which ``--full`` runs; otherwise these are minibatches.
"""

from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
from experiment import load, name_strip, parser, show, strips
from sklearn.datasets import load_digits

from sklearn_exprbm import ExpRBM
from sklearn_exprbm.metrics import indirect_sampling_likelihood
from sklearn_exprbm.plotting import SampleDisplay

UNITS = ["tanh", "relu", "requ", "sinh"]
RATES, FAST_RATES = [0.05, 0.01, 0.001], [0.01, 0.001, 0.0001]

options = parser(__doc__, "USPS", hidden=64, epochs=100, checks=4, seeds=1).parse_args()
if options.full:
    vars(options).update(hidden=500, epochs=10_000, checks=10)
if options.epochs % options.checks or options.epochs < 1:
    raise SystemExit("--epochs must be a multiple of --checks.")
images = load(options.data, "usps", version=2) if options.data else load_digits().data
bits = images.reshape(len(images), -1) > (float(images.min()) + float(images.max())) / 2
bits = np.random.default_rng(0).permutation(bits)
train, valid, test = np.split(bits, [len(bits) * 90 // 100, len(bits) * 95 // 100])
stride, side = options.epochs // options.checks, round(np.sqrt(bits.shape[1]))


def trained(unit: str, rate: float, seed: int, algorithm: str = "cd") -> list[ExpRBM]:
    """Give the model at each check, or nothing if it diverges."""
    rbm = ExpRBM(
        options.hidden,
        hidden_units=unit,
        visible_units="tanh",
        algorithm=algorithm,
        n_gibbs_steps=10,
        solver="sgd",
        momentum=0,
        learning_rate=rate,
        learning_rate_schedule="constant",
        batch_size=None if options.full else 100,
        center=False,
        init_scale=0.01,
        sparsity_cost=0,
        n_iter=stride,
        warm_start=True,
        random_state=seed,
    )
    try:
        return [
            deepcopy(rbm.fit(train - np.float32(0.5))) for _ in range(options.checks)
        ]
    except ValueError as error:
        if "diverged" not in str(error):
            raise
        return []


def draw(rbm: ExpRBM, fast_rate: float, n_samples: int = len(train)) -> np.ndarray:
    """Take consecutive samples of one chain, ten Gibbs steps apart."""
    return rbm.sample(n_samples, n_chains=1, fast_rate=fast_rate, random_state=0) > 0


def score(rbm: ExpRBM, fast_rate: float, is_final: bool = True) -> tuple[float, float]:
    """Give the ISL and its bandwidth: on the test rows, or to choose a setting."""
    n_samples = len(train) // (1 if is_final or options.full else 4)
    try:
        samples = draw(rbm, fast_rate, n_samples)
    except ValueError:  # the fast weights diverged
        return -np.inf, np.nan
    return indirect_sampling_likelihood(samples, valid, test if is_final else valid)


# %%
# Both rates are chosen on the validation rows, for the first seed.
pictures, strip_axes = strips(len(UNITS), height=3.6)
curves, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
epochs = stride * np.arange(1, options.checks + 1)
for unit, strip in zip(UNITS, strip_axes, strict=True):
    runs = {rate: run for rate in RATES if (run := trained(unit, rate, seed=0))}
    settings = [(rate, fast_rate) for rate in runs for fast_rate in FAST_RATES]
    rate, fast_rate = max(settings, key=lambda s: score(runs[s[0]][-1], s[1], False)[0])
    seeds = [runs[rate], *(trained(unit, rate, s) for s in range(1, options.seeds))]
    results = np.array([[score(rbm, fast_rate) for rbm in run] for run in seeds if run])
    results = results[np.isfinite(results).all(axis=(1, 2))]
    means, spreads = results.mean(axis=0), results.std(axis=0)
    for ax, mean, spread in zip(axes, means.T, spreads.T, strict=True):
        ax.errorbar(epochs, mean, spread, marker="o", label=unit)
    print(
        f"{unit:5} rate {rate}, fast rate {fast_rate}, {len(results)} seeds: ISL "
        f"{means[0, 0]:.1f} to {means[-1, 0]:.1f} ± {spreads[-1, 0]:.1f}, "
        f"bandwidth {means[0, 1]:.3f} to {means[-1, 1]:.3f}",
        flush=True,
    )
    persistent = trained(unit, rate, seed=0, algorithm="pcd")
    print(
        f"      CD diverges at {len(RATES) - len(runs)} rates. At this one PCD",
        f"gives {score(persistent[-1], fast_rate)[0]:.1f}" if persistent else "does",
    )
    samples = draw(runs[rate][-1], fast_rate, 540)[-40:].reshape(-1, side, side)
    SampleDisplay(samples).plot(strip, n_columns=20)
    name_strip(strip, unit)

# The training rows themselves are the mark to reach.
ceiling = indirect_sampling_likelihood(train, valid, test)
print(f"The training rows: ISL {ceiling.value:.1f}, bandwidth {ceiling.beta:.3f}")
for ax, value, label in zip(
    axes, ceiling, ["ISL of the test rows", "Bandwidth"], strict=True
):
    ax.axhline(value, color="grey", linestyle=":", label="training rows")
    ax.set(xlabel="Epoch", ylabel=label, xticks=epochs)
curves.legend(*axes[1].get_legend_handles_labels(), loc="outside right center")
show(options.save, figure_7=pictures, figure_8=curves)
