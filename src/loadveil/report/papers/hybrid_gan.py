"""The report of the Hybrid-GAN reproduction."""

import numpy as np

from loadveil.appliances import ON_W
from loadveil.papers.claims import format_verdict_counts
from loadveil.papers.hybrid_gan import paper_scores
from loadveil.papers.hybrid_gan.claims import PAPER_ATTACK
from loadveil.papers.hybrid_gan.paper_scores import WIDEST_PCT
from loadveil.papers.hybrid_gan.realism import MIN_WINDOWS
from loadveil.papers.hybrid_gan.reproduction import HybridGanReproduction
from loadveil.papers.hybrid_gan.result import METHODS, AttackerScores, HeldOut
from loadveil.report.blocks import (
    AFTER,
    BEFORE,
    PALETTE,
    Block,
    Details,
    Figure,
    Note,
    Page,
    Plot,
    Row,
    Section,
    Tile,
)
from loadveil.report.papers import hybrid_gan_comparisons as comparisons
from loadveil.report.papers import hybrid_gan_tables as tables
from loadveil.report.papers.hybrid_gan_tables import format_share
from loadveil.trace import Trace, Watts

_CONDITIONED = {"noise": "Noise", "hybrid-gan": "Conditioned"}
_OTHER_FORMS = {"obfuscate": "Obfuscator", "hybrid-gan": "Conditioned"}
_AS_PUBLISHED = {"noise": "Noise", "published": "Published"}


def build_hybrid_gan_page(result: HybridGanReproduction) -> Page:
    window, held_out = result.window, result.held_out
    sections = [
        Section("The paper's claims", [comparisons.tabulate_verdicts(result)]),
        Section(
            "Table 1: the training settings",
            [comparisons.compare_table_1(result.mean_run.drawing_errors)],
        ),
        _build_table_2(result),
        _build_sample_section(result),
        _build_figures(result),
        _build_table_6(result),
        _build_noise_section(result),
    ]
    if held_out is not None:
        sections.append(_build_held_out_section(result, held_out))
    sections.append(_build_denoising_section(result))
    if held_out is not None:
        sections.append(_build_detection_section(held_out))
    if result.notes:
        sections.append(Section("Limits of this run", [Note(note) for note in result.notes]))
    return Page(
        "Does the Hybrid-GAN hide appliances?",
        _summarise_result(result),
        sections,
        simulated=result.simulated,
        subtitle=f"Desai et al. (2022), on {len(window):,} readings of {window.step_s} s "
        f"from {window.start:%Y-%m-%d %H:%M}; {result.training}",
        tiles=_build_tiles(result),
    )


def _summarise_result(result: HybridGanReproduction) -> list[str]:
    answer = [
        f"The paper's claims, for its GAN as published: {format_verdict_counts(result.claims)}. "
        "The conditioned form is Loadveil's own variant, and is no part of those verdicts."
    ]
    if result.held_out is not None and not (appliances := result.held_out.findings[0]).needs:
        answer.append(
            f"The audit's attacker, retrained on the conditioned form at {WIDEST_PCT}%, finds the "
            f"appliances with a mean F1 of {appliances.headline.value:.2f}, against "
            f"{appliances.raw.value:.2f} on the raw readings."
        )
    answer.append(
        "The percentages below are MEC, the paper's score for an attacker: lower hides more."
    )
    return answer


def _format_widest_score(attack: AttackerScores, method: str) -> str:
    return format_share(attack.released[method][WIDEST_PCT].mean, 0)


def _build_tiles(result: HybridGanReproduction) -> list[Tile]:
    def build_tile(label: str, attack: AttackerScores, method: str, source: str) -> Tile:
        detail = (
            f"mean MEC at {WIDEST_PCT}%; noise {_format_widest_score(attack, 'noise')}, "
            f"raw {format_share(attack.raw.mean, 0)}; {source}"
        )
        return Tile(label, _format_widest_score(attack, method), detail)

    attack, training = result.paper.attacks["paper"], result.training
    tiles = [
        build_tile("The paper's own result", PAPER_ATTACK, "published", "on DRED"),
        build_tile("Published GAN, paper's protocol", attack, "published", training),
        build_tile("Our conditioned GAN, paper's protocol", attack, "hybrid-gan", training),
    ]
    if result.held_out is not None:
        attack = result.held_out.trial.attacks["retrained"]
        label = "Our conditioned GAN, retrained Viterbi"
        tiles.append(build_tile(label, attack, "hybrid-gan", training))
    return tiles


