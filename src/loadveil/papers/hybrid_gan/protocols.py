"""The measurements of each protocol: the paper's, and ours on held-out days."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loadveil.evaluation.findings import Finding
from loadveil.evaluation.labelled import attack_appliances, score_trained_occupancy
from loadveil.papers.hybrid_gan.noise_baseline import score_noise_variants
from loadveil.papers.hybrid_gan.paper_scores import THRESHOLDS_PCT, WIDEST_PCT
from loadveil.papers.hybrid_gan.realism import (
    compute_detection_accuracies,
    compute_detection_accuracy,
)
from loadveil.papers.hybrid_gan.result import (
    METHODS,
    SWEEP,
    HeldOut,
    SeedRun,
    Trial,
    average_results,
)
from loadveil.papers.hybrid_gan.trial import AttackSuite, Experiment
from loadveil.progress import track_progress
from loadveil.trace import Trace

_ANY_LENGTH = ("noise", "obfuscate", "hybrid-gan")  # the published GAN holds about an hour


def run_paper_protocol(experiment: Experiment) -> SeedRun:
    """Run one seed on a suite whose training and test readings are the same."""
    suite, window = experiment.suite, experiment.suite.test
    plan = suite.make_plan(window, "published", WIDEST_PCT)
    has_decoy = plan.active.expand_spans(np.abs(plan.shift_w) <= plan.slack_w)[plan.replaced]
    released = experiment.get_release(window, "published")
    return SeedRun(
        paper=experiment.run_trial(tuple(METHODS)),
        denoising={name: experiment.evaluate_denoisers(name) for name in ("noise", "published")},
        detection_accuracy=compute_detection_accuracy(window, released, window.present).value,
        drawing_errors={
            name: measure_drawing_error(experiment, **settings) for name, settings in SWEEP.items()
        },
        generated_change=suite.scorer.compute_change(window.metered(experiment.draw_published())),
        decoy_share=float(has_decoy.mean()) if len(has_decoy) else math.nan,
        noise_variants=score_noise_variants(suite.scorer, suite.gan.states, experiment.rng),
    )


def measure_drawing_error(experiment: Experiment, **settings: float) -> float:
    """Return the published form's distance from the series it learns, as a share of its sum."""
    target_w = experiment.get_release(experiment.suite.test, "obfuscate").mains
    errors_w = experiment.draw_published(WIDEST_PCT, **settings) - target_w
    return float(np.nansum(np.abs(errors_w)) / np.nansum(target_w))


def run_held_out(
    suite: AttackSuite, home: Trace, rngs: Sequence[np.random.Generator]
) -> tuple[list[Trial], HeldOut]:
    """Return each seed's trial, and their mean with the first seed's further tests.

    Each threshold needs its own policy search, so the first seed runs the narrowest and the widest,
    and later seeds only the widest.
    """
    first = Experiment(suite, rngs[0])
    trials = [first.run_trial(_ANY_LENGTH, [THRESHOLDS_PCT[0], WIDEST_PCT])]
    trials += [Experiment(suite, rng).run_trial(_ANY_LENGTH, [WIDEST_PCT]) for rng in rngs[1:]]
    changed = suite.make_plan(suite.test, "obfuscate", WIDEST_PCT).replaced
    denoising, detection = {}, {}
    for method in track_progress(_ANY_LENGTH, "Denoising and detecting"):
        denoising[method] = first.evaluate_denoisers(method)
        released = first.get_release(suite.test, method)
        accuracies = compute_detection_accuracies(suite.test, released, changed)
        if not math.isnan(accuracies[0].value):
            detection[method] = accuracies
    findings = _audit_release(first, home)
    return trials, HeldOut(average_results(trials), denoising, detection, findings)


def _audit_release(experiment: Experiment, home: Trace) -> tuple[Finding, ...]:
    """The audit's strongest attacks on the obfuscated appliances and on occupancy."""
    suite = experiment.suite
    parts = (experiment.get_release(part, "hybrid-gan") for part in (suite.train, suite.test))
    meter = Trace(home.grid, np.concatenate([part.mains for part in parts]), home.export)
    hidden = {name: w for name, w in home.appliances.items() if name not in suite.scorer.kept}
    appliances = attack_appliances(replace(home, appliances=hidden), meter)[0]
    return (appliances, score_trained_occupancy(home, meter)) if home.zone else (appliances,)
