"""
A unit of your own
==================

Any non-decreasing function is a unit. Here two compete with the built-in rectifier on
the likelihood of binary digits.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from sklearn_exprbm import ExpRBM, metrics, units

# %%
# A function is enough.
capped = units.from_function(lambda x: np.clip(x, 0, 2), name="capped")
print(capped, "has the range", capped.bounds)


# %%
# A subclass can have parameters, and closed forms for whatever it knows.
class Leaky(units.Unit):
    """A rectifier that keeps a slope below zero."""

    def __init__(self, slope: float) -> None:
        self.slope = slope

    def activation(self, x: np.ndarray) -> np.ndarray:
        """Compute the unit's mean."""
        return np.maximum(x, self.slope * x)

    def antiderivative(self, x: np.ndarray) -> np.ndarray:
        """Integrate it."""
        return x * self.activation(x) / 2


# %%
# Both run in the compiled engine, alone or in a mixed layer.
X = load_digits().data.reshape(-1, 8, 8)[:, 2:6, 2:6].reshape(-1, 16) > 7
grid = {"hidden_units": ["relu", capped, Leaky(0.2), [(capped, 8), ("bernoulli", 8)]]}
rbm = ExpRBM(16, algorithm="pcd", random_state=0)
search = GridSearchCV(rbm, grid, scoring=metrics.scorer("log_likelihood"), cv=2).fit(X)
scores = search.cv_results_["mean_test_score"]
for unit, score in zip(grid["hidden_units"], scores, strict=True):
    print(f"{score:.2f} nats  {unit}")
