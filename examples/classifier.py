"""
Few labels, many rows
=====================

A deep belief net learns from all the images, and is then fine-tuned on the few that
have labels.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from sklearn_exprbm import DBN, DBNClassifier
from sklearn_exprbm.plotting import LossCurveDisplay, ReconstructionDisplay

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
dbn = DBN([128, 64], random_state=0).fit(X)

figure, axes = plt.subplots(
    2, figsize=(6, 4.5), height_ratios=[2, 1], layout="constrained"
)
LossCurveDisplay.from_estimator(dbn, ax=axes[0])
ReconstructionDisplay.from_estimator(dbn, X_test, ax=axes[1])

# %%
# Frozen, the net is the starting point of every fit, and does not change.
classifiers = {
    "pre-trained": DBNClassifier(FrozenEstimator(dbn), random_state=0),
    "random start": DBNClassifier(dbn, pretrain=False, random_state=0),
}
for name, classifier in classifiers.items():
    accuracy = classifier.fit(X[:100], y[:100]).score(X_test, y_test)
    print(f"From 100 labels, {name}: {accuracy:.1%}")
plt.show()
