"""The Hybrid-GAN reproduction's tables, for its report and for the command line."""

import math
from collections.abc import Mapping, Sequence

from loadveil.papers.hybrid_gan.result import (
    ATTACKERS,
    DECODERS,
    DENOISERS,
    METHODS,
    AttackerScores,
    Denoised,
    HeldOut,
    Trial,
)
from loadveil.papers.hybrid_gan.samples import SampleRow
from loadveil.papers.hybrid_gan.scoring import Score
from loadveil.report.blocks import Table


def format_share(share: float, decimals: int = 1) -> str:
    return "undefined" if math.isnan(share) else f"{share:z.{decimals}%}"


def tabulate_decoders(decoders: Mapping[str, Score], kept: Sequence[str]) -> Table:
    """The paper's Table 2."""
    return _tabulate_by_appliance({DECODERS[name]: score for name, score in decoders.items()}, kept)


def tabulate_appliances(
    attack: AttackerScores, methods: Mapping[str, str], kept: Sequence[str]
) -> Table:
    """The paper's Table 6, for ``methods`` under their short names."""
    columns = {
        f"{short} {threshold_pct}%": score
        for method, short in methods.items()
        for threshold_pct, score in attack.released[method].items()
    }
    return _tabulate_by_appliance({"Raw": attack.raw} | columns, kept)


def tabulate_means(trial: Trial) -> Table:
    """The mean MEC of the obfuscated appliances, for every attacker and method."""
    rows = []
    for name, attack in trial.attacks.items():
        for index, (method, scores) in enumerate(attack.released.items()):
            cells = [format_share(score.mean) for score in scores.values()]
            label = "" if index else ATTACKERS[name]
            rows.append([label, METHODS[method], format_share(attack.raw.mean), *cells])
    caption = "Mean MEC of the obfuscated appliances. Lower means that less was recovered."
    return Table(
        ["Attacker", "Release", "Raw", *_label_thresholds(trial)], rows, caption, text_columns=2
    )


def tabulate_costs(trial: Trial) -> Table:
    measures = {
        "absolute_change": "Mean absolute change",
        "energy_error": "Energy error",
        "no_decoy_time_share": "Time with no decoy",
    }
    rows = []
    for field, label in measures.items():
        for index, (method, by_threshold) in enumerate(trial.costs.items()):
            shares = [getattr(cost, field) for cost in by_threshold.values()]
            cells = ["" if math.isnan(share) else format_share(share) for share in shares]
            rows.append(["" if index else label, METHODS[method], *cells])
    caption = "What each release spends. The noise's percentage is its standard deviation."
    return Table(["Measure", "Release", *_label_thresholds(trial)], rows, caption, text_columns=2)


def tabulate_denoising(denoising: Mapping[str, Mapping[str, Denoised]]) -> Table:
    rows = [
        [
            "" if index else METHODS[method],
            DENOISERS[name],
            *map(format_share, (left.absolute_change, left.paper_mec, left.coarse_mec)),
        ]
        for method, results in denoising.items()
        for index, (name, left) in enumerate(results.items())
    ]
    headers = ["Release", "Denoiser", "Distance from the truth", "Paper's attacker", "At 10 W"]
    return Table(headers, rows, text_columns=2)


def tabulate_detection(held_out: HeldOut) -> Table:
    rows = [
        [METHODS[method], *(f"{accuracy:.1%}" for accuracy in accuracies)]
        for method, accuracies in held_out.detection.items()
    ]
    return Table(["Release", "Readings as they are", "Rounded to whole watts"], rows)


def tabulate_findings(held_out: HeldOut) -> Table:
    rows = [
        [item.name, item.measure, f"{item.raw}", f"{item.headline}", f"{item.without_meter}"]
        for item in held_out.findings
        if not item.needs
    ]
    return Table(
        ["Secret", "Measure", "Raw", "Released", "Without the meter"], rows, text_columns=2
    )


def tabulate_sample(rows: Sequence[SampleRow]) -> list[Table]:
    """The paper's Tables 3, 4 and 5."""
    if not rows:
        return []
    steps = [
        [
            ", ".join(f"{name} (S{state})" for name, state in row.active.items()),
            "yes" if row.changed else "no",
            _format_inactive(row) if row.changed or not index else "as before",
            f"{row.mains_w:.0f}",
            f"{row.remaining_w:.0f}",
        ]
        for index, row in enumerate(rows)
    ]
    headers = ["Active states", "Change", "Inactive states", "Mains", "Remaining"]
    found = [[f"{w:.0f}" for w in (row.mains_w, *row.found_w.values())] for row in rows]
    decoys = [
        [
            *(f"{w:.0f}" for w in (row.released_w, *row.decoy_w.values())),
            "yes" if row.fits else "no",
        ]
        for row in rows
    ]
    columns = ["Mains", *rows[0].found_w]
    return [
        Table(
            headers,
            steps,
            "Table 3. Pre-processing, in watts. The paper: 49 W of 149 W, then 43 W of 45 W.",
            text_columns=3,
        ),
        Table(
            columns,
            found,
            "Table 4. What sparse Viterbi found, in watts. The paper: 149 W, then 45 W.",
            text_columns=0,
        ),
        Table(
            [*columns, "Within the threshold"],
            decoys,
            "Table 5. The obfuscator's output, in watts. The paper: 143 W, then 41 W.",
            text_columns=0,
        ),
    ]


def _label_thresholds(trial: Trial) -> list[str]:
    return [f"{threshold_pct}%" for threshold_pct in trial.costs["noise"]]


def _format_inactive(row: SampleRow) -> str:
    listed = {name: ", ".join(f"S{state}" for state in held) for name, held in row.inactive.items()}
    return ", ".join(f"{name} ({states})" for name, states in listed.items())


def _tabulate_by_appliance(columns: Mapping[str, Score], kept: Sequence[str]) -> Table:
    scores = list(columns.values())
    rows = [
        [f"{name} (kept)" if name in kept else name]
        + [format_share(score.by_appliance[name]) for score in scores]
        for name in scores[0].by_appliance
    ]
    rows.append(["Mean, obfuscated", *(format_share(score.mean) for score in scores)])
    return Table(["Appliance", *columns], rows, marked=[len(rows) - 1])
