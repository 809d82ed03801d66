"""Times the losses of the suite `gradients` in JAX on the CPU, at the same sizes, and prints a table.

It needs `pip install jax`. Its data have the suite's distributions, and not its bits.
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import logsumexp, sigmoid

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
RNG = np.random.default_rng(1)


def uniform(*shape, scale=1.0, dtype=np.float64):
    return jnp.asarray(RNG.uniform(-scale, scale, shape).astype(dtype))


def gmm(parameters, x):
    weights, means, factors = parameters
    diagonal = jnp.diagonal(factors, axis1=1, axis2=2)
    lower = jnp.tril(factors, -1) + jnp.exp(diagonal)[:, :, None] * jnp.eye(x.shape[1])
    scaled = (x[None] - means[:, None]) @ lower.transpose(0, 2, 1)
    terms = (weights + diagonal.sum(1))[:, None] - 0.5 * (scaled * scaled).sum(2)
    prior = 0.5 * (lower * lower).sum() - diagonal.sum()
    return logsumexp(terms, 0).sum() - len(x) * logsumexp(weights) + prior


def kmeans(centres, x):
    return ((x[:, None] - centres[None]) ** 2).sum(2).min(1).sum()


def lstm(parameters, text):
    layers, ends = parameters
    x = text[:-1] * ends[0]
    for w in layers:

        def step(state, x):
            hidden, cell = state
            cell = cell * sigmoid(x * w[0] + w[4]) + sigmoid(hidden * w[1] + w[5]) * jnp.tanh(hidden * w[3] + w[7])
            hidden = sigmoid(x * w[2] + w[6]) * jnp.tanh(cell)
            return (hidden, cell), hidden

        x = lax.scan(step, (jnp.zeros(text.shape[1]),) * 2, x)[1]
    scores = x * ends[1] + ends[2]
    return ((logsumexp(scores, 1)[:, None] - scores) * text[1:]).mean()


def bundle_adjustment(parameters, observations):
    (cameras, points, weights), (camera, point, features) = parameters, observations
    angle = jnp.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
    seen = jnp.hstack([cameras[:, :3] / angle, cameras[:, 3:], jnp.cos(angle), jnp.sin(angle)])[camera]
    axis, x, cos, sin = seen[:, :3], points[point] - seen[:, 3:6], seen[:, 11:12], seen[:, 12:]
    turned = x * cos + jnp.cross(axis, x) * sin + axis * (axis * x).sum(1, keepdims=True) * (1 - cos)
    flat = turned[:, :2] / turned[:, 2:]
    square = (flat * flat).sum(1)
    gaps = flat * ((square * (seen[:, 9] + square * seen[:, 10]) + 1) * seen[:, 6])[:, None] + seen[:, 7:9] - features
    return (weights**2 * (gaps * gaps).sum(1) + (weights**2 - 1) ** 2).sum()


def perceptron(layers, batch):
    (w1, b1, w2, b2), (x, labels) = layers, batch
    scores = jnp.maximum(x @ w1 + b1, 0) @ w2 + b2
    return (logsumexp(scores, 1) - jnp.take_along_axis(scores, labels[:, None], 1)[:, 0]).mean()


def misfit(first, rates, target):
    def step(u, _):
        p = jnp.pad(u, 1, "edge")
        return u + (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u) * rates, None

    return ((lax.scan(step, first, length=1000)[0] - target) ** 2).sum()


def spectrum(signal, data):
    window, target = data
    z = jnp.fft.rfft(signal * window)
    return ((jnp.sqrt(z.real**2 + z.imag**2) - target) ** 2).sum()


def losses():
    """The name of each, its function, its parameters and its data."""
    count, plate = 127_372, (128, 128)
    observations = (RNG.integers(49, size=count), np.arange(count) // 4, uniform(count, 2))
    scene = (uniform(49, 11, scale=0.2), uniform(count // 4, 3) + jnp.array([0, 0, 4]), uniform(count))
    layers = [uniform(*shape, scale=0.05, dtype=np.float32) for shape in [(784, 256), (256,), (256, 10), (10,)]]
    return [
        ("log_sum_exp", lambda x, _: logsumexp(x), uniform(1_280_000), None),
        ("gmm", gmm, (uniform(25), uniform(25, 32), uniform(25, 32, 32, scale=0.1)), uniform(2000, 32)),
        ("kmeans", kmeans, uniform(96, 32), uniform(10_000, 32)),
        ("lstm", lstm, (uniform(4, 8, 14), uniform(3, 14)), (uniform(4097, 14) > 0).astype(np.float64)),
        ("bundle_adjustment", bundle_adjustment, scene, observations),
        ("perceptron", perceptron, layers, (uniform(512, 784, dtype=np.float32), RNG.integers(10, size=512))),
        ("heat", lambda first, target: misfit(first, 0.01, target), uniform(*plate), uniform(*plate)),
        ("heat_conductivity", lambda rates, ends: misfit(ends[0], rates, ends[1]), 0.01 * (1.5 + uniform(*plate)), uniform(2, *plate)),
        ("spectrum", spectrum, uniform(1024, 1024), (jnp.sin(jnp.pi * jnp.arange(1024) / 1024) ** 2, uniform(1024, 513))),
    ]


def milliseconds(function, *arguments):
    """The median of some calls, after one that compiles."""
    compiled, times = jax.jit(function), []
    for _ in range(16):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


if __name__ == "__main__":
    print(f"| JAX {jax.__version__} | Value | Value and gradient |\n|---|---|---|")
    for name, loss, parameters, data in losses():
        arguments = jax.device_put((parameters, data))
        print(f"| `{name}` | {milliseconds(loss, *arguments):.2f} ms | {milliseconds(jax.value_and_grad(loss), *arguments):.2f} ms |")
