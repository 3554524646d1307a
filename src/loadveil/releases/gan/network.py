"""The 1-D convolutional generator and discriminator (Desai et al. 2022, section 4.4).

Signals are ``[window, reading, channel]``. Every kernel has two taps and is written as matrix
products, which a CPU runs far faster than a convolution inside a compiled loop. The functions take
NumPy or JAX arrays alike, so a trained generator runs without JAX.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadveil.grid import Floats, Ints, Mask
from loadveil.progress import track_progress

type Array = Any
"""A NumPy or a JAX array."""
type Weights = Mapping[str, Array]

WINDOW = 32
"""Readings in a training window."""
EXAMPLES = 8192
"""Windows drawn for training, so that its time and memory do not grow with the file."""
REACH = 3
"""The generator's three layers look this many readings back."""
FILTERS = 32
LATENT = 8
CLOCK = 120
"""One-hot minute, then one-hot second."""
_CHUNK = 2048
_SLOW_LATENT = (4, 16, 64)  # readings between fresh draws, for the channels that drift


class TrainingWindows(NamedTuple):
    """Real windows. ``plan`` and ``tick`` begin ``REACH`` readings before ``readings`` do."""

    readings: Array
    plan: Array
    tick: Array


def initialise_weights(plan_channels: int, rng: np.random.Generator) -> tuple[Weights, Weights]:
    """An untrained generator and discriminator."""

    def create_layers(inputs: int, outputs: int) -> dict[str, NDArray[np.float32]]:
        sizes = (inputs, FILTERS, FILTERS, outputs)
        weights: dict[str, Floats] = {"clock": np.zeros((CLOCK, FILTERS))}
        for layer in range(3):
            shape = (2, sizes[layer], sizes[layer + 1])
            weights[f"kernel{layer}"] = rng.normal(0, (2 * sizes[layer]) ** -0.5, shape)
            weights[f"gain{layer}"] = np.ones(sizes[layer + 1])
            weights[f"bias{layer}"] = np.zeros(sizes[layer + 1])
        return {name: values.astype(np.float32) for name, values in weights.items()}

    generator = create_layers(LATENT + plan_channels, 1)
    generator["kernel2"] *= 0.2  # start well inside the sigmoid's slope
    discriminator = create_layers(1 + plan_channels, FILTERS)
    discriminator["verdict"] = rng.normal(0, FILTERS**-0.5, FILTERS).astype(np.float32)
    return generator, discriminator


def sample_latent(readings: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """The vector Z for each reading. Some channels drift, as three short kernels could not."""
    noise = rng.standard_normal((readings, LATENT), np.float32)
    for channel, span in enumerate(_SLOW_LATENT):
        knots = np.arange(-rng.integers(span), readings + span, span)
        noise[:, channel] = np.interp(np.arange(readings), knots, rng.standard_normal(len(knots)))
    return noise


def generate(weights: Weights, noise: Array, plan: Array, tick: Array) -> tuple[Array, Weights]:
    """Readings between 0 and 1, ``REACH`` fewer than the inputs, and the batch's statistics.

    ``tick`` counts readings, and gives the minute and second. Statistics that ``weights`` holds
    are used in place of the batch's own, so that a reading does not depend on its batch.
    """
    xp = noise.__array_namespace__()
    statistics: dict[str, Array] = {}
    signal = xp.concat([noise, plan], axis=-1)
    for layer in range(2):
        signal = _convolve_transposed(signal, weights[f"kernel{layer}"])
        if layer == 0:
            signal = signal + _embed_clock(tick[:, 1:], weights["clock"])
        signal = _apply_leaky_relu(_normalise_batch(signal, weights, layer, statistics))
    logit = _convolve_transposed(signal, weights["kernel2"]) * weights["gain2"] + weights["bias2"]
    return 0.5 + 0.5 * xp.tanh(0.5 * logit[..., 0]), statistics


def generate_series(
    weights: Weights, plans: Mask, span: Ints, tick: Array, rng: np.random.Generator
) -> Floats:
    """A trained generator's output of any length; reading i follows ``plans[span[i]]``."""
    output = np.empty(len(span))
    noise = sample_latent(REACH, rng)
    for first in track_progress(range(0, len(span), _CHUNK), "Generating"):
        rows = np.maximum(np.arange(first - REACH, min(first + _CHUNK, len(span))), 0)
        noise = np.concat([noise[-REACH:], sample_latent(len(rows) - REACH, rng)])
        plan = plans[span[rows]].astype(np.float32)
        chunk, _ = generate(weights, noise[None], plan[None], tick[None, rows])
        output[first : first + _CHUNK] = chunk[0]
    return output


def discriminate(weights: Weights, readings: Array, plan: Array, tick: Array) -> Array:
    """The logit that each stretch of 8 readings is real; the loss applies the sigmoid."""
    xp = readings.__array_namespace__()
    signal = xp.concat([8 * (readings[..., None] - 0.5), plan], axis=-1)
    clock = _embed_clock(tick[:, ::2], weights["clock"])
    signal = _convolve_strided(signal, weights["kernel0"]) + clock
    signal = _apply_leaky_relu(signal + weights["bias0"])
    for layer in (1, 2):
        signal = _convolve_strided(signal, weights[f"kernel{layer}"])
        signal = _apply_leaky_relu(_normalise_batch(signal, weights, layer, {}))
    return signal @ weights["verdict"]


def _convolve_transposed(signal: Array, kernel: Array) -> Array:
    """Stride 1, which leaves no seam or checkerboard in a series of any length."""
    return signal[:, 1:] @ kernel[0] + signal[:, :-1] @ kernel[1]


def _convolve_strided(signal: Array, kernel: Array) -> Array:
    windows, readings, channels = signal.shape
    return signal.reshape(windows, readings // 2, 2 * channels) @ kernel.reshape(2 * channels, -1)


def _embed_clock(tick: Array, kernel: Array) -> Array:
    """The one-hot minute and second times their kernel, which is to pick two of its rows."""
    return kernel[tick // 60 % 60] + kernel[60 + tick % 60]


def _normalise_batch(
    signal: Array, weights: Weights, layer: int, statistics: dict[str, Array]
) -> Array:
    mean, variance = f"mean{layer}", f"variance{layer}"
    statistics[mean] = weights[mean] if mean in weights else signal.mean(axis=(0, 1))
    centred = signal - statistics[mean]
    statistics[variance] = (
        weights[variance] if variance in weights else (centred**2).mean(axis=(0, 1))
    )
    gain = weights[f"gain{layer}"] * (statistics[variance] + 1e-5) ** -0.5
    return centred * gain + weights[f"bias{layer}"]


def _apply_leaky_relu(signal: Array) -> Array:
    return signal.__array_namespace__().maximum(signal, 0.2 * signal)
