"""An audit in plain sentences, for the page and the terminal alike."""

import calendar
from collections.abc import Sequence

from loadveil.billing import BillComparison
from loadveil.evaluation.auditing import Audit, Defence
from loadveil.evaluation.findings import EXPOSED_SHARE, LITTLE_SHARE, Finding, Hotspot
from loadveil.evaluation.leaks import ADAPTIVE, AMPLE_DAYS
from loadveil.evaluation.observer import Observation
from loadveil.evaluation.pairing import Mismatch
from loadveil.grid import DAY_S, HOUR_S, convert_to_date
from loadveil.report.formatting import (
    format_clock,
    format_count,
    format_dates,
    format_duration,
    format_energy,
    format_money,
    format_percent,
    format_span,
)
from loadveil.report.simulation import describe_demand_windows
from loadveil.trace import Trace

NOTABLE_CHANCE = 0.02  # the least score without the meter that is stated beside a headline
_HOTSPOT_MARGIN = 0.1  # by which a hotspot must exceed the average to be mentioned
_MAX_SPANS = 3
_PARTIAL_SHARE = 0.95
_MISMATCHES: dict[Mismatch, str] = {
    "swapped": "The two files are swapped: the first one is the meter behind the battery.",
    "battery column": "The protected file is not this home's: its battery column does not add up.",
    "energy missing": "These files may be swapped, or from different homes: the protected one "
    "shows less energy than a battery could have supplied.",
    "energy added": "These files may be from different homes: the protected one shows far more "
    "energy than a battery could have lost.",
}


def summarise_audit(audit: Audit) -> list[str]:
    defence = audit.defence
    sentences = (
        _describe_bare_meter(audit) if defence is None else _describe_defence(audit, defence)
    )
    return sentences + describe_demand_windows(audit.raw, audit.tariff)


def _describe_bare_meter(audit: Audit) -> list[str]:
    sentences = describe_observation(audit.observation)
    if audit.raw.is_constant:
        sentences = [
            f"Every reading is {audit.raw.net_w[audit.raw.present][0]:g} W, so the file shows "
            "nothing about the home: check that it is the right download."
        ]
    elif audit.timing.conclusive and not audit.observation.needs:
        sentences.insert(0, "Anyone who holds these readings can follow this home hour by hour.")
    sentences.append(f"The home {format_energy(audit.raw)}.")
    if audit.tariff and audit.bill is not None:
        sentences.append(
            f"The bill is {format_money(audit.bill, audit.tariff)} on {audit.tariff.name}."
        )
    if audit.unpriced_kwh:
        sentences.append(f"That omits {audit.unpriced_kwh:,.1f} kWh whose time of use is unknown.")
    return sentences


def describe_observation(observation: Observation) -> list[str]:
    if observation.needs:
        return [
            describe_events(observation),
            f"Finding the routine and the days away needs {observation.needs}.",
        ]
    return [
        describe_usual_times(observation),
        describe_days_away(observation),
        describe_events(observation),
    ]


def describe_usual_times(observation: Observation) -> str:
    if observation.clearest_routine is None:
        return "No usual waking or bed time stands out."
    days, routine = observation.clearest_routine
    times = (("gets up", routine.waking_hour), ("goes to bed", routine.bed_hour))
    clear = [f"{verb} at about {format_clock(hour)}" for verb, hour in times if hour is not None]
    return f"On {days} the household usually {' and '.join(clear)}."


def describe_days_away(observation: Observation) -> str:
    if not (periods := observation.away_periods):
        return "No day looks as if the home stood empty."
    first, last = max(periods, key=lambda period: period[1] - period[0])
    found = f"The home was probably empty on {format_count(int(observation.away.sum()), 'day')}"
    if len(periods) == 1:
        return f"{found}: {format_dates(first, last)}."
    return (
        f"{found}."
        if first == last
        else f"{found}; the longest absence was {format_dates(first, last)}."
    )


def describe_events(observation: Observation) -> str:
    if not observation.event_count:
        return "No use of a large appliance stands out."
    verb = "shows" if observation.event_count == 1 else "show"
    return (
        f"{format_count(observation.event_count, 'use')} of a large appliance {verb}, with the "
        "date and time."
    )


def _describe_defence(audit: Audit, defence: Defence) -> list[str]:
    sentences = []
    if defence.mismatch:
        advice = "No saving is claimed, and the low scores of a wrong file mean nothing."
        sentences.append(f"{_MISMATCHES[defence.mismatch]} {advice}")
    sentences += [_describe_timing(audit.timing, defence), *describe_hotspots(audit.timing)]
    sentences.append(_describe_daily(audit.daily, defence))
    if (span := audit.scored_span).days < _PARTIAL_SHARE * audit.raw.grid.days:
        sentences.append(
            f"Only {format_span(span)} is scored and billed: the protected file omits the rest of "
            f"the {format_duration(audit.raw.grid.days * DAY_S)}."
        )
    if defence.steps.protected is not None and defence.steps.conclusive:
        shown, baseline = defence.steps.protected.value, defence.steps.without_meter.value
        by_chance = (
            f", where chance alone gives {format_percent(baseline)}"
            if baseline >= NOTABLE_CHANCE
            else ""
        )
        sentences.append(
            f"{format_percent(shown)} of the large switchings on and off still show{by_chance}."
        )
    if audit.pass_through:
        names = " and ".join(f"“{name}”" for name in audit.pass_through)
        sentences.append(
            f"The load of {names} is not hidden: it shows at the meter, and these figures omit it."
        )
    bare, protected = (format_energy(trace) for trace in _crop_traces(audit, defence))
    sentences.append(f"The bare meter {bare}; the protected one {protected}.")
    return sentences + ([] if defence.saving is None else [describe_saving(defence.saving)])


