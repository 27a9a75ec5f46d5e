"""PatchRBM's architecture, with filters that no RBM has learned."""

from typing import Any, Self

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from sklearn_exprbm import ExpRBM, PatchRBM
from sklearn_exprbm._images.windows import Windows

RIDGE = 0.1  # added to each variance before whitening, as a share of their mean


class RandomFilters(PatchRBM):
    """Rectified projections of whitened windows, on random directions."""

    def fit(self, X: Any, y: Any = None) -> Self:
        super().fit(X)  # for the shapes, and a model to put the filters in
        rng = np.random.default_rng(self.random_state)
        images = np.reshape(X, (len(X), *self.image_shape_))
        windows = Windows(images, self.patch_shape_, 50_000, rng)[:].astype(np.float32)
        mean = windows.mean(axis=0, dtype=float)
        variances, axes = np.linalg.eigh(np.cov(windows.T))
        whitening = axes / np.sqrt(variances + RIDGE * variances.mean())
        directions = self.directions((windows - mean) @ whitening, rng)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self.rbm_.components_ = directions @ whitening.T
        self.rbm_.intercept_hidden_ = -self.rbm_.components_ @ mean
        return self

    def directions(self, white: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=self.rbm_.components_.shape)


class KMeansFilters(RandomFilters):
    """The same, on the centres of k-means among whitened windows of unit length."""

    def directions(self, white: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        white /= np.linalg.norm(white, axis=1, keepdims=True)
        k_means = MiniBatchKMeans(self.rbm.n_components, random_state=self.random_state)
        return k_means.fit(white.astype(np.float32)).cluster_centers_.astype(float)


def with_filters(kind: type[PatchRBM], rbm: ExpRBM | None, **options: Any) -> PatchRBM:
    """Make a layer of this kind. The others take only its width from ``rbm``."""
    if kind is not PatchRBM:
        rbm = ExpRBM((rbm or ExpRBM()).n_components, visible_units="gaussian", n_iter=1)
    return kind(rbm, random_state=0, **options)
