"""
Coupled sites in sequences
==========================

Some sites of these sequences vary together, as do those that touch in a folded protein.
Couplings find the planted pairs, and discount what only passes along a chain of them.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_exprbm import ExpRBM, inspection, metrics
from sklearn_exprbm.plotting import ActivationDisplay, CouplingDisplay

rng, alphabet = np.random.default_rng(0), np.array(list("ACDEFGHK"))
planted = [(1, 12), (3, 8), (8, 17), (5, 15), (10, 19)]
codes = rng.integers(len(alphabet), size=(4000, 20))
for first, second in planted:
    partners, follows = rng.permutation(len(alphabet)), rng.random(len(codes)) < 0.6
    codes[follows, second] = partners[codes[follows, first]]
train, test = np.split(alphabet[codes], [3000])

rbm = ExpRBM(
    48,
    hidden_units="drelu",
    algorithm="pcd",
    n_gibbs_steps=3,
    alpha=0.003,
    l1_ratio=1.0,
    learning_rate=0.01,
    random_state=0,
).fit(train)

# %%
# Sites 3 and 17 are correlated too, but only by way of site 8.
strengths = np.triu(inspection.couplings(rbm, train))
for pair in np.argsort(-strengths, axis=None)[:7]:
    i, j = divmod(int(pair), len(strengths))
    print(
        f"sites {i:2} and {j:2}: {strengths[i, j]:5.2f}",
        "planted" * ((i, j) in planted),
    )
CouplingDisplay.from_estimator(rbm, train)
plt.show()

# %%
# The L1 penalty leaves each unit a few sites, and each has learned its own shape.
weights = rbm.components_[0]
print(
    *(f"{rbm.visible_names_[k]}: {weights[k]:.1f}," for k in np.argsort(-weights)[:4])
)
ActivationDisplay.from_estimator(rbm, train)
plt.show()

# %%
# The model scores whole sequences, and draws new ones.
lower, upper = metrics.log_likelihood_bounds(rbm, test, n_chains=32, n_steps=2000)
uniform = -train.shape[1] * np.log(len(alphabet))
print(f"log-likelihood from {lower:.2f} to {upper:.2f}; by chance {uniform:.2f}")
print(*map("".join, rbm.sample(3)), sep="\n")
