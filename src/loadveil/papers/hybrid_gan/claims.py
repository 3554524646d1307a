"""The claims of Desai et al. (2022), each with a rule and a measure of one seed's results."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from loadveil.metrics.intervals import Estimate
from loadveil.papers.claims import Claim, Rule
from loadveil.papers.hybrid_gan import paper_scores
from loadveil.papers.hybrid_gan.noise_baseline import TOLERANCE
from loadveil.papers.hybrid_gan.paper_scores import THRESHOLDS_PCT, WIDEST_PCT
from loadveil.papers.hybrid_gan.result import AttackerScores, SeedRun
from loadveil.papers.hybrid_gan.scoring import Score, average_defined
from loadveil.papers.seed_statistics import SeedStatistic

type Homes = Sequence[Sequence[SeedRun]]
"""Each home's runs, one for each seed."""
type Measure = Callable[[SeedRun], float]

PAPER_ATTACK = AttackerScores(paper_scores.TABLE_6_RAW, paper_scores.TABLE_6)
"""The paper's own Table 6."""

_MAX_IMMUNE_GAIN = 0.05
_SHARE = ".1%"


def estimate_measure(homes: Homes, measure: Measure) -> Estimate:
    """Return the mean with Student's 95% interval: over seeds for one home, or else over homes.

    A home's value is its mean over seeds, so the interval over homes covers both.
    """
    values = [[measure(run) for run in runs] for runs in homes]
    samples = values[0] if len(values) == 1 else map(average_defined, values)
    defined = [value for value in samples if not math.isnan(value)]
    if len(defined) < 2:
        return Estimate(average_defined(defined))
    return SeedStatistic.from_values(defined).estimate


def compute_lead(
    attack: AttackerScores, method: str, thresholds_pct: Sequence[int] = THRESHOLDS_PCT
) -> float:
    """Return the mean MEC after noise minus that after ``method``, averaged over thresholds."""
    leads = [
        attack.compute_drop(method, p) - attack.compute_drop("noise", p) for p in thresholds_pct
    ]
    return float(np.mean(leads))


