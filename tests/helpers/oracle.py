"""The engine's arithmetic in plain float64 NumPy, with the same random numbers."""

import itertools

import numpy as np
from scipy import stats

from sklearn_exprbm._model.layer import Layer
from sklearn_exprbm._model.rbm import Model
from sklearn_exprbm.units import Gaussian, Poisson
from sklearn_exprbm.units._builtin import BUILTIN_UNITS
from sklearn_exprbm.units._names import get_unit

SEED = 0x0123456789ABCDEF
UNITS = list(BUILTIN_UNITS)
HIDDEN_UNITS = [*UNITS, "sharp_softplus"]
ROTATIONS = [
    (10, 26),
    (11, 21),
    (13, 27),
    (23, 5),
    (6, 20),
    (17, 11),
    (25, 10),
    (18, 20),
]


def threefry(counter, key, n_rounds=12):
    keys = [*key, 0x1BD11BDA ^ key[0] ^ key[1] ^ key[2] ^ key[3]]
    mask = np.uint64(2**32 - 1)
    x = [
        (np.asarray(c, np.uint64) + np.uint64(k)) & mask
        for c, k in zip(counter, key, strict=True)
    ]
    for i in range(n_rounds):
        pairs = [(0, 3), (2, 1)] if i % 2 else [(0, 1), (2, 3)]
        for (a, b), shift in zip(pairs, ROTATIONS[i % 8], strict=True):
            x[a] = (x[a] + x[b]) & mask
            x[b] = ((x[b] << np.uint64(shift)) | (x[b] >> np.uint64(32 - shift))) & mask
            x[b] = x[b] ^ x[a]
        if i % 4 == 3:
            n = i // 4 + 1
            extra = [keys[(n + j) % 5] + n * (j == 3) for j in range(4)]
            x = [(x[j] + np.uint64(extra[j])) & mask for j in range(4)]
    return x


