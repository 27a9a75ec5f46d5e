"""From the statistics of a batch to an update, as in ``compiled/gradients.pxd``."""

import numpy as np
import torch
from torch import Tensor

from ..._typing import Array
from ..updates import Memory, Turns, UpdateRule
from .network import Network, download, upload

_SQUARE_DECAY = 0.999


def plan_updates(rule: UpdateRule, turns: Turns, n_updates: int) -> Array:
    """Give each turn's row of `Ascent.figures`, with Adam's corrections folded in."""
    count = n_updates + 1.0 + np.cumsum(turns.ends_batch) - turns.ends_batch
    root = np.sqrt(1 - _SQUARE_DECAY**count)
    rates = turns.rates * (root / (1 - rule.momentum**count) if rule.adam else 1)
    fast_paces = rule.fast_rate / turns.rates
    return np.column_stack([rates, 1e-8 * root, fast_paces, turns.batch_weights])


class Ascent:
    """Sums a batch's statistics, and moves a network's parameters in place."""

    def __init__(self, net: Network, memory: Memory, rule: UpdateRule) -> None:
        def restore(saved: Array | None, like: Tensor) -> Tensor:
            return torch.zeros_like(like) if saved is None else upload(saved, device)

        self._net, self._rule, device = net, rule, net.weights.device
        self.values = {
            "weights": net.weights,
            "visible_bias": net.visible_bias,
            "hidden_bias": net.hidden_bias,
            "noise_variance": net.noise_variance.log(),
        }
        self._moments = {
            name: {
                m: restore(memory.moments.get(name, {}).get(m), values)
                for m in rule.moments
            }
            for name, values in self.values.items()
        }
        self._fast = {
            name: restore(memory.fast_weights.get(name), values)
            for name, values in self.values.items()
            if rule.fast_rate and name != "noise_variance"
        }
        self.visible_offset = upload(rule.visible_offset, device)
        self._hidden_offset = upload(memory.hidden_offset, device)
        floor, ceiling = rule.variance_range
        self._learns_noise = bool((floor < ceiling).any())
        self._log_range = upload(np.log(floor), device), upload(np.log(ceiling), device)
        # What changes between updates is a tensor, so that one graph serves them all.
        self.figures = net.weights.new_ones(4)
        self.products = torch.zeros_like(net.weights)
        self.visible = torch.zeros_like(net.visible_bias)
        self.hidden = torch.zeros_like(net.hidden_bias)
        self._squares, self.activity = self.visible.clone(), self.hidden.clone()

    def ahead(self) -> Network:
        """Give the network plus its fast weights, if it has any."""
        sums = {name: self.values[name] + fast for name, fast in self._fast.items()}
        return self._net.replace(**sums)

    def add(self, u: Tensor, h: Tensor, weights: Tensor) -> None:
        self.products.addmm_(u.T, h * weights[:, None])
        self.visible.addmv_(u.T, weights)
        self.hidden.addmv_(h.T, weights)
        if self._learns_noise:
            self._squares.addmv_(u.square().T, weights)

    def clear(self) -> None:
        for sums in (
            self.products,
            self.visible,
            self.hidden,
            self._squares,
            self.activity,
        ):
            sums.zero_()

    def apply(self) -> None:
        net, rule, batch_weight = self._net, self._rule, self.figures[3]
        if self._learns_noise:
            self._learn_noise()
        if rule.center:
            self.products.addmm_(
                torch.stack([self.visible_offset, self.visible], dim=1),
                torch.stack([self.hidden, self._hidden_offset]),
                alpha=-1,
            )
        if rule.alpha:
            self.products.sub_(net.weights, alpha=rule.alpha)
        if rule.sparsity_cost:
            shortfall = rule.sparsity_target * batch_weight - self.activity
            self.hidden.add_(shortfall, alpha=rule.sparsity_cost)
        steps = {
            "weights": self._step("weights", self.products),
            "visible_bias": self._step("visible_bias", self.visible),
            "hidden_bias": self._step("hidden_bias", self.hidden),
        }
        if rule.center:
            steps["visible_bias"].addmv_(
                steps["weights"], self._hidden_offset, alpha=-1
            )
            steps["hidden_bias"].addmv_(
                steps["weights"].T, self.visible_offset, alpha=-1
            )
        for name, step in steps.items():
            self.values[name].add_(step)
            if name in self._fast:
                self._fast[name].mul_(rule.fast_decay).addcmul_(step, self.figures[2])
        self._hidden_offset.lerp_(self.activity / batch_weight, rule.offset_rate)
        self.clear()

    def remember(self, memory: Memory) -> None:
        memory.hidden_offset = download(self._hidden_offset)
        memory.fast_weights = {name: download(x) for name, x in self._fast.items()}
        memory.moments = {
            name: {moment: download(x) for moment, x in moments.items()}
            for name, moments in self._moments.items()
        }

    def _learn_noise(self) -> None:
        net, log_variance = self._net, self.values["noise_variance"]
        gradient = (
            net.noise_variance * self._squares / 2 - net.visible_bias * self.visible
        )
        gradient -= (net.weights * self.products).sum(1)
        step = self._step("noise_variance", gradient)
        log_variance.add_(step, alpha=self._rule.noise_pace).clamp_(*self._log_range)
        net.noise_variance.copy_(log_variance.exp())

    def _step(self, name: str, gradient: Tensor) -> Tensor:
        rule, moments = self._rule, self._moments[name]
        rate, epsilon = self.figures[0], self.figures[1]
        if rule.gradient_clip:
            gradient.clamp_(-rule.gradient_clip, rule.gradient_clip)
        if rule.adam:
            velocity = moments["velocity"].lerp_(gradient, 1 - rule.momentum)
            square = moments["square"].mul_(_SQUARE_DECAY)
            square.addcmul_(gradient, gradient, value=1 - _SQUARE_DECAY)
            return velocity.div(square.sqrt().add_(epsilon)).mul_(rate)
        if rule.momentum:
            gradient = moments["velocity"].mul_(rule.momentum).add_(gradient)
        return rate * gradient
