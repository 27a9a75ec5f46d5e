"""
Learning from few labels
========================

A deep belief net learns from thousands of noisy images without their labels. It is then
fine-tuned on the few images that have one.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from sklearn_exprbm import DBN, DBNClassifier

# %%
# Pre-training pays when the unlabelled rows teach something that the labelled ones
# cannot. Here they teach the net to tell strokes from noise. On the clean digits,
# pre-training gains almost nothing.
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
rng = np.random.default_rng(0)
X, y = rng.normal(np.tile(X, (4, 1)), 5), np.tile(y, 4)
X_test = rng.normal(X_test, 5)

dbn = DBN([256], random_state=0).fit(X)

# %%
# In a ``FrozenEstimator``, the net is the starting point of every fit and never
# changes. The controls are the same net from random weights, and a linear model.
classifiers = {
    "pre-trained net": DBNClassifier(FrozenEstimator(dbn), random_state=0),
    "net from random weights": DBNClassifier(dbn, pretrain=False, random_state=0),
    "logistic regression": LogisticRegression(max_iter=1000),
}

# %%
# Much depends on which images have labels, so each figure is a mean over four draws.
label_counts = [50, 150, 450]
errors = {name: np.zeros(len(label_counts)) for name in classifiers}
for i, n_labels in enumerate(label_counts):
    for seed in range(4):
        X_few, _, y_few, _ = train_test_split(
            X, y, train_size=n_labels, stratify=y, random_state=seed
        )
        for name, classifier in classifiers.items():
            accuracy = classifier.fit(X_few, y_few).score(X_test, y_test)
            errors[name][i] += 100 * (1 - accuracy) / 4

_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
print(f"{'Test error (%) with labels:':28}", *(f"{n:5}" for n in label_counts))
for name, error in errors.items():
    print(f"{name:28}", *(f"{x:5.1f}" for x in error))
    ax.plot(label_counts, error, marker="o", label=name)
ax.set(xlabel="Labelled images", ylabel="Test error (%)", xticks=label_counts, ylim=0)
ax.legend()
plt.show()
