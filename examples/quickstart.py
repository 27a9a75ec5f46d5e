"""
Quick start
===========

Tune an RBM on handwritten digits, use its features in a pipeline, and look at what it
has learned. The pixels run from 0 to 16 and need no scaling.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

# %%
# An RBM's score is minus its reconstruction error, so the search needs no labels.
grid = {"hidden_units": ["bernoulli", "relu", "requ"], "learning_rate": [1e-4, 3e-3]}
search = GridSearchCV(ExpRBM(128, n_iter=60, random_state=0), grid, cv=3, refit=False)
results = search.fit(X_train).cv_results_
print("units      rate    reconstruction error")
for params, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"{params['hidden_units']:10} {params['learning_rate']:<7} {-score:.2f}")

# %%
# The best settings, as the first step of a classifier.
classifier = [StandardScaler(), LogisticRegression(max_iter=1000)]
rbm = ExpRBM(128, random_state=0, **search.best_params_)
print("\nBest:", search.best_params_)
for name, steps in [("raw pixels", classifier), ("RBM features", [rbm, *classifier])]:
    accuracy = make_pipeline(*steps).fit(X_train, y_train).score(X_test, y_test)
    print(f"Test accuracy on {name}: {accuracy:.1%}")

# %%
# The fitted model also draws new digits, which a round trip smooths.
samples = rbm.inverse_transform(rbm.transform(rbm.sample(36))) / 16
filters = rbm.components_ * X_train.std(axis=0)
filters = filters[np.argsort(-rbm.transform(X_train).mean(axis=0))[:36]]
filters /= np.abs(filters).max(axis=1, keepdims=True)

figure, axes = plt.subplots(1, 2, figsize=(8, 4.4), layout="constrained")
pictures = [("Filters", filters, "RdBu", -1), ("Samples", samples, "gray_r", 0)]
for ax, (title, rows, colours, lowest) in zip(axes, pictures, strict=True):
    border = [(0, 0), (0, 0), (1, 1), (1, 1)]
    images = np.pad(rows.reshape(6, 6, 8, 8), border, constant_values=np.nan)
    ax.imshow(np.hstack(np.hstack(images)), cmap=colours, vmin=lowest, vmax=1)
    ax.set_title(title)
    ax.axis("off")
figure.savefig("quickstart.png", dpi=100)
print("Filters and samples are in quickstart.png")