def judge_claims(homes: Homes) -> list[Claim]:
    """Test every claim on the published form, by the paper's protocol."""

    def judge(source: str, statement: str, paper_value: str, rule: Rule, measure: Measure) -> Claim:
        estimate = estimate_measure(homes, measure)
        reason = "undefined on these readings" if math.isnan(estimate.value) else ""
        return Claim(source, statement, paper_value, rule, estimate, reason)

    def judge_table_6(
        source: str, statement: str, rule: Rule, measure: Callable[[AttackerScores], float]
    ) -> Claim:
        """The paper's value is the same measure of its own table."""
        paper_value = format(measure(PAPER_ATTACK), rule.format_spec)
        return judge(source, statement, paper_value, rule, lambda run: measure(_get_attack(run)))

    noise_mec = _compute_mean_mec(PAPER_ATTACK, "noise")
    return [
        judge(
            "Table 1",
            "a decay of 1e-1 or 1e-2 gives a poor series",
            "",
            Rule("ratio of the error at 1e-4 to their lower one", ".2f", high=1),
            partial(_compute_error_ratio, names=("Decay 1e-1", "Decay 1e-2")),
        ),
        judge(
            "Table 1",
            "a smaller decay, down to 1e-7, trains better",
            "",
            Rule("error at 1e-2 minus error at 1e-7", _SHARE, low=0),
            lambda run: run.drawing_errors["Decay 1e-2"] - run.drawing_errors["Decay 1e-7"],
        ),
        judge(
            "Table 1",
            "beta 0.4 trains better than 0.9",
            "",
            Rule("ratio of the errors at 0.4 and 0.9", ".2f", high=1),
            partial(_compute_error_ratio, names=("Beta 0.9",)),
        ),
        judge(
            "Table 2",
            "sparse Viterbi scores over 90% on every appliance",
            format(_find_lowest_mec(paper_scores.TABLE_2), _SHARE),
            Rule("lowest MEC", _SHARE, low=0.9),
            lambda run: _find_lowest_mec(run.paper.decoders),
        ),
        judge(
            "Table 2",
            "sparse Viterbi beats CO and the FHMM",
            format(_compute_decoder_lead(paper_scores.TABLE_2), _SHARE),
            Rule("lead over the better one", _SHARE, low=0),
            lambda run: _compute_decoder_lead(run.paper.decoders),
        ),
        judge(
            "Tables 3 to 5",
            "inactive states add up to nearly the active power",
            "",
            Rule("share of replaced readings with a decoy", _SHARE, low=0.5),
            lambda run: run.decoy_share,
        ),
        judge(
            "Figure 5",
            "the generated series is close to the true one",
            "2% to 8%",
            Rule("mean change before clipping", _SHARE, high=WIDEST_PCT / 100),
            lambda run: run.generated_change,
        ),
        judge(
            "Figure 6",
            "appliances that are off are read as on",
            "",
            Rule("rise in the false positive rate", ".2%", low=0),
            _compute_false_positive_rise,
        ),
        *(
            judge_table_6(
                "Table 6",
                f"the GAN hides more than noise at {pct}%",
                Rule("lead over noise", _SHARE, low=0),
                partial(compute_lead, method="published", thresholds_pct=[pct]),
            )
            for pct in THRESHOLDS_PCT
        ),
        judge_table_6(
            "Table 6",
            "a wider threshold hides more",
            Rule("MEC at 2% minus MEC at 8%", _SHARE, low=0),
            lambda attack: (
                attack.compute_drop("published", WIDEST_PCT)
                - attack.compute_drop("published", THRESHOLDS_PCT[0])
            ),
        ),
        judge_table_6(
            "Table 6",
            "always-active appliances stay detectable",
            Rule("their mean MEC", _SHARE, low=0.85),
            lambda attack: average_defined(
                score.kept_mean for score in attack.released["published"].values()
            ),
        ),
        judge_table_6(
            "Table 6",
            "noise leaves most of the accuracy",
            Rule("mean MEC after noise", _SHARE, low=noise_mec - TOLERANCE),
            partial(_compute_mean_mec, method="noise"),
        ),
        judge_table_6(
            "Section 6",
            "accuracy falls by 4% to 18%, from the raw readings",
            Rule("mean fall", _SHARE, 0.04, 0.18),
            lambda attack: attack.raw.mean - _compute_mean_mec(attack, "published"),
        ),
        judge_table_6(
            "Section 6",
            "accuracy falls by 4% to 18%, from noise",
            Rule("mean lead over noise", _SHARE, 0.04, 0.18),
            partial(compute_lead, method="published"),
        ),
        judge(
            "Section 1",
            "a denoiser undoes noise",
            "",
            Rule("MEC regained by the best denoiser", _SHARE, low=_MAX_IMMUNE_GAIN),
            partial(_compute_gain, method="noise", names=("median", "learned", "autoencoder")),
        ),
        *(
            judge(
                "Section 4.1",
                f"the GAN is immune to {label}",
                "",
                Rule("MEC regained", _SHARE, high=_MAX_IMMUNE_GAIN),
                partial(_compute_gain, method="published", names=(name,)),
            )
            for name, label in (("median", "filters"), ("autoencoder", "auto-encoders"))
        ),
        judge(
            "Section 1.1",
            "the generated series is indistinguishable from a real one",
            "",
            Rule("a classifier's accuracy", _SHARE, high=0.6),
            lambda run: run.detection_accuracy,
        ),
    ]


def estimate_f1_lead(homes: Homes, decoder: str) -> Estimate:
    """Return noise's mean F1 minus the conditioned form's, on held-out days at 8%."""

    def measure(run: SeedRun) -> float:
        if run.held_out is None or decoder not in run.held_out.attacks:
            return math.nan
        released = run.held_out.attacks[decoder].released
        return released["noise"][WIDEST_PCT].f1 - released["hybrid-gan"][WIDEST_PCT].f1

    return estimate_measure(homes, measure)


def _get_attack(run: SeedRun) -> AttackerScores:
    return run.paper.attacks["paper"]


def _compute_mean_mec(attack: AttackerScores, method: str) -> float:
    return average_defined(score.mean for score in attack.released[method].values())


def _compute_error_ratio(run: SeedRun, names: Sequence[str]) -> float:
    lowest = min(run.drawing_errors[name] for name in names)
    return run.drawing_errors["Suggested"] / lowest if lowest else math.nan


def _find_lowest_mec(decoders: Mapping[str, Score]) -> float:
    return float(np.nanmin(list(decoders["paper"].by_appliance.values())))


def _compute_decoder_lead(decoders: Mapping[str, Score]) -> float:
    """The means are over all appliances, as the paper's choice of decoder is."""
    means = {name: average_defined(score.by_appliance.values()) for name, score in decoders.items()}
    return means["paper"] - max(means.get(name, 0.0) for name in ("co", "fhmm"))


def _compute_false_positive_rise(run: SeedRun) -> float:
    attack = _get_attack(run)
    released = attack.released["published"][WIDEST_PCT]
    return released.false_positive_rate - attack.raw.false_positive_rate


def _compute_gain(run: SeedRun, method: str, names: Sequence[str]) -> float:
    """Return the largest rise in MEC from a denoiser, with bins of 1 W or of 10 W."""
    before, results = run.denoising[method]["none"], [run.denoising[method][n] for n in names]
    return max(
        max(after.paper_mec - before.paper_mec, after.coarse_mec - before.coarse_mec)
        for after in results
    )
