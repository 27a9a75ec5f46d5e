"""
Features for signals
====================

Each generated signal has two noisy channels, and a short pulse at an unknown time. The
pulse in the second channel comes before, with or after that in the first.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, PatchRBM
from sklearn_exprbm.plotting import FeatureMapDisplay

rng, time = np.random.default_rng(0), np.arange(200)
y = rng.integers(3, size=600)
starts = rng.uniform(20, 180, len(y))
peaks = np.stack([starts, starts + 4 * (y - 1)], axis=1)
X = np.exp(-((time[:, None] - peaks[:, None]) ** 2) / 12)
X = (X + rng.normal(0, 0.15, X.shape)).reshape(len(y), -1)

patches = PatchRBM(
    ExpRBM(32),
    image_shape=(200, 2),  # (length, channels)
    patch_size=16,
    pool_size=200,
    pooling="max",
    random_state=0,
)
for name, features in {"Values": "passthrough", "Windows": patches}.items():
    model = make_pipeline(features, StandardScaler(), LogisticRegression(max_iter=1000))
    print(f"{name:8} {model.fit(X[:400], y[:400]).score(X[400:], y[400:]):.1%} right")

# %%
# The hidden units respond to the pulse. Each unit's largest response is a feature.
_, (above, below) = plt.subplots(2, sharex=True, figsize=(8, 5), layout="tight")
above.plot(time - 8, X[0].reshape(200, 2))  # a window is drawn at its centre
above.set(title="A signal", xticks=[])
FeatureMapDisplay.from_estimator(patches, X[0], n_maps=16, ax=below)
below.set_title("Sixteen hidden units")
plt.show()
