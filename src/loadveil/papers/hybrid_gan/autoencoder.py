"""A convolutional denoising auto-encoder with skip connections, trained by JAX.

Two strided layers encode a window of 64 readings into 4 code vectors, and two transposed layers
decode them. The output is a correction to the logarithm of each reading.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from loadveil.grid import Floats
from loadveil.progress import track_progress
from loadveil.releases.gan.network import Array, Weights

WINDOW = 64
_STRIDE = 4
_WIDTHS = (24, 32, 48)  # channels at each reading, at each 4 and at each 16
_BATCH = 32
_LEARNING_RATE = 1e-2
_CHUNK_WINDOWS = 1024


def train_autoencoder(
    features: Floats, target: Floats, steps: int, rng: np.random.Generator
) -> Weights:
    """Minimise the absolute error from ``target``, which is NaN where it is unknown."""
    full, middle, code = _WIDTHS
    shapes = {
        "input": (features.shape[1], full),
        "encode1": (_STRIDE * full, middle),
        "encode2": (_STRIDE * middle, code),
        "decode2": (code, _STRIDE * middle),
        "decode1": (middle, _STRIDE * full),
        "output": (full, 1),
    }
    weights = {
        name: np.vstack([rng.normal(0, rows**-0.5, (rows, columns)), np.zeros(columns)])
        for name, (rows, columns) in shapes.items()
    }
    weights["output"] *= 0  # the untrained network changes nothing
    known = np.flatnonzero(~np.isnan(target))
    starts = rng.choice(known, (steps, _BATCH, 1)) - WINDOW // 2
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    state = weights, _initialise_moments(weights)
    # Batches are gathered here, so that one compiled step serves every length and step count.
    for start in track_progress(starts, "Training the auto-encoder"):
        rows = np.clip(start + np.arange(WINDOW), 0, len(target) - 1)
        state = _run_step(*state, features[rows], target[rows], steps)
    trained: Weights = jax.device_get(state[0])
    return trained


def apply_autoencoder(weights: Weights, features: Floats) -> Floats:
    """Return one output for each row of ``features``."""
    padded = np.pad(features, ((0, -len(features) % WINDOW), (0, 0)), mode="edge")
    windows = padded.reshape(-1, WINDOW, features.shape[1])
    chunks = np.split(windows, range(_CHUNK_WINDOWS, len(windows), _CHUNK_WINDOWS))
    return np.concat([_run_layers(weights, chunk) for chunk in chunks]).ravel()[: len(features)]


def _run_layers(weights: Weights, windows: Array) -> Array:
    xp, count = windows.__array_namespace__(), len(windows)

    def apply_layer(name: str, signal: Array, channels: int) -> Array:
        """The kernel's length equals its stride, so a convolution is a reshape and a product."""
        kernel, bias = weights[name][:-1], weights[name][-1]
        output = signal.reshape(count, -1, len(kernel)) @ kernel + bias
        return output.reshape(count, -1, channels)

    def activate(signal: Array) -> Array:
        return xp.maximum(signal, 0.2 * signal)

    full = activate(apply_layer("input", windows, _WIDTHS[0]))
    middle = activate(apply_layer("encode1", full, _WIDTHS[1]))
    code = activate(apply_layer("encode2", middle, _WIDTHS[2]))
    middle = activate(middle + apply_layer("decode2", code, _WIDTHS[1]))
    full = activate(full + apply_layer("decode1", middle, _WIDTHS[0]))
    return apply_layer("output", full, 1)[..., 0]


def _create_adam(steps: Array = 1) -> optax.GradientTransformation:
    return optax.adam(lambda step: _LEARNING_RATE * (1 - step / steps))


_initialise_moments = jax.jit(_create_adam().init)


@jax.jit
def _run_step(weights: Weights, moments: Any, windows: Array, target: Array, steps: Array) -> Any:
    def compute_loss(weights: Weights) -> Array:
        error = _run_layers(weights, windows) - jnp.nan_to_num(target)
        return jnp.mean(jnp.abs(error) * ~jnp.isnan(target))

    update, moments = _create_adam(steps).update(jax.grad(compute_loss)(weights), moments)
    return optax.apply_updates(weights, update), moments
