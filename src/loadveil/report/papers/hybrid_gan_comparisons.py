"""The Hybrid-GAN reproduction's tables that give the paper's values or a verdict beside ours."""

from collections.abc import Mapping

from loadveil.papers.claims import Rule
from loadveil.papers.hybrid_gan import claims, paper_scores
from loadveil.papers.hybrid_gan.noise_baseline import TOLERANCE, compute_largest_gap
from loadveil.papers.hybrid_gan.paper_scores import THRESHOLDS_PCT, WIDEST_PCT
from loadveil.papers.hybrid_gan.reproduction import HybridGanReproduction
from loadveil.papers.hybrid_gan.result import DECODERS, METHODS, AttackerScores, Trial
from loadveil.papers.hybrid_gan.scoring import Score, average_defined
from loadveil.report.blocks import Table
from loadveil.report.papers.claims import tabulate_claims
from loadveil.report.papers.hybrid_gan_tables import format_share

_THRESHOLDS = [f"{threshold_pct}%" for threshold_pct in THRESHOLDS_PCT]
_LEAD_RULE = Rule("lead", ".3f", low=0)
_ANSWERS = frozendict(held="yes", failed="no")


def tabulate_verdicts(result: HybridGanReproduction) -> Table:
    caption = (
        f"The published form ({result.training}), by the paper's protocol. Intervals are 95%, "
        f"over seeds (n = {len(result.runs)}). Differences of MEC are in percentage points. The "
        "paper's values for Tables 2 and 6 and Section 6 are the same measures of its own tables."
    )
    return tabulate_claims(result.claims, caption)


def compare_table_1(errors: Mapping[str, float]) -> Table:
    rows = [
        [name, paper_scores.TABLE_1[name], format_share(error)] for name, error in errors.items()
    ]
    caption = "The published form's distance from the series that it learns, before clipping."
    return Table(["Setting", "The paper", "Measured error"], rows, caption, text_columns=2)


def compare_table_2(trial: Trial) -> Table:
    def format_mean(score: Score | None) -> str:
        return "" if score is None else format_share(average_defined(score.by_appliance.values()))

    rows = [
        [DECODERS[name], format_mean(paper_scores.TABLE_2.get(name)), format_mean(score)]
        for name, score in trial.decoders.items()
    ]
    return Table(["Decoder", "The paper", "Measured"], rows, "Mean MEC over all appliances.")


def compare_table_6(attack: AttackerScores) -> Table:
    rows: list[list[str]] = []
    marked = []
    for method in attack.released:
        for source, table in (("The paper", claims.PAPER_ATTACK), ("Measured", attack)):
            if method in table.released:
                scores = table.raw, *table.released[method].values()
                marked += [len(rows)] if table is claims.PAPER_ATTACK else []
                rows.append([METHODS[method], source, *(format_share(s.mean) for s in scores)])
    caption = "Mean MEC of the obfuscated appliances, for the paper's attacker."
    return Table(["Release", "Source", "Raw", *_THRESHOLDS], rows, caption, marked, 2)


def compare_noise_variants(variants: Mapping[str, Mapping[int, float]]) -> Table:
    paper = [format_share(paper_scores.TABLE_6["noise"][pct].mean) for pct in THRESHOLDS_PCT]
    rows = [["The paper", "", *paper, ""]]
    for name, means in variants.items():
        gap = compute_largest_gap(means)
        verdict = "matches" if gap <= TOLERANCE else "does not match"
        rows.append([name, verdict, *map(format_share, (*means.values(), gap))])
    caption = (
        "Mean MEC after noise. A variant matches if it is within "
        f"{100 * TOLERANCE:.0f} points of the paper at every threshold."
    )
    return Table(["Variant", "Verdict", *_THRESHOLDS, "Largest gap"], rows, caption, [0], 2)


def compare_with_noise(trial: Trial, homes: claims.Homes) -> Table:
    """The conditioned form's lead over noise, for each decoder that was trained on raw readings."""
    rows = []
    for name in trial.decoders:
        attack, lead = trial.attacks[name], claims.estimate_f1_lead(homes, name)
        scores = attack.raw, *(attack.released[m][WIDEST_PCT] for m in ("noise", "hybrid-gan"))
        cells = [f"{score.f1:.3f}" for score in scores]
        rows.append(
            [
                DECODERS[name],
                _ANSWERS.get(_LEAD_RULE.judge_estimate(lead), "unclear"),
                *cells,
                f"{lead:.3f}",
            ]
        )
    caption = (
        f"Mean F1 of the obfuscated appliances at {WIDEST_PCT}%. The GAN beats noise if the "
        "lead's whole 95% interval is above 0. The policy search queries these kinds of decoder."
    )
    headers = ["Decoder", "Beats noise", "Raw", "Noise", "Conditioned GAN (ours)", "Lead"]
    return Table(headers, rows, caption, text_columns=2)
