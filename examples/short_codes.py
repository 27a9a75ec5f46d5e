"""
Digits in two dimensions
========================

A deep belief net that ends in two units compresses each image into two numbers. Its
map separates the digits better than that of PCA, and any point on it can be decoded.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

from sklearn_exprbm import DBN

X, X_test, _, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
pca = PCA(2).fit(X)
dbn = DBN([128, 64, 2], random_state=0).fit(X)

# %%
# Neither model has seen the labels, nor the images that are plotted here.
figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, model in zip(axes, (pca, dbn), strict=True):
    codes = model.transform(X_test)
    decoded = model.inverse_transform(codes)
    kept = r2_score(X_test, decoded, multioutput="variance_weighted")
    points = ax.scatter(*codes.T, c=y_test, s=12, cmap="tab10", vmin=-0.5, vmax=9.5)
    ax.set_title(f"{type(model).__name__} keeps {kept:.0%} of the variance")
figure.colorbar(points, ax=axes, ticks=range(10), label="Digit")

# %%
# The decoder turns a grid of codes into images, laid out as in the plot above.
n_steps = 14
low, high = np.percentile(dbn.transform(X), [2, 98], axis=0)
across = np.linspace(low[0], high[0], n_steps)
down = np.linspace(high[1], low[1], n_steps)
grid = [(first, second) for second in down for first in across]
images = dbn.inverse_transform(grid).reshape(n_steps, n_steps, 8, 8)
framed = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])

_, ax = plt.subplots(figsize=(6, 6), layout="constrained")
ax.imshow(np.hstack(np.hstack(framed)), cmap="gray_r", vmin=0, vmax=16)
ax.set_axis_off()
plt.show()
