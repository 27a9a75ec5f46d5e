"""
Quick start
===========

Tune an RBM on handwritten digits, use its features in a pipeline, and look at what it
has learned. The pixels run from 0 to 16 and need no scaling.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM
from sklearn_exprbm.plotting import FilterDisplay, SampleDisplay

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
figure, axes = plt.subplots(1, 2, figsize=(8, 4.4), layout="constrained")
FilterDisplay.from_estimator(rbm, ax=axes[0]).ax_.set_title("Filters")
SampleDisplay.from_estimator(rbm, smooth=True, ax=axes[1]).ax_.set_title("Samples")
figure.savefig("quickstart.png", dpi=100)
print("Filters and samples are in quickstart.png")
