"""Table 6's noise baseline, under each reading of the settings that the paper leaves open."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from loadveil.appliances import ON_W
from loadveil.attacks.nilm.model import Disaggregator, Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.grid import Floats
from loadveil.papers.hybrid_gan.paper_scores import TABLE_6, THRESHOLDS_PCT
from loadveil.papers.hybrid_gan.scoring import Score, Scorer
from loadveil.releases.noise import add_noise
from loadveil.trace import Trace, Watts

TOLERANCE = 0.05
"""A variant matches the paper if its mean MEC is this close at every threshold."""

_DRAW_COUNT = 5


@dataclass(frozen=True)
class NoiseVariant:
    """``get_std_pct(mains_w, pct)`` is the noise's standard deviation in per cent of a reading.

    ``bin_w`` is the published decoder's resolution, and None selects the smoothed decoder.
    ``counts_off`` divides MEC's penalty by all readings, so that a correct "off" earns credit.
    """

    get_std_pct: Callable[[Watts, float], Floats | float] = lambda _, pct: pct
    bin_w: float | None = 1.0
    counts_off: bool = False


def _convert_to_pct(std_w: Floats | float, mains_w: Watts) -> Floats:
    std_pct: Floats = 100 * std_w / np.maximum(mains_w, 1.0)
    return std_pct


_OF_MEAN = NoiseVariant(lambda w, pct: _convert_to_pct(pct / 100 * float(np.nanmean(w)), w))
_BOUND = NoiseVariant(lambda _, pct: pct / 3)
_VARIANCE = NoiseVariant(lambda w, pct: _convert_to_pct(np.sqrt(pct / 100 * np.abs(w)), w))
_WATTS = NoiseVariant(lambda w, pct: _convert_to_pct(pct, w))

VARIANTS = frozendict(
    {
        "Our settings": NoiseVariant(),
        "Noise: per cent of the mean power": _OF_MEAN,
        "Noise: the percentage is 3 standard deviations": _BOUND,
        "Noise: the percentage sets the variance": _VARIANCE,
        "Noise: 2 to 8 W": _WATTS,
        "Decoder: 10 W bins": NoiseVariant(bin_w=10.0),
        "Decoder: 30 W bins": NoiseVariant(bin_w=30.0),
        "Decoder: 100 W bins": NoiseVariant(bin_w=100.0),
        "Decoder: smoothed": NoiseVariant(bin_w=None),
        "MEC: off readings count": NoiseVariant(counts_off=True),
        "10 W bins, 3 standard deviations": replace(_BOUND, bin_w=10.0),
        "10 W bins, variance": replace(_VARIANCE, bin_w=10.0),
        "10 W bins, 2 to 8 W": replace(_WATTS, bin_w=10.0),
    }
)


def score_noise_variants(
    scorer: Scorer, states: int, rng: np.random.Generator
) -> dict[str, dict[int, float]]:
    """Return the mean MEC of the obfuscated appliances by variant and threshold.

    As in the paper, the decoder is trained on the readings that it is tested on.
    """
    window = scorer.truth
    decoders = {
        bin_w: SparseViterbi(
            window, Training(states=states, published=bool(bin_w), bin_w=bin_w or 1)
        )
        for bin_w in {variant.bin_w for variant in VARIANTS.values()}
    }

    def score_draw(variant: NoiseVariant, pct: int) -> float:
        decoder = decoders[variant.bin_w]
        meter = window.metered(add_noise(window.mains, variant.get_std_pct(window.mains, pct), rng))
        score = scorer.score_attacker(decoder, meter)
        return (
            _credit_off_readings(score, scorer, decoder, meter) if variant.counts_off else score
        ).mean

    return {
        name: {
            pct: float(np.mean([score_draw(variant, pct) for _ in range(_DRAW_COUNT)]))
            for pct in THRESHOLDS_PCT
        }
        for name, variant in VARIANTS.items()
    }


def compute_largest_gap(by_threshold: Mapping[int, float]) -> float:
    """Return the largest absolute difference from the paper's noise baseline."""
    return max(abs(mean - TABLE_6["noise"][pct].mean) for pct, mean in by_threshold.items())


def _credit_off_readings(
    score: Score, scorer: Scorer, decoder: Disaggregator, meter: Trace
) -> Score:
    """Rescale each MEC's penalty from ``mec``'s worst case to the count of readings."""
    rescaled = {}
    for name, estimate_w in decoder.estimate(meter).items():
        true_w = scorer.truth.appliances[name]
        is_known = ~np.isnan(true_w + estimate_w)
        worst = ((true_w >= ON_W)[is_known].mean() + (estimate_w >= ON_W)[is_known].mean()) / 2
        rescaled[name] = float(1 - (1 - score.by_appliance[name]) * worst)
    return Score.from_mec(rescaled, scorer.kept)
