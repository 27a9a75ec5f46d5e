"""
Inpainting, and digits to order
===============================

NaN marks what the model should supply. With a label among the columns, the same
mechanism draws digits of a chosen class.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_exprbm import ExpRBM

X, y = load_digits(return_X_y=True)
rows = np.c_[X, y]
train, test = rows[10:], rows[:10]
rbm = ExpRBM(visible_units=[("categorical", -1)], random_state=0).fit(train)

# %%
# Hide the lower half of each test digit, and its label.
halves = test.copy()
halves[:, 32:] = np.nan

# %%
# Give nothing but the label.
labels = np.full_like(test, np.nan)
labels[:, -1] = np.arange(10)

strips = {
    "original": test,
    "given": halves,
    "mean": rbm.impute(halves),
    "sample": rbm.sample(given=halves),
    "from the label": rbm.sample(given=labels),
}
figure, axes = plt.subplots(len(strips), figsize=(7, 3.6), layout="constrained")
for ax, (title, strip) in zip(axes, strips.items(), strict=True):
    images = strip[:, :-1].reshape(-1, 8, 8)
    ax.imshow(np.hstack(images), cmap="gray_r", vmin=0, vmax=16)
    ax.set(xticks=[], yticks=[])
    ax.set_ylabel(title, rotation=0, ha="right", va="center")
plt.show()
