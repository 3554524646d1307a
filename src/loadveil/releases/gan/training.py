"""Adversarial training (Desai et al. 2022, algorithm 1), compiled whole by JAX.

Departures from the paper: the generator minimises -log D(G(z)), which has the fixed point of
eq. 3.1 and no vanishing gradient; and the weights that are kept are a running average, since
the last ones circle the equilibrium. The paper gives no learning rate, batch or filter count.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from loadveil.progress import track_progress
from loadveil.releases.gan import network
from loadveil.releases.gan.network import REACH, WINDOW, Array, TrainingWindows, Weights

_BATCH = 32
_LEARNING_RATE = 2e-3
_AVERAGING = 0.01
_STEPS_PER_CALL = 50  # the compiled loop returns this often, to show progress and handle Ctrl-C
_LATENT_READINGS = 2**16


class _TrainingState(NamedTuple):
    generator: Weights
    discriminator: Weights
    average: Weights
    generator_adam: Any
    discriminator_adam: Any


def train_generator(
    examples: TrainingWindows, steps: int, decay: float, beta: float, rng: np.random.Generator
) -> Weights:
    """A generator of windows like ``examples``, trained on JAX's default device.

    That is a GPU where JAX has one. The learning rate falls as 1 / (1 + ``decay`` x step), and
    ``beta`` is Adam's first moment's: the two settings of the paper's Table 1.
    """
    generator, discriminator = network.initialise_weights(examples.plan.shape[-1], rng)
    state = _initialise_state(generator, discriminator)
    noise = network.sample_latent(_LATENT_READINGS + WINDOW + REACH, rng)
    on_device = jax.device_put((examples, noise))
    for done in track_progress(range(0, steps, _STEPS_PER_CALL), "Training the GAN"):
        indices = rng.integers(
            [len(examples.tick), _LATENT_READINGS], size=(_STEPS_PER_CALL, _BATCH, 2)
        )
        count = min(_STEPS_PER_CALL, steps - done)
        state = _run_steps(state, *on_device, indices, count, decay, beta)
        state.average["bias2"].block_until_ready()
    weights = jax.device_get(state.average)
    rows = rng.integers(len(examples.tick), size=32 * _BATCH)
    noise = noise[rng.integers(_LATENT_READINGS, size=(len(rows), 1)) + np.arange(WINDOW + REACH)]
    plan = examples.plan[rows].astype(np.float32)
    return {**weights, **network.generate(weights, noise, plan, examples.tick[rows])[1]}


def _create_adam(decay: Array = 0.0, beta: Array = 0.0) -> optax.GradientTransformation:
    return optax.adam(lambda step: _LEARNING_RATE / (1 + decay * step), b1=beta)


@jax.jit
def _initialise_state(generator: Weights, discriminator: Weights) -> _TrainingState:
    adam = _create_adam()
    return _TrainingState(
        generator, discriminator, generator, adam.init(generator), adam.init(discriminator)
    )


@jax.jit
def _run_steps(
    state: _TrainingState,
    examples: TrainingWindows,
    noise: Array,
    indices: Array,
    count: Array,
    decay: Array,
    beta: Array,
) -> Any:
    def step(index: Array, state: _TrainingState) -> _TrainingState:
        chosen, offset = indices[index].T
        batch = TrainingWindows(*(values[chosen] for values in examples))
        batch = batch._replace(plan=batch.plan.astype(jnp.float32))
        latent = noise[offset[:, None] + jnp.arange(WINDOW + REACH)]
        return _train_step(state, batch, latent, _create_adam(decay, beta))

    return jax.lax.fori_loop(0, count, step, state)


def _train_step(
    state: _TrainingState, batch: TrainingWindows, latent: Array, adam: optax.GradientTransformation
) -> _TrainingState:
    """One update of the discriminator, then one of the generator."""
    fake, pull_back = jax.vjp(
        lambda weights: network.generate(weights, latent, batch.plan, batch.tick)[0],
        state.generator,
    )
    plan, tick = (jnp.concat([values[:, REACH:]] * 2) for values in (batch.plan, batch.tick))

    def compute_logits(weights: Weights, fake: Array) -> list[Array]:
        # One batch holds both kinds: normalised apart, they would lose their difference in spread.
        both = jnp.concat([batch.readings, fake])
        return jnp.split(network.discriminate(weights, both, plan, tick), 2)

    def compute_discriminator_loss(weights: Weights) -> Array:
        of_real, of_fake = compute_logits(weights, fake)
        return jnp.mean(jax.nn.softplus(-of_real) + jax.nn.softplus(of_fake))

    gradient = jax.grad(compute_discriminator_loss)(state.discriminator)
    update, discriminator_adam = adam.update(gradient, state.discriminator_adam)
    discriminator = optax.apply_updates(state.discriminator, update)

    fake_gradient = jax.grad(
        lambda fake: jnp.mean(jax.nn.softplus(-compute_logits(discriminator, fake)[1]))
    )(fake)
    update, generator_adam = adam.update(pull_back(fake_gradient)[0], state.generator_adam)
    generator = optax.apply_updates(state.generator, update)
    average = optax.incremental_update(generator, state.average, _AVERAGING)
    return _TrainingState(generator, discriminator, average, generator_adam, discriminator_adam)
