"""Tables 2 and 6 for one pair of training and test readings, which the paper makes the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from loadveil.attacks.nilm.fhmm import MAX_JOINT_STATES, FactorialHmm
from loadveil.attacks.nilm.model import Disaggregator, Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.grid import regrid
from loadveil.papers.hybrid_gan import denoising
from loadveil.papers.hybrid_gan.paper_scores import THRESHOLDS_PCT, WIDEST_PCT
from loadveil.papers.hybrid_gan.result import (
    DECODERS,
    METHODS,
    AttackerScores,
    Cost,
    Denoised,
    Trial,
)
from loadveil.papers.hybrid_gan.scoring import Score, Scorer
from loadveil.progress import track_progress
from loadveil.releases.gan.adversaries import (
    SubsampledClassifier,
    train_adversaries,
    train_largest_fhmm,
)
from loadveil.releases.gan.hybrid import HybridGan
from loadveil.releases.gan.model import GanModel
from loadveil.releases.inventory import Inventory
from loadveil.releases.noise import Noise
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.releases.protocol import Request, Rewritten
from loadveil.trace import Trace, Watts

_FHMM_WORK = 1 << 28  # the appliances' joint states times the readings: seconds, not minutes
_MAX_FHMM_WORK = 1 << 31


@dataclass(frozen=True)
class _AveragingFhmm:
    """An FHMM that was trained on means of ``step_s``, and decodes such means."""

    fhmm: FactorialHmm
    step_s: int

    def estimate(self, meter: Trace) -> dict[str, Watts]:
        means = meter.resample(self.step_s)
        estimates_w = self.fhmm.estimate(means)
        return {name: regrid(watts, means.grid, meter.grid) for name, watts in estimates_w.items()}


class AttackSuite:
    """The attackers that were trained on ``train``, and their scores on the raw ``test``.

    Nothing here is random, so every seed shares it.
    """

    def __init__(self, train: Trace, test: Trace, gan: HybridGan) -> None:
        self.train, self.test, self.gan = train, test, gan
        self.notes: list[str] = []
        self.inventory = Inventory.learn(train, gan.states)
        self.make_plan(test, "obfuscate", WIDEST_PCT)  # refuses bad settings before the training
        self.scorer = Scorer(test, gan.states, gan.always_active or ())
        self.adversaries = train_adversaries(train, self.inventory, gan.states)
        attackers = {
            name: item.classifier if isinstance(item, SubsampledClassifier) else item
            for name, item in self.adversaries.items()
            if name != "fhmm"
        }
        attackers |= self._train_fhmms()
        self.attackers = {name: attackers[name] for name in DECODERS if name in attackers}
        self.raw_scores = {
            name: self.scorer.score_attacker(item, test) for name, item in self.attackers.items()
        }

    def make_plan(self, trace: Trace, method: str, threshold_pct: int) -> DecoyPlan:
        """The obfuscator and the published GAN choose the closest decoy, as the paper does."""
        settings = {"threshold_pct": threshold_pct, "plausible": method == "hybrid-gan"}
        return self.gan.model_copy(update=settings).make_plan(trace, self.inventory)

    def _train_fhmms(self) -> dict[str, Disaggregator]:
        """Its work is the joint states times the readings, so a long test is averaged first.

        Averaging also filters a release, so every reading is decoded too where that is affordable.
        """
        sizes = [len(item) for item in self.inventory.decoder.appliances]
        work = min(math.prod(sizes), MAX_JOINT_STATES) * len(self.test)
        step_s = self.test.step_s * math.ceil(work / _FHMM_WORK)
        if (fhmm := train_largest_fhmm(self.train.resample(step_s), self.gan.states)) is None:
            self.notes.append("The FHMM is left out: there are too many appliances for it.")
            return {}
        states = max(len(item) for item in fhmm.appliances)
        if states < max(sizes) or step_s > self.test.step_s:
            self.notes.append(
                f"On {len(self.test):,} readings, the FHMM decodes {step_s} s means, "
                f"with up to {states} states for each appliance."
            )
        fhmms: dict[str, Disaggregator] = {"fhmm": _AveragingFhmm(fhmm, step_s)}
        if _FHMM_WORK < work <= _MAX_FHMM_WORK and (
            unaveraged := train_largest_fhmm(self.train, self.gan.states)
        ):
            fhmms["unaveraged"] = unaveraged
        return fhmms


class Experiment:
    """One seed's releases, against the attackers of ``suite``.

    The conditioned Hybrid-GAN runs as ``release`` runs it on the test readings. The training
    readings then get that search's shared policy, which an attacker that retrains learns from.
    """

    def __init__(self, suite: AttackSuite, rng: np.random.Generator) -> None:
        self.suite, self.rng, self._seed = suite, rng, int(rng.integers(2**63))
        self._released: dict[tuple[Trace, str, int], Rewritten] = {}
        self._drawn_w: dict[tuple[float, ...], Watts] = {}

    @cached_property
    def model(self) -> GanModel:
        suite = self.suite
        return suite.gan.fit(suite.train, suite.inventory, np.random.default_rng(self._seed))

    def get_release(self, trace: Trace, method: str, threshold_pct: int = WIDEST_PCT) -> Trace:
        """``trace`` with the method's mains, and its own appliances as an attacker's labels."""
        return replace(trace, mains=self._get_rewritten(trace, method, threshold_pct).meter.mains)

    def draw_published(self, threshold_pct: int = WIDEST_PCT, **settings: float) -> Watts:
        """The published form's output for the test readings, before it is clipped."""
        suite, gan = self.suite, self.suite.gan.model_copy(update=settings)
        if (key := (threshold_pct, gan.decay, gan.beta, gan.steps)) not in self._drawn_w:
            plan = suite.make_plan(suite.test, "published", threshold_pct)
            rng = self._create_rng(suite.test, "published", threshold_pct)
            self._drawn_w[key] = gan.render_published(plan, rng)
        return self._drawn_w[key]

    def run_trial(
        self, methods: Sequence[str], thresholds_pct: Sequence[int] = THRESHOLDS_PCT
    ) -> Trial:
        suite = self.suite
        costs = {
            method: {pct: self._compute_cost(method, pct) for pct in thresholds_pct}
            for method in track_progress(methods, "Releasing")
        }
        raw_scores = suite.raw_scores | {"retrained": suite.raw_scores["smoothed"]}
        attacks = {
            name: AttackerScores(
                raw_scores[name],
                {
                    method: {pct: self._run_attack(name, method, pct) for pct in thresholds_pct}
                    for method in methods
                },
            )
            for name in track_progress(list(raw_scores), "Attacking")
        }
        start = suite.test.start.isoformat()
        return Trial(start, len(suite.test), suite.raw_scores, attacks, costs)

    def evaluate_denoisers(self, method: str) -> dict[str, Denoised]:
        """A denoiser is never fitted to the readings that it is scored on."""
        suite, scorer = self.suite, self.suite.scorer
        train, test = (self.get_release(part, method) for part in (suite.train, suite.test))
        denoisers: dict[str, denoising.Denoiser] = {
            "median": denoising.denoise_by_median,
            "learned": denoising.denoise_by_trees,
            "autoencoder": partial(denoising.denoise_by_autoencoder, max_steps=suite.gan.steps),
        }
        meters = {"none": test} | {
            name: denoising.denoise_out_of_fold(denoise, suite.test, test)
            if suite.train is suite.test
            else denoise(suite.train, train, test)
            for name, denoise in denoisers.items()
        }
        attackers = suite.attackers["paper"], suite.attackers["coarse"]
        return {
            name: Denoised(
                scorer.compute_change(meter),
                *(scorer.score_attacker(attacker, meter).mean for attacker in attackers),
            )
            for name, meter in meters.items()
        }

    def _run_attack(self, name: str, method: str, threshold_pct: int) -> Score:
        """The retrained attacker learns from the release of the training readings."""
        suite = self.suite
        attacker = suite.attackers.get(name) or SparseViterbi(
            self.get_release(suite.train, method, threshold_pct), Training(states=suite.gan.states)
        )
        return suite.scorer.score_attacker(
            attacker, self.get_release(suite.test, method, threshold_pct)
        )

    def _create_rng(self, trace: Trace, method: str, threshold_pct: int) -> np.random.Generator:
        """Each release has its own stream, so it does not depend on which others are run."""
        key = trace is self.suite.test, list(METHODS).index(method), threshold_pct
        return np.random.default_rng([self._seed, *key])

    def _get_rewritten(self, trace: Trace, method: str, threshold_pct: int) -> Rewritten:
        if (key := (trace, method, threshold_pct)) not in self._released:
            self._released[key] = self._rewrite(*key)
        return self._released[key]

    def _rewrite(self, trace: Trace, method: str, threshold_pct: int) -> Rewritten:
        suite, rng = self.suite, self._create_rng(trace, method, threshold_pct)
        if method == "noise":
            return Noise(threshold_pct=threshold_pct).rewrite(trace, Request(rng))
        plan = suite.make_plan(trace, method, threshold_pct)
        if method == "published":
            return plan.build_release(self.draw_published(threshold_pct))
        if method == "obfuscate":
            return plan.build_release(plan.planned_w)
        if trace is suite.test:
            return suite.gan.render_conditioned(plan, self.model, rng, suite.adversaries)
        model = self._get_rewritten(suite.test, method, threshold_pct).model
        return suite.gan.render_conditioned(plan, model, rng)

    def _compute_cost(self, method: str, threshold_pct: int) -> Cost:
        test = self.suite.test
        rewritten = self._get_rewritten(test, method, threshold_pct)
        return Cost(
            self.suite.scorer.compute_change(rewritten.meter),
            float(np.nansum(rewritten.meter.mains) / np.nansum(test.mains)) - 1,
            rewritten.facts.get("no_decoy_time_share", math.nan),
        )