def _build_table_2(result: HybridGanReproduction) -> Section:
    kept = result.always_active
    blocks: list[Block] = [
        "MEC scores an appliance's states and energy: 100% is perfect, and always guessing off is "
        "0%. The paper leaves part of its formula open and uses another home (DRED), so expect "
        "the order of the scores to agree, and not their values. An appliance that is never on has "
        "none. As in the paper, each algorithm is tested on the readings that it was trained on.",
        comparisons.compare_table_2(result.paper),
        Details("Measured, by appliance", [tables.tabulate_decoders(result.paper.decoders, kept)]),
        Details(
            "The paper's, by appliance",
            [tables.tabulate_decoders(paper_scores.TABLE_2, paper_scores.ALWAYS_ACTIVE)],
        ),
    ]
    if result.held_out is not None:
        table = tables.tabulate_decoders(result.held_out.trial.decoders, kept)
        blocks.append(Details("Measured on held-out days", [table]))
    return Section("Table 2: what the raw readings give away", blocks)


def _build_sample_section(result: HybridGanReproduction) -> Section:
    opening = (
        f"Kept as always active: {', '.join(result.always_active) or 'none'}. The rest is replaced "
        f"by the closest combination of inactive states, and the mains stays within {WIDEST_PCT}%."
        " The mains differs from the appliances' sum by load that their states do not explain,"
        " and where the combination lies beyond the threshold."
    )
    blocks: list[Block] = [opening, *tables.tabulate_sample(result.sample)]
    return Section("Tables 3 to 5: five readings through the obfuscator", blocks)


def _plot_line(window: Trace, name: str, watts: Watts, colour: str, width: float = 1.2) -> Plot:
    return {
        "name": name,
        "y": watts.astype(np.float32),
        "x0": 0,
        "dx": window.step_s / 60,
        "mode": "lines",
        "line": {"color": colour, "width": width, "shape": "hv"},
    }


def _build_figures(result: HybridGanReproduction) -> Section:
    window = result.window
    layout = {
        "xaxis": {"title": {"text": "minutes"}, "fixedrange": False},
        "yaxis": {"ticksuffix": " W", "rangemode": "tozero"},
        "showlegend": True,
    }
    lines = [_plot_line(window, "True", window.mains, BEFORE)]
    lines.append(_plot_line(window, METHODS["published"], result.released_w["published"], AFTER))
    for method, colour in zip(("hybrid-gan", "obfuscate", "noise"), PALETTE[2:], strict=False):
        line = _plot_line(window, METHODS[method], result.released_w[method], colour)
        lines.append({**line, "visible": "legendonly"})
    caption = (
        "The paper states a change of 2% to 8%. Drag to zoom. Click a name in the legend "
        "to show or hide that release."
    )
    blocks: list[Block] = [
        Figure(lines, layout, f"Figure 5. The mains and its release at {WIDEST_PCT}%", caption, 380)
    ]
    on = {name: np.count_nonzero(watts >= ON_W) for name, watts in window.appliances.items()}
    displayed = [name for name in on if on[name] and name not in result.always_active]
    panels = [
        Figure(
            [
                _plot_line(window, "True", window.appliances[name], BEFORE, 2.5),
                _plot_line(window, "The paper's attacker", result.estimates_w[name], AFTER),
            ],
            layout,
            f"Figure 6. {name}, as read from the published GAN",
            height_px=280,
        )
        for name in sorted(displayed, key=lambda name: -on[name])
    ]
    blocks.append("In the paper's Figure 6, the attacker reads a fan that is off as drawing 29 W.")
    blocks.append(Row(panels[:2]))
    if panels[2:]:
        blocks.append(Details("The other obfuscated appliances", panels[2:]))
    return Section("Figures 5 and 6: the release, and what is read from it", blocks)


