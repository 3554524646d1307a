"""The Hybrid-GAN (Desai et al. 2022): the obfuscator's plan, rendered by a generator."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, InstanceOf

from loadveil.errors import InputError, require_extra
from loadveil.progress import report_progress
from loadveil.releases.obfuscator import Obfuscator, select_training_trace
from loadveil.releases.protocol import Request, Rewritten
from loadveil.trace import Trace, Watts
lazy from loadveil.releases.gan import network
lazy from loadveil.releases.gan.adversaries import Adversaries, train_adversaries
lazy from loadveil.releases.gan.model import GanModel, round_like_meter
lazy from loadveil.releases.gan.modulation import Modulator, create_identity_policy
lazy from loadveil.releases.gan.network import EXAMPLES, REACH, WINDOW, TrainingWindows, Weights
lazy from loadveil.releases.gan.placement import learn_on_probabilities
lazy from loadveil.releases.gan.policy_search import search_policies
lazy from loadveil.releases.gan.texture import compute_ticks, sample_training_windows
lazy from loadveil.releases.gan.training import train_generator
lazy from loadveil.releases.inventory import Inventory
lazy from loadveil.releases.obfuscation_plan import DecoyPlan

MAX_PUBLISHED_READINGS = 7200
_MARGIN = 0.05  # of the sigmoid's range, left free at each end


def require_jax() -> None:
    require_extra("gan", "training the GAN", "jax", "optax")


type _SavedModel = InstanceOf[GanModel]  # an alias is evaluated late, so the import stays lazy


class HybridGan(Obfuscator):
    """The obfuscator, followed by a GAN that makes its flat decoys look measured."""

    form: Literal["conditioned", "published"] = "conditioned"
    """conditioned renders the plan, at any length; published memorises about an hour."""
    evasive: bool = True
    """Draw each decoy at the level that least points to the appliances that it replaces."""
    modulated: bool = True
    """If evasive, also vary the readings in the patterns that most mislead disaggregators."""
    steps: int = Field(4000, ge=1, le=1_000_000)
    """Training steps."""
    decay: float = Field(1e-4, ge=0, le=1)
    """The learning rate's decay per step (the paper's Table 1)."""
    beta: float = Field(0.4, ge=0, lt=1)
    """Adam's decay of past gradients (the paper's Table 1)."""
    model: _SavedModel | None = None
    """A trained and saved model, to use instead of training one."""

    @property
    def saves_model(self) -> bool:
        return self.form == "conditioned"

    def rewrite(self, trace: Trace, request: Request) -> Rewritten:
        self._check_request(trace, request)
        if self.model is not None:
            plan = self.make_plan(trace, self.model.inventory)
            return self.render_conditioned(plan, self.model, request.rng)
        labelled = select_training_trace(trace, request)
        plan = self.make_plan(trace, Inventory.learn(labelled, self.states))
        if self.form == "published":
            return plan.build_release(self.render_published(plan, request.rng))
        model = replace(self.fit(labelled, plan.inventory, request.rng), step_s=trace.step_s)
        adversaries = None
        if self.evasive and self.modulated:
            adversaries = train_adversaries(labelled, plan.inventory, self.states)
        return self.render_conditioned(plan, model, request.rng, adversaries)

    def fit(self, labelled: Trace, inventory: Inventory, rng: np.random.Generator) -> GanModel:
        """Train the conditioned form to turn true states into the home's measured power."""
        examples, scale = sample_training_windows(labelled, inventory, rng)
        on_probabilities = learn_on_probabilities(labelled, inventory.names)
        generator, policy = self._train(examples, rng), create_identity_policy(len(inventory.names))
        return GanModel(inventory, generator, scale, on_probabilities, labelled.step_s, policy)

    def render_conditioned(
        self,
        plan: DecoyPlan,
        model: GanModel,
        rng: np.random.Generator,
        adversaries: Adversaries | None = None,
    ) -> Rewritten:
        """The conditioned form. With ``adversaries``, a new policy replaces that of ``model``."""
        mains_w = model.render(plan, rng, self.evasive)
        if self.evasive and self.modulated:
            modulator, policy = Modulator.from_plan(plan, mains_w, rng), model.policy
            if adversaries is not None:
                policy, shared = search_policies(plan, modulator, adversaries, rng)
                model = replace(model, policy=shared)
            mains_w = round_like_meter(plan, modulator.apply_policy(policy))
        return replace(plan.build_release(mains_w), model=model)

    def render_published(self, plan: DecoyPlan, rng: np.random.Generator) -> Watts:
        """The published form: the obfuscated series, redrawn from noise and the clock alone."""
        mains_w = plan.build_release(plan.planned_w).meter.mains.copy()
        known = np.flatnonzero(plan.trace.present)
        if not len(known):
            return mains_w
        min_w = mains_w[known].min()
        range_w = np.ptp(mains_w[known]) / (1 - 2 * _MARGIN)
        series = (_MARGIN + (mains_w[known] - min_w) / (range_w or 1.0)).astype(np.float32)
        tick = compute_ticks(plan.trace.grid, known)
        starts = rng.integers(len(known), size=(EXAMPLES, 1))
        rows = (starts + np.arange(-REACH, WINDOW)) % len(known)
        examples = TrainingWindows(
            series[rows[:, REACH:]], np.zeros((*rows.shape, 0), bool), tick[rows]
        )
        no_plan = np.zeros((1, 0), bool), np.zeros_like(known)
        output = network.generate_series(self._train(examples, rng), *no_plan, tick, rng)
        mains_w[known] = min_w + (output - _MARGIN) * range_w
        return mains_w

    def _train(self, examples: TrainingWindows, rng: np.random.Generator) -> Weights:
        report_progress("Training the GAN", 0, self.steps)  # importing JAX takes seconds
        # A child generator keeps the later draws independent of ``steps``.
        return train_generator(examples, self.steps, self.decay, self.beta, rng.spawn(1)[0])

    def _check_request(self, trace: Trace, request: Request) -> None:
        if self.model is None:
            require_jax()
        elif self.form == "published" or request.train is not None:
            raise InputError(
                "a saved model is already trained: drop `train` and `form`, or `model`"
            )
        elif self.model.step_s != trace.step_s:
            raise InputError(
                f"the saved model is for {self.model.step_s} s readings, and these are "
                f"{trace.step_s} s apart: train one for this step"
            )
        if self.form == "published" and len(trace) > MAX_PUBLISHED_READINGS:
            raise InputError(
                f"the published GAN knows only the minute and second, and cannot hold "
                f"{len(trace):,} readings: give it at most {MAX_PUBLISHED_READINGS:,}, "
                "or use the conditioned form"
            )
