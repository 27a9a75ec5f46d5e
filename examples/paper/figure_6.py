"""
Figure 6: colour filters
========================

The same recipe with a momentum of 0.95, on any array of images of shape
``(n, height, width, 3)``. The paper uses SVHN and NORB, for which CIFAR-10 stands in.
Without ``--data`` the images are patches of scikit-learn's two photographs.
"""

import matplotlib.pyplot as plt
import numpy as np
from experiment import label, load, parser, show, tuned_by_the_recipe
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_exprbm.plotting import FilterDisplay

options = parser(__doc__, "CIFAR-10", rows=5000, hidden=64, epochs=15).parse_args()
if options.full:
    vars(options).update(rows=None, hidden=1000, epochs=50)
if options.data:
    images = load(options.data, "CIFAR_10")
    if options.data == "download":  # OpenML keeps the channels apart
        images = images.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    if images.shape[3:] != (3,):
        raise SystemExit(f"Expected (n, height, width, 3), but got {images.shape}.")
else:
    photos = load_sample_images().images
    images = np.vstack(
        [
            extract_patches_2d(p, (10, 10), max_patches=2500, random_state=0)
            for p in photos
        ]
    )
X = images[: options.rows].reshape(-1, images[0].size).astype(np.float32)

figure, axes = plt.subplots(2, figsize=(9, 5.2), layout="constrained")
for unit, ax in zip(["bernoulli", "relu"], axes, strict=True):
    rbm, _ = tuned_by_the_recipe(X, unit, options.hidden, options.epochs, 0.95)
    ax.set_title(f"{label(rbm)}, at a rate of {rbm.learning_rate}")
    FilterDisplay.from_estimator(
        rbm, image_shape=images.shape[1:], n_filters=36, n_columns=12, ax=ax
    )
show(options.save, figure_6=figure)
