"""The page for an audit."""

import numpy as np

from loadveil.evaluation.auditing import Audit, Defence
from loadveil.grid import DAY_S
from loadveil.report import formatting
from loadveil.report.auditing import defence_sections, observer_sections
from loadveil.report.auditing import summary as audit_summary
from loadveil.report.auditing.heatmap import build_heatmaps
from loadveil.report.auditing.time_series import Panel, plot_time_series
from loadveil.report.blocks import BATTERY, BEFORE, Block, Details, Page, Row, Section
lazy from loadveil.report.comparison import build_choice_section

_HEATMAP_CAPTION = (
    "Each row is a day, from midnight to midnight. Bright is heavy use, and dark is little."
)
_ZOOM_CAPTION = "Use the buttons, or drag with a mouse, to zoom. Long spans are drawn as averages."


def build_audit_page(audit: Audit) -> Page:
    if (defence := audit.defence) is None:
        title, sections = "What this meter gives away", _build_raw_sections(audit)
        tiles = observer_sections.build_tiles(audit.observation)
    else:
        title = "What the meter still gives away"
        sections = _build_protected_sections(audit, defence)
        tiles = defence_sections.build_tiles(audit, defence)
    subtitle = formatting.format_extent(audit.scored_span)
    return Page(
        title, audit_summary.summarise_audit(audit), sections, audit.simulated, subtitle, tiles
    )


def _build_raw_sections(audit: Audit) -> list[Section]:
    observation = audit.observation
    trace = plot_time_series(
        [Panel.from_trace("The meter", audit.raw, BEFORE)],
        _select_example_day_s(audit),
        _ZOOM_CAPTION,
    )
    next_steps: list[Block] = [
        "A home battery can hide the load from the meter itself, and often cuts the bill. "
        "The command “loadveil compare” weighs sizes and controllers for this home.",
        "If you only need to hand the data to someone, “loadveil release” writes a copy that is "
        "made to be shared.",
    ]
    return [
        Section(
            "Every day at a glance",
            [_describe_heatmap(audit), *build_heatmaps({"": audit.raw}, observation.away)],
        ),
        Section("Routine and days away", observer_sections.build_routine_blocks(observation)),
        Section(
            "Large appliances", observer_sections.build_event_blocks(observation, audit.raw.step_s)
        ),
        Section("Up close", [trace]),
        *_build_labelled_sections(audit),
        Section(
            "How much leaks",
            [*defence_sections.build_leak_blocks(audit, None), _build_score_details(audit)],
        ),
        Section("What can be done", next_steps),
    ]


def _build_protected_sections(audit: Audit, defence: Defence) -> list[Section]:
    observation, meter = audit.observation, defence.meter
    after = "Protected" if defence.stored_kwh is None else "With the battery"
    heatmaps = build_heatmaps({"Bare meter": audit.raw, after: meter}, observation.away)
    panels = [Panel.from_trace("Bare meter", audit.raw, BEFORE), Panel.from_trace(after, meter)]
    if defence.stored_kwh is not None:
        panels.append(Panel("Battery level", meter.grid, defence.stored_kwh, BATTERY, "kWh"))
    leaks = [*defence_sections.build_leak_blocks(audit, defence), _build_score_details(audit)]
    raw_blocks = observer_sections.build_routine_blocks(observation)
    raw_blocks += observer_sections.build_event_blocks(observation, audit.raw.step_s)
    sections = [
        Section("Before and after", [_describe_heatmap(audit), Row(heatmaps)]),
        Section(
            "Up close",
            [
                plot_time_series(panels, _select_example_day_s(audit), _ZOOM_CAPTION),
                *_describe_battery(defence),
            ],
        ),
        Section("What the attacks recovered", leaks),
        *_build_labelled_sections(audit),
    ]
    if audit.comparison is not None:
        sections.append(build_choice_section(audit.comparison))
    return [*sections, Section("What the bare meter gives away", raw_blocks)]


def _describe_heatmap(audit: Audit) -> str:
    observation = audit.observation
    keys = {
        "Green is export.": np.any(observation.hours.watts < 0),
        "Grey is a gap in the readings.": np.isnan(observation.hours.watts).any(),
        "Arrows mark likely days away.": observation.away.any(),
    }
    return " ".join([_HEATMAP_CAPTION, *(key for key, is_shown in keys.items() if is_shown)])


def _select_example_day_s(audit: Audit) -> int | None:
    """Return the latest day with above-median variation, when a controller has converged."""
    hours, is_shown = audit.observation.hours, audit.observation.hours.is_complete
    if audit.defence is not None:
        grid = audit.defence.meter.grid
        is_shown &= (hours.day > grid.start_s // DAY_S) & (hours.day < grid.end_s // DAY_S - 1)
    if not is_shown.any():
        return None
    std_w = np.nanstd(hours.watts[is_shown], axis=1)
    is_active = std_w >= np.median(std_w)
    return int(hours.day[is_shown][is_active][-1]) * DAY_S


def _describe_battery(defence: Defence) -> list[Block]:
    if (run := defence.run) is None:
        return []
    battery, exposed = run.battery, "It always held the meter at the level asked for."
    if run.exposed_minutes:
        exposed = (
            f"For {formatting.format_duration(60 * run.exposed_minutes)} in all it could not "
            "hold the meter at the level asked for, so that the load showed."
        )
    return [
        f"The battery is simulated: {battery.capacity_kwh:g} kWh, {battery.max_power_kw:g} kW and "
        f"{battery.efficiency:.0%} efficient, run by the {run.method} controller. {exposed}"
    ]


def _build_labelled_sections(audit: Audit) -> list[Section]:
    if not (audit.occupancy or audit.appliances):
        return []
    subjects = ["presence"] * bool(audit.occupancy) + ["appliances"] * bool(audit.appliances)
    return [
        Section(" and ".join(subjects).capitalize(), defence_sections.build_labelled_blocks(audit))
    ]


def _build_score_details(audit: Audit) -> Details:
    defence = audit.defence
    tables = [defence_sections.build_score_table(audit.findings, defence is not None)]
    if defence is not None:
        tables.append(defence_sections.build_paper_table(defence))
    return Details("All figures, with intervals and controls", tables)