def _build_table_6(result: HybridGanReproduction) -> Section:
    attack, kept = result.paper.attacks["paper"], result.always_active
    blocks: list[Block] = [
        "The paper's attacker is sparse Viterbi as published. It counts exact readings, and "
        "answers “all off” to one that it has not seen, so any change at all costs it dearly.",
        comparisons.compare_table_6(attack),
        Details(
            "The paper's, by appliance",
            [tables.tabulate_appliances(PAPER_ATTACK, _AS_PUBLISHED, paper_scores.ALWAYS_ACTIVE)],
        ),
        Details(
            "The published GAN, by appliance",
            [tables.tabulate_appliances(attack, _AS_PUBLISHED, kept)],
        ),
        Details(
            "The obfuscator and our conditioned GAN, by appliance",
            [tables.tabulate_appliances(attack, _OTHER_FORMS, kept)],
        ),
        Details("Every attacker on the same readings", [tables.tabulate_means(result.paper)]),
        Details("What each release changed", [tables.tabulate_costs(result.paper)]),
    ]
    return Section("Table 6: the attacker against each release", blocks)


def _build_noise_section(result: HybridGanReproduction) -> Section:
    opening = (
        "The paper defines neither its noise, its decoder's resolution nor the last step of MEC. "
        "Each row changes those settings only. A match shows a possible cause, not the paper's own."
    )
    table = comparisons.compare_noise_variants(result.mean_run.noise_variants)
    return Section("Which setting gives the paper's noise baseline?", [opening, table])


def _build_held_out_section(result: HybridGanReproduction, held_out: HeldOut) -> Section:
    trial, kept = held_out.trial, result.always_active
    blocks: list[Block] = [
        f"Defences and attackers learn from the first 70% of the days, and are tested on the "
        f"{trial.readings:,} readings from {trial.start[:10]}. The published GAN holds about an "
        "hour, so it cannot take part. The narrower threshold is from one seed.",
        comparisons.compare_with_noise(trial, [result.runs]),
        Details("Mean MEC of every attacker and release", [tables.tabulate_means(trial)]),
        Details(
            "By appliance, for the paper's attacker",
            [tables.tabulate_appliances(trial.attacks["paper"], _CONDITIONED, kept)],
        ),
        Details(
            "By appliance, for retrained sparse Viterbi",
            [tables.tabulate_appliances(trial.attacks["retrained"], _CONDITIONED, kept)],
        ),
        Details("What each release changed", [tables.tabulate_costs(trial)]),
    ]
    blocks.append(
        f"The audit's boosted trees, retrained on the conditioned Hybrid-GAN at {WIDEST_PCT}%. "
        "The appliances are the obfuscated ones."
    )
    if any(not finding.needs for finding in held_out.findings):
        blocks.append(tables.tabulate_findings(held_out))
    unmeasured = (finding for finding in held_out.findings if finding.needs)
    blocks += [Note(f"The attack on {item.name} needs {item.needs}.") for item in unmeasured]
    return Section("Held-out days, and attackers that retrain", blocks)


def _build_denoising_section(result: HybridGanReproduction) -> Section:
    blocks: list[Block] = [
        "Section 4.1 says that the Hybrid-GAN, unlike noise, is immune to filters and "
        "auto-encoders, and gives no number. Each denoiser is fitted to pairs of true and released "
        f"readings at {WIDEST_PCT}%, and scored on others. The last two columns are mean MEC. By "
        "the paper's protocol, in two folds:",
        tables.tabulate_denoising(result.mean_run.denoising),
    ]
    if result.held_out is not None:
        blocks += ["On held-out days:", tables.tabulate_denoising(result.held_out.denoising)]
    return Section("Is it immune to denoising?", blocks)


def _build_detection_section(held_out: HeldOut) -> Section:
    opening = (
        "A classifier sees the shape of 64 held-out readings in which something was replaced, and "
        f"says whether they are true or released at {WIDEST_PCT}%. An accuracy of 50% is chance."
    )
    missing = Note(f"This test needs {MIN_WINDOWS} such windows, and the held-out days have fewer.")
    block = tables.tabulate_detection(held_out) if held_out.detection else missing
    return Section("Does the release look real?", [opening, block])
