"""
Figure 3: a unit as a sum of Bernoulli units
============================================

Put a Bernoulli unit of weight ``step`` wherever the activation has risen by another
``step``. Together they act as the unit does.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, units

x = np.linspace(-4, 4, 401)


def ensemble(unit: units.Unit, step: float, sharpness: float = 1) -> np.ndarray:
    """Add up binary units: of 0 or 1, or for an odd activation of -1/2 or 1/2."""
    levels = np.arange(step / 2, unit.activation(np.float64(30)).clip(max=2000), step)
    binary = units.Bernoulli()
    if unit.bounds[0] < 0:
        levels, binary = np.r_[-levels, levels], units.Tanh()
    inputs = sharpness * (x[:, None] - unit.inverse(levels))
    return step * binary.activation(inputs).sum(axis=1)


# %%
# Equation 12 is the rectifier's sum at a step of 1, and gives ``softplus``. So equation
# 13 as printed tends to the activation smoothed by a logistic kernel, however
# small the step. To reach the activation itself, the sigmoids must sharpen too.
error = np.abs(ensemble(units.ReLU(), 1) - units.Softplus().activation(x)).max()
print(f"Equation 12 is within {error:.3f} of softplus")

figure, axes = plt.subplots(2, 3, figsize=(10, 5.5), sharex=True, layout="constrained")
print("Largest error at steps of 1, 0.3 and 0.03")
for column, unit in zip(
    axes.T, [units.ReLU(), units.Softplus(), units.SymQU()], strict=True
):
    for ax, form in zip(column, ["as printed", "sharpened"], strict=True):
        errors = []
        for step in (1, 0.3, 0.03):
            total = ensemble(unit, step, 1 if form == "as printed" else 4 / step)
            errors.append(np.abs(total - unit.activation(x)).max())
            ax.plot(x, total, label=f"step {step}")
        ax.plot(x, unit.activation(x), "k:", label="activation")
        ax.set_title(f"{unit.name}, {form}")
        print(f"{ax.get_title():22}", *(f"{error:6.3f}" for error in errors))
axes[0, 0].legend()

# %%
# Nair and Hinton sample the sum as ``nrelu``. Proposition 3.1 gives two other samplers.
rivals = [units.ReLU(), units.Softplus(), units.NReLU()]
figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for unit in rivals:
    samples = unit.sample(np.tile(x[::5], (20_000, 1)), random_state=0)
    axes[0].plot(x[::5], samples.mean(axis=0), label=unit.name)
    axes[1].plot(x[::5], samples.std(axis=0))
axes[0].set(xlabel="Input", title="Mean of the samples")
axes[1].set(xlabel="Input", title="Their deviation")
axes[0].legend()

# %%
# The three learn much the same from the digits, over three seeds.
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
for unit in rivals:
    results = []
    for seed in range(3):
        rbm = ExpRBM(64, hidden_units=unit, n_iter=60, random_state=seed)
        model = make_pipeline(rbm, StandardScaler(), LogisticRegression()).fit(X, y)
        results.append([-rbm.score(X_test), 100 * model.score(X_test, y_test)])
    (error, accuracy), spread = np.mean(results, axis=0), np.std(results, axis=0)
    print(
        f"{unit.name:9} reconstruction error {error:.2f} ± {spread[0]:.2f}, "
        f"accuracy {accuracy:.1f}% ± {spread[1]:.1f}"
    )
plt.show()