def _crop_traces(audit: Audit, defence: Defence) -> tuple[Trace, Trace]:
    """Return both meters over the scored span, or whole if that is nearly all of them."""
    span, traces = audit.scored_span, (audit.raw, defence.meter)
    raw, meter = (
        trace if span.days > _PARTIAL_SHARE * trace.grid.days else trace.on(span)
        for trace in traces
    )
    return raw, meter


def _describe_timing(timing: Finding, defence: Defence) -> str:
    subject = "The battery" if defence.stored_kwh is not None else "The protection"
    if timing.needs:
        return f"Measuring how well the hours are hidden needs {timing.needs}."
    if timing.verdict == "inconclusive":
        return "The test is inconclusive: even the bare meter adds nothing to this home's routine."
    part = {"little recovered": "most", "reduced": "part"}.get(timing.verdict, "little")
    lead = f"{subject} hides {part} of what happens when. "
    if timing.verdict == "exposed" and timing.share_left < EXPOSED_SHARE:
        lead = f"At times {subject.lower()} hides almost nothing. "
    return (
        f"{'' if defence.mismatch and part == 'most' else lead}These attacks recovered "
        f"{_format_recovered(timing)} of the hour-by-hour pattern, against "
        f"{format_percent(timing.raw.value)} from the bare meter."
    )


def select_notable_hotspots(timing: Finding) -> list[Hotspot]:
    """Return the hotspots that set the verdict, or leak clearly more than the average."""
    average = timing.headline.value
    floor = LITTLE_SHARE if average <= LITTLE_SHARE else average + _HOTSPOT_MARGIN
    floor = max(floor, timing.worst_share - _HOTSPOT_MARGIN)
    return [item for item in timing.hotspots if timing.conclusive and item.score.low > floor]


def describe_hotspots(timing: Finding) -> list[str]:
    sentences = [
        f"It leaks most {_format_members(hotspot)}, where they recovered up to "
        f"{format_percent(hotspot.score.value)}."
        for hotspot in select_notable_hotspots(timing)
    ]
    if abs(timing.delay_s) >= HOUR_S:
        lag = f"{format_duration(abs(timing.delay_s))} {'late' if timing.delay_s > 0 else 'early'}"
        sentences.append(f"The protected readings repeat the real ones, {lag}.")
    return sentences


def describe_attacker(findings: Sequence[Finding]) -> list[str]:
    """Say which attacker set the timing leak of a protected meter among ``findings``."""
    attacks = {x.attack for x in findings if x.name == "timing leak" and x.protected is not None}
    if ADAPTIVE in attacks:
        return ["The adaptive attacker also trained on its own simulations of the defence."]
    hint = (
        "This attacker had only these readings. Against a battery, `adaptive_attack` is stronger."
    )
    return [hint] if attacks else []


def _format_members(hotspot: Hotspot) -> str:
    if hotspot.dimension == "weekdays":
        return "on " + " and ".join(f"{calendar.day_name[day]}s" for day in hotspot.members)
    spans = hotspot.spans
    if hotspot.dimension == "weeks":
        texts = [format_dates(*map(convert_to_date, span)) for span in spans]
    else:
        if len(spans) > 1 and (spans[0][0], spans[-1][1]) == (0, 23):  # one span over midnight
            spans = [*spans[1:-1], (spans[-1][0], spans[0][1])]
        texts = [f"{first}:00 to {last + 1}:00" for first, last in spans]
    others = " and at other times" * (len(texts) > _MAX_SPANS)
    return "from " + " and from ".join(texts[:_MAX_SPANS]) + others


def _format_recovered(finding: Finding) -> str:
    score = finding.headline
    is_uncertain = score.high - max(score.value, 0) >= 0.1
    return format_percent(score.value) + (
        f" (perhaps up to {format_percent(score.high)})" if is_uncertain else ""
    )


def _describe_daily(daily: Finding, defence: Defence) -> str:
    if daily.needs:
        return f"Measuring how well the days are hidden needs {daily.needs}."
    if daily.verdict == "inconclusive" and daily.conclusive:
        return (
            "Whether busy and quiet days show is inconclusive: an attacker needs about "
            f"{AMPLE_DAYS} days to learn from."
        )
    if daily.verdict == "inconclusive":
        return "The days are too alike to test whether busy and quiet ones show."
    lead = {"little recovered": "hardly", "reduced": "partly"}.get(daily.verdict, "still")
    found = f"{_format_recovered(daily)} of the day-to-day pattern"
    if defence.away.conclusive and defence.away.verdict != "inconclusive":
        found += f", and spotted {format_percent(defence.away.headline.value)} of the days away"
        found += f" ({format_percent(defence.away.without_meter.value)} without the meter)"
    return f"Busy and quiet days {lead} show: the attacks recovered {found}."


def describe_saving(saving: BillComparison) -> str:
    tariff = saving.tariff
    was, now = format_money(saving.bill_without, tariff), format_money(saving.bill_with, tariff)
    if was == now:
        return f"The bill stays at {was} on {tariff.name}."
    change = "falls" if saving.bill_with < saving.bill_without else "rises"
    share = "" if saving.share is None else f" by {abs(saving.share):.1%},"
    return f"The bill {change}{share} from {was} to {now} on {tariff.name}."
