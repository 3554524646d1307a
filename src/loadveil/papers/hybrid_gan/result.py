"""The results of the Hybrid-GAN reproduction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from typing import Any

from loadveil.evaluation.findings import Finding
from loadveil.metrics.intervals import Estimate
from loadveil.papers.hybrid_gan.scoring import Score, average_defined

FULL_STEPS = 20_000
"""The paper trains until convergence, and gives no count. A run with fewer steps is reduced."""

METHODS = {
    "noise": "Gaussian noise",
    "obfuscate": "Obfuscator",
    "published": "Hybrid-GAN, as published",
    "hybrid-gan": "Hybrid-GAN, conditioned (ours)",
}
DECODERS = {
    "co": "CO",
    "fhmm": "FHMM",
    "unaveraged": "FHMM, on every reading",
    "paper": "Sparse Viterbi, as published",
    "coarse": "Sparse Viterbi, 10 W bins",
    "smoothed": "Sparse Viterbi, smoothed",
    "boosted": "Boosted trees",
}
"""The attackers that are trained on raw readings. ``paper`` is the paper's."""
ATTACKERS = DECODERS | {"retrained": "Sparse Viterbi, smoothed and retrained on the release"}
SWEEP = {
    "Suggested": {},
    "Decay 1e-1": {"decay": 1e-1},
    "Decay 1e-2": {"decay": 1e-2},
    "Decay 1e-7": {"decay": 1e-7},
    "Beta 0.1": {"beta": 0.1},
    "Beta 0.9": {"beta": 0.9},
}
"""Table 1's suggested settings, the ends of its ranges, and the decay that its text rejects."""
DENOISERS = {
    "none": "None",
    "median": "Median filter",
    "learned": "Boosted trees",
    "autoencoder": "Auto-encoder",
}


@dataclass(frozen=True)
class AttackerScores:
    """One attacker's Table 6: ``released[method][threshold_pct]``, beside the raw readings."""

    raw: Score
    released: Mapping[str, Mapping[int, Score]]

    def compute_drop(self, method: str, threshold_pct: int) -> float:
        return self.raw.mean - self.released[method][threshold_pct].mean


@dataclass(frozen=True)
class Cost:
    """What a release changed, as shares of the true energy, and how long no decoy was found."""

    absolute_change: float
    energy_error: float
    no_decoy_time_share: float = math.nan


@dataclass(frozen=True)
class Trial:
    """Tables 2 and 6 on one set of test readings. Keys are those of the tables of names above."""

    start: str
    readings: int
    decoders: Mapping[str, Score]
    attacks: Mapping[str, AttackerScores]
    costs: Mapping[str, Mapping[int, Cost]]


@dataclass(frozen=True)
class Denoised:
    """The distance left from the true readings, as a share of their energy, and what is read."""

    absolute_change: float
    paper_mec: float
    coarse_mec: float


@dataclass(frozen=True)
class HeldOut:
    """The tests on days that nothing was trained on. All but ``trial`` are at the widest threshold.

    ``detection[method]`` is a classifier's accuracy on the readings as they are and in whole watts.
    It is empty if too few readings were replaced.
    ``findings`` are the audit's attacks on the conditioned Hybrid-GAN.
    """

    trial: Trial
    denoising: Mapping[str, Mapping[str, Denoised]]
    detection: Mapping[str, tuple[Estimate, Estimate]]
    findings: tuple[Finding, ...]

    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"findings": [finding.summary() for finding in self.findings]}


@dataclass(frozen=True)
class SeedRun:
    """One seed's results. All but ``held_out`` follow the paper's protocol.

    ``denoising`` and ``detection_accuracy`` are at the widest threshold, and the latter is of the
    published form. ``drawing_errors`` is that form's distance from the obfuscated series before it
    is clipped to the threshold, by the names of ``SWEEP``. ``generated_change`` is its distance
    from the true readings, also before clipping.
    """

    paper: Trial
    denoising: Mapping[str, Mapping[str, Denoised]]
    detection_accuracy: float
    drawing_errors: Mapping[str, float]
    generated_change: float
    decoy_share: float
    noise_variants: Mapping[str, Mapping[int, float]]
    held_out: Trial | None = None


def average_results[Result](results: Sequence[Result]) -> Result:
    """Average each float. A mapping's entry is averaged over the results that have it."""
    first: Any = results[0]
    items: Sequence[Any] = results
    if isinstance(first, float):
        first = average_defined(items)
    elif isinstance(first, Mapping):
        first = {
            key: average_results([item[key] for item in items if key in item]) for key in first
        }
    elif is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first)]
        first = replace(
            first, **{name: average_results([getattr(i, name) for i in items]) for name in names}
        )
    return first  # type: ignore[no-any-return]
