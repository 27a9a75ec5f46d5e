"""
Features for images
===================

``PatchRBM`` learns filters from small windows, and applies them everywhere. The
photographs here are the two that scikit-learn ships.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, load_sample_images
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, PatchRBM
from sklearn_exprbm.plotting import FeatureMapDisplay, FilterDisplay

photographs = np.array(load_sample_images().images)[:, ::2, ::2]
patches = PatchRBM(ExpRBM(36), patch_size=8, max_patches=30_000, random_state=0)
patches.fit(photographs)

_, axes = plt.subplots(1, 2, figsize=(11, 4.4), width_ratios=[2, 3], layout="tight")
FilterDisplay.from_estimator(patches, n_filters=16, ax=axes[0])
FeatureMapDisplay.from_estimator(patches, photographs[0], n_maps=16, ax=axes[1])
axes[0].set_title("Filters")
axes[1].set_title("Where each responds")
plt.show()

# %%
# Pooled features still know a shape that has moved. Put each digit somewhere on a
# larger canvas, and compare them with an RBM on whole images.
digits, rng = load_digits(), np.random.default_rng(0)
canvases = np.zeros((len(digits.images), 14, 14), np.uint8)
for canvas, digit in zip(canvases, digits.images, strict=True):
    top, left = rng.integers(7, size=2)
    canvas[top : top + 8, left : left + 8] = digit
X, X_test, y, y_test = train_test_split(
    canvases.reshape(len(canvases), -1), digits.target, random_state=0
)

contestants = {
    "Pixels": "passthrough",
    "Whole images": ExpRBM(n_iter=50, random_state=0),
    "Windows": PatchRBM(
        image_shape=(14, 14), pool_size=5, max_patches=30_000, random_state=0
    ),
}
for name, features in contestants.items():
    model = make_pipeline(features, StandardScaler(), LogisticRegression(max_iter=1000))
    print(f"{name:13} {model.fit(X, y).score(X_test, y_test):.1%} right")
