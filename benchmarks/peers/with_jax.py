"""JAX, with ``jit`` over ``scan``. Compilation is not timed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import ADAM_RATE, RATE, Work


def _bernoulli(key: jax.Array, p: jax.Array) -> jax.Array:
    return (jax.random.uniform(key, p.shape) < p).astype(p.dtype)


def _start(n_visible: int, n_hidden: int) -> tuple[jax.Array, ...]:
    W = 0.01 * jax.random.normal(jax.random.key(1), (n_visible, n_hidden))
    return W, jnp.zeros(n_visible), jnp.zeros(n_hidden)


def _scan(step: Callable[..., Any], state: Any, inputs: np.ndarray) -> Work:
    keys = jax.random.split(jax.random.key(0), (len(inputs), 2))

    def run(state: Any, inputs: Any) -> Any:
        return jax.lax.scan(lambda s, x: (step(s, *x), None), state, inputs)[0]

    arguments = (state, (keys, jnp.asarray(inputs)))
    compiled = jax.jit(run).lower(*arguments).compile()
    return lambda: jax.block_until_ready(compiled(*arguments))


def _product(dtype: str) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """Give a product that reads ``dtype``, and sums in float32."""
    return lambda a, b: jnp.matmul(
        a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32
    )


def _batches(X: np.ndarray, size: int) -> np.ndarray:
    return X[: len(X) // size * size].reshape(-1, size, X.shape[1])


def binary(
    X: np.ndarray, n_hidden: int, batch_size: int, dtype: str = "float32"
) -> Work:
    dot = _product(dtype)

    def step(state: Any, keys: jax.Array, v: jax.Array) -> Any:
        W, a, c, h = state
        fantasy = _bernoulli(keys[0], jax.nn.sigmoid(dot(h, W.T) + a))
        both = jnp.concatenate([v, fantasy])
        means = jax.nn.sigmoid(dot(both, W) + c)
        signed = signs[:, None] * means
        h = _bernoulli(keys[1], means[batch_size:])
        return W + dot(both.T, signed), a + signs @ both, c + signed.sum(0), h

    signs = jnp.repeat(jnp.array([RATE, -RATE]), batch_size) / batch_size
    state = (*_start(X.shape[1], n_hidden), jnp.zeros((batch_size, n_hidden)))
    return _scan(step, state, _batches(X, batch_size))


def gaussian(
    X: np.ndarray, n_hidden: int, batch_size: int, dtype: str = "float32"
) -> Work:
    dot = _product(dtype)

    def step(state: Any, keys: jax.Array, v: jax.Array) -> Any:
        (W, a, c), velocity, square, offset, t = state
        means = jax.nn.relu(dot(v, W) + c)
        h = means + (means > 0) * jax.random.normal(keys[0], means.shape)
        fantasy = dot(h - offset, W.T) + a + jax.random.normal(keys[1], v.shape)
        signed = jnp.concatenate(
            [means - offset, offset - jax.nn.relu(dot(fantasy, W) + c)]
        )
        signed /= batch_size
        both = jnp.concatenate([v, fantasy])
        gradient = dot(both.T, signed), (v - fantasy).mean(0), signed.sum(0)
        velocity = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, velocity, gradient)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
        rate = ADAM_RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        parameters = jax.tree.map(
            lambda p, m, s: p + rate * m / (jnp.sqrt(s) + 1e-8),
            *((W, a, c), velocity, square),
        )
        offset += 0.05 * (means.mean(0) - offset)
        return parameters, velocity, square, offset, t + 1

    parameters = _start(X.shape[1], n_hidden)
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    state = (parameters, zeros, zeros, jnp.zeros(n_hidden), jnp.float32(1))
    return _scan(step, state, _batches(X, batch_size))


def gibbs(parameters: list[np.ndarray], start: np.ndarray, n_steps: int) -> Work:
    def step(v: jax.Array, keys: jax.Array, _: jax.Array) -> jax.Array:
        h = _bernoulli(keys[0], jax.nn.sigmoid(v @ W + c))
        return _bernoulli(keys[1], jax.nn.sigmoid(h @ W.T + a))

    W, a, c = map(jnp.asarray, parameters)
    return _scan(step, jnp.asarray(start), np.zeros(n_steps))
