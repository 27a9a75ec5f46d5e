"""From the statistics of a batch to an update, as in ``training/gradients.pxd``."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..._utils.typing import Array
from ..interface import NOISE, MicroBatches, OptimizerState, UpdateRule
from .model import TorchModel, download, upload

_SQUARE_DECAY = 0.999  # It is the value in Adam's paper, and in the compiled engine.


def plan_updates(rule: UpdateRule, batches: MicroBatches, n_updates: int) -> Array:
    """Return a row of `Optimizer.scalars` for each micro-batch.

    Adam's corrections for its start at zero are folded into the rates and epsilon, as
    by `for_update` in ``training/optimizers.pxd``.
    """
    # This is the number, from 1, of the update that each micro-batch belongs to.
    count = n_updates + 1.0 + np.cumsum(batches.ends_batch) - batches.ends_batch
    root = np.sqrt(1 - _SQUARE_DECAY**count)
    rates = batches.learning_rates
    fast_ratios = rule.fast_rate / rates
    l1_rates = rates * np.minimum(count / rule.l1_warm_up, 1)
    if rule.adam:
        l1_rates *= root
        rates = rates * (root / (1 - rule.momentum**count))
    else:
        l1_rates /= 1 - rule.momentum
    scalars = [rates, rule.epsilon * root, fast_ratios, batches.batch_weights, l1_rates]
    return np.column_stack(scalars)


class Optimizer:
    """Sums a batch's statistics, and moves a model's parameters in place."""

    def __init__(
        self, net: TorchModel, state: OptimizerState, rule: UpdateRule
    ) -> None:
        def restore(role: str, name: str) -> Tensor:
            saved = state.slots.get(role, {}).get(name)
            if saved is None:
                return torch.zeros_like(self.values[name])
            return upload(saved, device)

        self._net = net
        self._rule = rule
        device = net.weights.device
        names = ["weights", "visible_bias", "hidden_bias"]
        self.values = {name: getattr(net, name) for name in names}
        # The logarithm of the noise variance is learned, which keeps that positive.
        self.values[NOISE] = net.noise_variance.log()
        self._learns_noise = NOISE in rule.learned
        if self._learns_noise:
            self._log_bounds = [upload(np.log(x), device) for x in rule.bounds[NOISE]]
        self._slots = {m: {k: restore(m, k) for k in self.values} for m in rule.moments}
        self._fast = {name: restore("fast", name) for name in names if rule.fast_rate}
        self._visible_offset = upload(rule.visible_offset, device)
        self._hidden_offset = upload(state.hidden_offset, device)
        self._firing_rates = upload(state.firing_rates, device)
        least = rule.least_firing_rates
        self._least_rates = None if least is None else upload(least, device)

        # What changes between updates is a tensor, so that one graph serves them all.
        # The names are views of its elements.
        self.scalars = net.weights.new_ones(5)
        self.rate, self._epsilon, self._fast_ratio, self._weight, self._l1_rate = (
            self.scalars.unbind()
        )

        # These are the sums over a batch. The model's rows have negative weights.
        self.products = torch.zeros_like(net.weights)
        self.visible = torch.zeros_like(net.visible_bias)
        self.hidden = torch.zeros_like(net.hidden_bias)
        self._squares = self.visible.clone()
        # These sum the data's rows alone.
        self._activity = self.hidden.clone()
        self._firing_weight = self.hidden.clone()

    def with_fast_weights(self) -> TorchModel:
        """Return the model plus its fast weights, if it has any."""
        sums = {name: self.values[name] + fast for name, fast in self._fast.items()}
        return self._net.replace(**sums)

    def add(self, u: Tensor, h: Tensor, weights: Tensor) -> None:
        """Add weighted rows of visible states and hidden means to the sums."""
        self.products.addmm_(u.T, h * weights[:, None])
        self.visible.addmv_(u.T, weights)
        self.hidden.addmv_(h.T, weights)
        if self._learns_noise:
            self._squares.addmv_(u.square().T, weights)

    def add_activity(self, h: Tensor, weights: Tensor) -> None:
        """Take in the hidden means of the data."""
        self._activity.addmv_(h.T, weights)
        if self._least_rates is not None:
            self._firing_weight.addmv_((h > 0).to(h.dtype).T, weights)

    def apply(self) -> None:
        """Update the model by the sums, and clear them for the next batch."""
        net = self._net
        rule = self._rule
        # The noise's gradient reads the products before they are centred or penalised.
        if self._learns_noise:
            self._learn_noise()
        # This subtracts both terms of the centring in one product of rank two.
        if rule.center:
            self.products.addmm_(
                torch.stack([self._visible_offset, self.visible], dim=1),
                torch.stack([self.hidden, self._hidden_offset]),
                alpha=-1,
            )
        if rule.alpha:
            self.products.sub_(net.weights, alpha=rule.alpha * (1 - rule.l1_ratio))
        if rule.sparsity_cost:
            shortfall = rule.sparsity_target * self._weight - self._activity
            self.hidden.add_(shortfall, alpha=rule.sparsity_cost)
        if self._least_rates is not None:
            self._firing_rates.lerp_(
                self._firing_weight / self._weight, rule.offset_rate
            )
            shortfall = (self._least_rates - self._firing_rates).clamp_(min=0)
            self.hidden.add_(shortfall * self._weight, alpha=rule.firing_cost)
        weights = self._step("weights", self.products)
        if rule.alpha and rule.l1_ratio:
            self._shrink(weights)
        visible = self._step("visible_bias", self.visible)
        hidden = self._step("hidden_bias", self.hidden)
        if rule.center:
            # The model is kept uncentred, so the biases make up for the weights' step.
            visible.addmv_(weights, self._hidden_offset, alpha=-1)
            hidden.addmv_(weights.T, self._visible_offset, alpha=-1)
        steps = {"weights": weights, "visible_bias": visible, "hidden_bias": hidden}
        for name, step in steps.items():
            self.values[name].add_(step)
            if name in self._fast:
                self._fast[name].mul_(rule.fast_decay).addcmul_(step, self._fast_ratio)
        self._hidden_offset.lerp_(self._activity / self._weight, rule.offset_rate)
        for sums in (
            self.products,
            self.visible,
            self.hidden,
            self._squares,
            self._activity,
            self._firing_weight,
        ):
            sums.zero_()

    def read_parameters(self) -> dict[str, Array]:
        """Copy out the parameters, under the names of `Model.parameters`."""
        return _download(self.values | {NOISE: self._net.noise_variance})

    def read_state(self, state: OptimizerState) -> OptimizerState:
        """Return ``state`` with copies of the slots and the hidden offset as of now."""
        slots = {role: _download(tensors) for role, tensors in self._slots.items()}
        if self._fast:
            slots["fast"] = _download(self._fast)
        if self._least_rates is not None:
            slots["firing_rate"] = {"hidden_bias": download(self._firing_rates)}
        return replace(state, hidden_offset=download(self._hidden_offset), slots=slots)

    def _learn_noise(self) -> None:
        """Update the log variance, by the gradient in ``training/gradients.pxd``."""
        net = self._net
        log_variance = self.values[NOISE]
        gradient = net.noise_variance * self._squares / 2
        gradient -= net.visible_bias * self.visible
        gradient -= (net.weights * self.products).sum(1)
        step = self._step(NOISE, gradient)
        log_variance.add_(step, alpha=self._rule.unit_rate_factor)
        log_variance.clamp_(*self._log_bounds)
        net.noise_variance.copy_(log_variance.exp())

    def _shrink(self, step: Tensor) -> None:
        """Add an L1 penalty's step to the weights', so that it stops at zero."""
        reach = self._rule.alpha * self._rule.l1_ratio * self._l1_rate
        if self._rule.adam:
            reach = reach / (self._slots["square"]["weights"].sqrt() + self._epsilon)
        # Soft thresholding takes the reach off each weight's size, or all of it.
        moved = self._net.weights + step
        torch.sub(moved - moved.clamp(-reach, reach), self._net.weights, out=step)

    def _step(self, name: str, gradient: Tensor) -> Tensor:
        """Take a gradient into the solver's moments, and return the step to make."""
        rule = self._rule
        slots = self._slots
        if rule.gradient_clip:
            gradient.clamp_(-rule.gradient_clip, rule.gradient_clip)
        if rule.adam:
            velocity = slots["velocity"][name].lerp_(gradient, 1 - rule.momentum)
            square = slots["square"][name].mul_(_SQUARE_DECAY)
            square.addcmul_(gradient, gradient, value=1 - _SQUARE_DECAY)
            return velocity.div(square.sqrt().add_(self._epsilon)).mul_(self.rate)
        if rule.momentum:
            gradient = slots["velocity"][name].mul_(rule.momentum).add_(gradient)
        return self.rate * gradient


def _download(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: download(tensor) for name, tensor in tensors.items()}
