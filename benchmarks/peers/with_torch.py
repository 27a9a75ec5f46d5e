"""Eager PyTorch with in-place updates, and learnergy, which is built on it."""

import logging
from typing import Any

import numpy as np
import torch

from . import ADAM_RATE, RATE, Work


def has_bfloat16() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        torch.ops.mkldnn._is_mkldnn_bf16_supported()  # noqa: SLF001
    )


def _bernoulli(p: torch.Tensor) -> torch.Tensor:
    return torch.rand_like(p).lt_(p)  # several times faster than torch.bernoulli


def _start(n_visible: int, n_hidden: int, device: str = "cpu") -> list[torch.Tensor]:
    W = 0.01 * torch.randn(n_visible, n_hidden, device=device)
    return [W, W.new_zeros(n_visible), W.new_zeros(n_hidden)]


def binary(
    X: np.ndarray, n_hidden: int, batch_size: int, dtype: str = "float32"
) -> Work:
    """Do the products in ``dtype``, and keep the parameters in float32."""
    low = getattr(torch, dtype)

    def run() -> torch.Tensor:
        W, a, c = _start(X.shape[1], n_hidden)
        h, rate = torch.zeros(batch_size, n_hidden, dtype=low), RATE / batch_size
        for v in torch.from_numpy(X).split(batch_size):
            copy = W.to(low)
            fantasy = _bernoulli(torch.addmm(a.to(low), h, copy.T).sigmoid_())
            both = torch.cat([v.to(low), fantasy])
            means = torch.addmm(c.to(low), both, copy).sigmoid_()
            h = _bernoulli(means[len(v) :])
            means[len(v) :].neg_()
            if copy is W:
                W.addmm_(both.T, means, alpha=rate)
            else:
                W.add_(both.T @ means, alpha=rate)
            a.add_(v.sum(0) - fantasy.sum(0), alpha=rate)
            c.add_(means.sum(0), alpha=rate)
        return W

    return run


def gaussian(
    X: np.ndarray,
    n_hidden: int,
    batch_size: int,
    device: str = "cpu",
    n_epochs: int = 1,
    dtype: str = "float32",
) -> Work:
    low = getattr(torch, dtype)

    def run() -> torch.Tensor:
        W, a, c = parameters = _start(X.shape[1], n_hidden, device)
        adam = torch.optim.Adam(parameters, ADAM_RATE, maximize=True, fused=True)
        offset = torch.zeros_like(c, dtype=low)
        for v in n_epochs * torch.from_numpy(X).to(device, low).split(batch_size):
            copy, down, up = (x.to(low) for x in parameters)
            means = torch.addmm(up, v, copy).relu_()
            h = torch.addcmul(means - offset, means.sign(), torch.randn_like(means))
            fantasy = torch.addmm(down, h, copy.T).add_(torch.randn_like(v))
            fantasy_means = torch.addmm(up, fantasy, copy).relu_()
            signed = torch.cat([means - offset, offset - fantasy_means]).div_(len(v))
            W.grad = (torch.cat([v, fantasy]).T @ signed).float()
            a.grad, c.grad = (v - fantasy).mean(0).float(), signed.sum(0).float()
            adam.step()
            offset.lerp_(means.mean(0), 0.05)
        return W.cpu()  # which waits for a card

    return run


def gibbs(parameters: list[np.ndarray], start: np.ndarray, n_steps: int) -> Work:
    W, a, c = map(torch.from_numpy, parameters)

    def run() -> torch.Tensor:
        v = torch.from_numpy(start)
        for _ in range(n_steps):
            h = _bernoulli(torch.addmm(c, v, W).sigmoid_())
            v = _bernoulli(torch.addmm(a, h, W.T).sigmoid_())
        return v

    return run


def learnergy(X: np.ndarray, n_hidden: int, batch_size: int, is_binary: bool) -> Work:
    """Use learnergy's nearest model. It has CD and SGD, but neither PCD nor Adam."""
    from learnergy.models.bernoulli import RBM
    from learnergy.models.gaussian import GaussianReluRBM

    logging.disable(logging.INFO)
    rows = torch.utils.data.TensorDataset(torch.from_numpy(X), torch.zeros(len(X)))
    model, rate = (RBM, RATE) if is_binary else (GaussianReluRBM, ADAM_RATE)
    return lambda: model(X.shape[1], n_hidden, learning_rate=rate).fit(
        rows, batch_size=batch_size, epochs=1
    )


def pooled_convolution(
    patches: Any, X: np.ndarray, batch_size: int, layout: str
) -> Work:
    """Do the ``transform`` of a fitted PatchRBM with rectified units and mean pools."""
    rbm, form = patches.rbm_, getattr(torch, layout)
    weights = torch.tensor(rbm.components_.reshape(-1, *patches.patch_shape_)).float()
    weights = weights.permute(0, 3, 1, 2).contiguous(memory_format=form)
    bias = torch.tensor(rbm.intercept_hidden_).float()
    images = torch.tensor(X.reshape(-1, *patches.image_shape_)).permute(0, 3, 1, 2)

    @torch.inference_mode()
    def run() -> np.ndarray:
        pools = []
        for batch in images.split(batch_size):
            batch = batch.to(torch.float32, memory_format=form)
            maps = torch.nn.functional.conv2d(batch, weights, bias).relu_()
            maps = torch.nn.functional.avg_pool2d(
                maps, patches.pool_size, ceil_mode=True
            )
            pools.append(maps.permute(0, 2, 3, 1).flatten(1))
        return torch.cat(pools).numpy()

    return run
