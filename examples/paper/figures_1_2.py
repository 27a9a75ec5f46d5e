"""
Figures 1 and 2: how good is the Gaussian?
==========================================

A unit is sampled from ``Normal(f(x), f'(x))``. Its true conditional, if the base
measure is constant, is ``exp(-D(x, h))`` normalised over ``h`` (equation 11).
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_exprbm.plotting import ConditionalDisplay

UNITS = [
    "noisy_tanh",
    "arcsinh",
    "symsqu",
    "gaussian",
    "softplus",
    "relu",
    "requ",
    "symqu",
    "exp",
    "sinh",
]

# %%
# Figure 1. The total variation distance is the share of probability that would have to
# move to turn one density into the other.
figure, axes = plt.subplots(4, 5, figsize=(12, 8), layout="constrained")
pairs = [*axes[:2].T, *axes[2:].T]
displays = {
    unit: ConditionalDisplay.from_unit(unit, ax=pair)
    for unit, pair in zip(UNITS, pairs, strict=True)
}
for ax in axes.flat:
    ax.set(xlabel="", ylabel="")

print(f"{'distance at':12}    x=-2   x=0.5     x=2     x=4    mean")
for unit, display in displays.items():
    some = np.interp([-2, 0.5, 2, 4], display.inputs, display.distances)
    print(f"{unit:12}", *(f"{d:7.3f}" for d in [*some, display.distances.mean()]))

# %%
# Figure 2. A constant base measure would make this integral constant too.
softplus = displays["softplus"]
figure, ax = plt.subplots(figsize=(5, 3), layout="constrained")
ax.plot(softplus.inputs, softplus.integrals)
ax.axhline(np.sqrt(2 * np.pi), color="grey", linestyle=":", label="a Gaussian unit's")
ax.set(xlabel="Input", ylabel="Integral of exp(-D)", title="softplus")
ax.legend()
first, *_, last = softplus.integrals
print(f"The integral runs from {first:.2f} to {last:.2f}")
plt.show()