class Draws:
    """Samples a layer as the engine does, one draw after another."""

    def __init__(self, seed):
        self.seed, self.count = seed, 0

    def bits(self, n_rows, size, use):
        n_panels = -(-size // 64)
        rows, indices = np.indices((n_rows, 16 * n_panels))
        key = [self.seed % 2**32, self.seed >> 32, use, 0]
        words = threefry([indices, rows, self.count, 0], key)
        return np.concatenate([w.reshape(n_rows, n_panels, 16) for w in words], axis=2)

    def uniform(self, shape, use):
        bits = self.bits(*shape, use).reshape(shape[0], -1)[:, : shape[1]]
        return (bits >> np.uint64(8)) / 2**24

    def normal(self, shape):
        bits = self.bits(*shape, use=1)
        u = (bits >> np.uint64(8)) / 2**24
        radius = np.sqrt(-2 * np.log1p(-u[..., :32]))
        angle = np.pi * (u[..., 32:] - 0.5)
        side = np.where(bits[..., 32:] % 2, -1, 1)
        z = np.concatenate([radius * np.sin(angle), side * radius * np.cos(angle)], 2)
        return z.reshape(shape[0], -1)[:, : shape[1]]

    def sample(self, layer, x, noise_variance=1.0):
        mean = layer.activation(x)
        out = mean + np.sqrt(layer.variance(x) * noise_variance) * self.normal(x.shape)
        for unit, columns in layer.columns.items():
            if isinstance(unit, Poisson):
                u = self.uniform(x.shape, use=2)[:, columns]
                out[:, columns] = np.maximum(stats.poisson.ppf(u, mean[:, columns]), 0)
            elif unit.name == "nrelu":
                out[:, columns] = np.maximum(out + x - mean, 0)[:, columns]
            elif unit.is_discrete:
                u, low = self.uniform(x.shape, use=0)[:, columns], unit.bounds[0]
                out[:, columns] = low + (u < mean[:, columns] - low)
        self.count += 1
        return out


def random_model(visible, hidden, scale=0.1, seed=0):
    """Make a model from two lists of unit names, which clips only far away."""
    rng = np.random.default_rng(seed)
    visible, hidden = (
        Layer.from_runs(
            entry if isinstance(entry, tuple) else (get_unit(entry), 1)
            for entry in names
        )
        for names in (visible, hidden)
    )
    is_gaussian = visible.describe(lambda unit: isinstance(unit, Gaussian))
    far = np.full(visible.size, 1e15)
    weights = rng.normal(0, scale, (visible.size, hidden.size))
    return Model(visible, hidden, weights, -far, far).with_parameters(
        visible_bias=rng.normal(0, 0.5, visible.size),
        hidden_bias=rng.normal(0, 0.5, hidden.size),
        visible_noise_variance=np.where(
            is_gaussian, rng.uniform(0.5, 0.9, visible.size), 1
        ),
    )


def hidden_inputs(model, v):
    return model.hidden.bias + v / model.visible.dispersion @ model.weights


def sample_visible(model, h, draws):
    x = model.visible.bias + h @ model.weights.T
    v = draws.sample(model.visible, x, model.visible.dispersion)
    return np.clip(v, model.low, model.high)


def binary_rows(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def moved(model, steps):
    return model.with_parameters(
        **{k: model.parameters[k] + x for k, x in steps.items()}
    )


class PlainLearner:
    """Contrastive divergence, written from the centred energy."""

    def __init__(self, model, rule, seed, hidden_offset, n_chains):
        self.model, self.rule, self.draws = model, rule, Draws(seed)
        self.hidden_offset = hidden_offset.copy()
        self.chains = np.zeros((n_chains, model.hidden.size))
        self.velocity, self.square, self.n_updates = {}, {}, 0
        self.firing_rates = np.full(model.hidden.size, 0.5)
        self.fast = dict.fromkeys(["weights", "visible_bias", "hidden_bias"], 0)

    def chain_model(self):
        return moved(self.model, self.fast)

    def positive_rows(self, v):
        if not self.rule.samples_data:
            return v
        layer = self.model.visible
        is_binary = layer.describe(lambda unit: unit.name in ("bernoulli", "tanh"))
        low = np.where(is_binary, layer.bounds[0], 0)
        bits = self.draws.uniform(v.shape, use=0) < v - low
        self.draws.count += 1
        return np.where(is_binary, low + bits, v)

    def negative_rows(self, v):
        model, rule, n = self.chain_model(), self.rule, len(v)
        is_due = rule.restart_period and self.n_updates % rule.restart_period == 0
        k = n if is_due else int(rule.restart_share * n)
        if k:
            self.chains[:k] = self.draws.sample(
                model.hidden, hidden_inputs(model, v[:k])
            )
        for step in range(rule.n_gibbs_steps):
            if rule.persistent and step == 0:
                h = self.chains[:n]
            else:
                h = self.draws.sample(model.hidden, hidden_inputs(model, v))
            v = sample_visible(model, h, self.draws)
        if rule.persistent:
            self.chains[:n] = self.draws.sample(model.hidden, hidden_inputs(model, v))
        return v

    def statistics(self, v, weights, driver):
        model, center = self.model, self.rule.center
        h = model.hidden.activation(hidden_inputs(driver, v))
        u = v / model.visible.dispersion
        centred_u = u - center * self.rule.visible_offset
        centred_h = h - center * self.hidden_offset
        noise = (v - model.visible.bias) ** 2 / 2 / model.visible.dispersion
        return {
            "weights": centred_u.T * weights @ centred_h,
            "visible_bias": weights @ u,
            "hidden_bias": weights @ h,
            "log_variance": weights @ (noise - u * (h @ model.weights.T)),
        }

    def step(self, name, gradient, rate):
        rule, t = self.rule, self.n_updates
        if rule.gradient_clip:
            gradient = np.clip(gradient, -rule.gradient_clip, rule.gradient_clip)
        beta, velocity = rule.momentum, self.velocity.get(name, 0)
        if not rule.adam:
            self.velocity[name] = beta * velocity + gradient
            return rate * self.velocity[name]
        self.velocity[name] = beta * velocity + (1 - beta) * gradient
        self.square[name] = 0.999 * self.square.get(name, 0) + 0.001 * gradient**2
        spread = np.sqrt(self.square[name] / (1 - 0.999**t))
        return rate * self.velocity[name] / (1 - beta**t) / (spread + self.rule.epsilon)

    def shrunk(self, step, rate):
        """Add the step that a steady gradient of the L1 penalty's size would take."""
        rule, after = self.rule, self.model.weights + step
        reach = rate * rule.alpha * rule.l1_ratio
        reach *= np.minimum(self.n_updates / rule.l1_warm_up, 1)
        if rule.adam:
            square = self.square["weights"] / (1 - 0.999**self.n_updates)
            reach = reach / (np.sqrt(square) + self.rule.epsilon)
        else:
            reach /= 1 - rule.momentum
        return step - np.sign(after) * np.minimum(abs(after), reach)

    def update(self, pieces, weights, rate):
        model, rule = self.model, self.rule
        phases = []
        for piece in pieces:
            v = self.positive_rows(piece)
            phases.append((v, self.negative_rows(v)))
        data, fantasy = (np.vstack(rows) for rows in zip(*phases, strict=True))
        fires = model.hidden.activation(hidden_inputs(model, data)) > 0
        data = self.statistics(data, weights, model)
        fantasy = self.statistics(fantasy, weights, self.chain_model())
        gradient = {name: data[name] - fantasy[name] for name in data}
        gradient["weights"] -= rule.alpha * (1 - rule.l1_ratio) * model.weights
        gradient["hidden_bias"] += rule.sparsity_cost * (
            rule.sparsity_target * weights.sum() - data["hidden_bias"]
        )
        if rule.least_firing_rates is not None:
            latest = weights @ fires / weights.sum()
            self.firing_rates += rule.offset_rate * (latest - self.firing_rates)
            shortfall = np.maximum(rule.least_firing_rates - self.firing_rates, 0)
            gradient["hidden_bias"] += rule.firing_cost * weights.sum() * shortfall
        self.n_updates += 1
        step = {name: self.step(name, g, rate) for name, g in gradient.items()}
        step["weights"] = self.shrunk(step["weights"], rate)
        step["weights"][:, : rule.n_fixed] = step["hidden_bias"][: rule.n_fixed] = 0
        if rule.center:
            step["visible_bias"] -= step["weights"] @ self.hidden_offset
            step["hidden_bias"] -= rule.visible_offset @ step["weights"]
        activity = data["hidden_bias"] / weights.sum()
        self.hidden_offset += rule.offset_rate * (activity - self.hidden_offset)
        variance = model.visible.dispersion * np.exp(
            rule.unit_rate_factor * step.pop("log_variance")
        )
        variance = np.clip(variance, *rule.bounds["visible_noise_variance"])
        self.model = moved(model, step).with_parameters(visible_noise_variance=variance)
        for name, change in step.items():
            self.fast[name] = (
                rule.fast_decay * self.fast[name] + rule.fast_rate / rate * change
            )
