"""The product floor: the five dense products of a CD-1 step, and nothing else."""

import numpy as np

from . import Work


def floor(n_rows: int, n_visible: int, n_hidden: int, batch_size: int) -> Work:
    rng = np.random.default_rng(0)
    W = rng.random((n_visible, n_hidden), np.float32)
    v, h = (rng.random((batch_size, n), np.float32) for n in W.shape)
    up, down, gradient = np.empty_like(h), np.empty_like(v), np.empty_like(W)

    def run() -> None:
        for _ in range(n_rows // batch_size):
            np.matmul(h, W.T, out=down)
            for _phase in range(2):
                np.matmul(v, W, out=up)
                np.matmul(v.T, h, out=gradient)

    return run
