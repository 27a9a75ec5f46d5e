"""From the statistics of a batch to an update, as in ``training/gradients.pxd``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._utils.typing import Array
from ..interface import MicroBatches, OptimizerState, UpdateRule
from .model import TorchModel, download, upload

_SQUARE_DECAY = 0.999
_NOISE = "visible_noise_variance"  # its logarithm is learned


def plan_updates(rule: UpdateRule, batches: MicroBatches, n_updates: int) -> Array:
    """Give each micro-batch's `Optimizer.scalars`, with Adam's corrections in them."""
    count = n_updates + 1.0 + np.cumsum(batches.ends_batch) - batches.ends_batch
    root, rates = np.sqrt(1 - _SQUARE_DECAY**count), batches.learning_rates
    fast_ratios = rule.fast_rate / rates
    l1_rates = rates * np.minimum(count / rule.l1_warm_up, 1)
    l1_rates *= root if rule.adam else 1 / (1 - rule.momentum)
    rates = rates * (root / (1 - rule.momentum**count) if rule.adam else 1)
    scalars = [rates, rule.epsilon * root, fast_ratios, batches.batch_weights, l1_rates]
    return np.column_stack(scalars)


class Optimizer:
    """Sums a batch's statistics, and moves a model's parameters in place."""

    def __init__(
        self, net: TorchModel, state: OptimizerState, rule: UpdateRule
    ) -> None:
        def restore(slot: str, name: str) -> Tensor:
            saved, like = state.slots.get(slot, {}).get(name), self.values[name]
            return torch.zeros_like(like) if saved is None else upload(saved, device)

        self._net, self._rule, device = net, rule, net.weights.device
        names = ["weights", "visible_bias", "hidden_bias"]
        self.values = {name: getattr(net, name) for name in names}
        self.values[_NOISE] = net.noise_variance.log()
        self._slots = {m: {k: restore(m, k) for k in self.values} for m in rule.moments}
        self._fast = {name: restore("fast", name) for name in names if rule.fast_rate}
        self.visible_offset = upload(rule.visible_offset, device)
        self._hidden_offset = upload(state.hidden_offset, device)
        floor, ceiling = rule.bounds.get(_NOISE, np.ones((2, len(net.weights))))
        self._learns_noise = bool((floor < ceiling).any())
        self._log_range = upload(np.log(floor), device), upload(np.log(ceiling), device)
        # What changes between updates is a tensor, so that one graph serves them all.
        self.scalars = net.weights.new_ones(5)
        self.products = torch.zeros_like(net.weights)
        self.visible = torch.zeros_like(net.visible_bias)
        self.hidden = torch.zeros_like(net.hidden_bias)
        self._squares, self.activity = self.visible.clone(), self.hidden.clone()
        self._firing_weight, least = self.hidden.clone(), rule.least_firing_rates
        self._firing_rates = upload(state.firing_rates, device)
        self._least_rates = None if least is None else upload(least, device)

    def with_fast_weights(self) -> TorchModel:
        """Give the model plus its fast weights, if it has any."""
        sums = {name: self.values[name] + fast for name, fast in self._fast.items()}
        return self._net.replace(**sums)

    def add(self, u: Tensor, h: Tensor, weights: Tensor) -> None:
        self.products.addmm_(u.T, h * weights[:, None])
        self.visible.addmv_(u.T, weights)
        self.hidden.addmv_(h.T, weights)
        if self._learns_noise:
            self._squares.addmv_(u.square().T, weights)

    def add_activity(self, h: Tensor, weights: Tensor) -> None:
        """Take in the hidden means of the data."""
        self.activity.addmv_(h.T, weights)
        if self._least_rates is not None:
            self._firing_weight.addmv_((h > 0).to(h.dtype).T, weights)

    def clear(self) -> None:
        first_order = (self.visible, self.hidden, self.activity, self._firing_weight)
        for sums in (*first_order, self.products, self._squares):
            sums.zero_()

    def apply(self) -> None:
        net, rule, batch_weight = self._net, self._rule, self.scalars[3]
        if self._learns_noise:
            self._learn_noise()
        if rule.center:
            self.products.addmm_(
                torch.stack([self.visible_offset, self.visible], dim=1),
                torch.stack([self.hidden, self._hidden_offset]),
                alpha=-1,
            )
        if rule.alpha:
            self.products.sub_(net.weights, alpha=rule.alpha * (1 - rule.l1_ratio))
        if rule.sparsity_cost:
            shortfall = rule.sparsity_target * batch_weight - self.activity
            self.hidden.add_(shortfall, alpha=rule.sparsity_cost)
        if self._least_rates is not None:
            self._firing_rates.lerp_(
                self._firing_weight / batch_weight, rule.offset_rate
            )
            shortfall = (self._least_rates - self._firing_rates).clamp_(min=0)
            self.hidden.add_(shortfall * batch_weight, alpha=rule.firing_cost)
        weights = self._step("weights", self.products)
        if rule.alpha and rule.l1_ratio:
            self._shrink(weights)
        visible = self._step("visible_bias", self.visible)
        hidden = self._step("hidden_bias", self.hidden)
        if rule.center:
            visible.addmv_(weights, self._hidden_offset, alpha=-1)
            hidden.addmv_(weights.T, self.visible_offset, alpha=-1)
        steps = {"weights": weights, "visible_bias": visible, "hidden_bias": hidden}
        for name, step in steps.items():
            self.values[name].add_(step)
            if name in self._fast:
                self._fast[name].mul_(rule.fast_decay).addcmul_(step, self.scalars[2])
        self._hidden_offset.lerp_(self.activity / batch_weight, rule.offset_rate)
        self.clear()

    def results(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Give the parameters, and those fields of `OptimizerState` that are here."""
        parameters = _download(self.values | {_NOISE: self._net.noise_variance})
        slots = self._slots | ({"fast": self._fast} if self._fast else {})
        if self._least_rates is not None:
            slots["firing_rate"] = {"hidden_bias": self._firing_rates}
        return parameters, {
            "hidden_offset": download(self._hidden_offset),
            "slots": {slot: _download(tensors) for slot, tensors in slots.items()},
        }

    def _learn_noise(self) -> None:
        net, log_variance = self._net, self.values[_NOISE]
        gradient = net.noise_variance * self._squares / 2
        gradient -= net.visible_bias * self.visible
        gradient -= (net.weights * self.products).sum(1)
        step = self._step(_NOISE, gradient)
        log_variance.add_(step, alpha=self._rule.unit_rate_factor)
        log_variance.clamp_(*self._log_range)
        net.noise_variance.copy_(log_variance.exp())

    def _shrink(self, step: Tensor) -> None:
        """Add an L1 penalty's step to the weights', so that it stops at zero."""
        reach = self._rule.alpha * self._rule.l1_ratio * self.scalars[4]
        if self._rule.adam:
            reach = reach / (self._slots["square"]["weights"].sqrt() + self.scalars[1])
        moved = self._net.weights + step
        torch.sub(moved - moved.clamp(-reach, reach), self._net.weights, out=step)

    def _step(self, name: str, gradient: Tensor) -> Tensor:
        rule, slots = self._rule, self._slots
        rate, epsilon = self.scalars[0], self.scalars[1]
        if rule.gradient_clip:
            gradient.clamp_(-rule.gradient_clip, rule.gradient_clip)
        if rule.adam:
            velocity = slots["velocity"][name].lerp_(gradient, 1 - rule.momentum)
            square = slots["square"][name].mul_(_SQUARE_DECAY)
            square.addcmul_(gradient, gradient, value=1 - _SQUARE_DECAY)
            return velocity.div(square.sqrt().add_(epsilon)).mul_(rate)
        if rule.momentum:
            gradient = slots["velocity"][name].mul_(rule.momentum).add_(gradient)
        return rate * gradient


def _download(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: download(tensor) for name, tensor in tensors.items()}
