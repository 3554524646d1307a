"""Convert timestamped values to sorted, deduplicated spans of constant power."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loadveil.formats.normalisation.counters import difference_counter
from loadveil.formats.normalisation.sorting import sort_block
from loadveil.formats.readers.channels import UNRESOLVED, Block, Channel, ReadContext, Role
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints

_METER_STEPS_S = (60, 120, 180, 300, 600, 900, 1200, 1800, 3600)
_ROUND_STEPS_S = np.array([1, 2, 3, 5, 6, 10, 15, 20, 30, *_METER_STEPS_S])
_HOLD_S = 180
"""The minimum time for which an instantaneous power reading is held, if the next is late."""
_MISSING_SENTINELS = (-1.0, -99.0, -999.0, -9999.0, -99999.0)


class Flow(NamedTuple):
    """``is_metered`` watts came from energy, whose total must be kept to the last digit.

    A flow with a role other than appliance has no name, or else ``UNRESOLVED``.
    """

    role: Role
    name: str
    watts: Floats
    is_metered: bool


@dataclass(frozen=True)
class Spans:
    """Rows in order that do not overlap, and the step that suits them."""

    start_s: Ints
    length_s: Ints | int
    step_s: int
    flows: list[Flow]

    @property
    def end_s(self) -> int:
        last_s = self.length_s if isinstance(self.length_s, int) else self.length_s[-1]
        return int(self.start_s[-1] + last_s)

    @property
    def covered_s(self) -> int:
        if isinstance(self.length_s, int):
            return self.length_s * len(self.start_s)
        return int(self.length_s.sum())


def convert_to_spans(block: Block, context: ReadContext) -> list[Spans]:
    if not len(block.time_s):
        return []
    block, spacing_s = sort_block(block, context)
    found = [
        _convert_counter(block, channel, context) for channel in block.channels if channel.counter
    ]
    if channels := [channel for channel in block.channels if not channel.counter]:
        length_s, step_s = _compute_lengths(block, spacing_s, channels[0].unit.is_energy, context)
        del spacing_s
        flows = [_convert_channel(channel, length_s, context) for channel in channels]
        found.append(
            Spans(
                block.time_s - length_s if block.at_end else block.time_s, length_s, step_s, flows
            )
        )
    return [_separate_unresolved(spans, bool(block.hold_s)) for spans in found if spans]


def _separate_unresolved(spans: Spans, is_change_log: bool) -> Spans:
    """Move energy that was metered over a long span into a flow named ``UNRESOLVED``.

    Up to an hour is accepted as a reading, as in any hourly file. In a log of changes, a long
    span with one ordinary increment is an idle register, and not a counter that went unread.
    """
    if isinstance(spans.length_s, int):
        return spans
    is_long, flows = spans.length_s > max(1.5 * spans.step_s, HOUR_S), []
    for flow in spans.flows:
        joules = flow.watts * spans.length_s
        limit = 2 * np.fmax.reduce(joules[~is_long], initial=0) if is_change_log else 0
        is_unresolved = is_long & (np.abs(joules) > limit)
        if flow.is_metered and flow.role in ("mains", "export") and is_unresolved.any():
            unresolved_w = np.where(is_unresolved, flow.watts, np.nan)
            flows.append(flow._replace(watts=np.where(is_unresolved, np.nan, flow.watts)))
            flows.append(flow._replace(name=UNRESOLVED, watts=unresolved_w))
        else:
            flows.append(flow)
    return replace(spans, flows=flows)


def _convert_channel(channel: Channel, length_s: Ints | int, context: ReadContext) -> Flow:
    values, unit = channel.values, channel.unit
    if (minimum := np.fmin.reduce(values)) in _MISSING_SENTINELS and channel.role != "appliance":
        is_marked = values == minimum
        if is_marked.sum() == (values < 0).sum():
            context.count_repair(f"values of {minimum:g} were taken to mean a gap", is_marked.sum())
            values = np.where(is_marked, np.nan, values)
    if unit.is_energy or unit.scale != 1:
        values = values * (unit.scale / length_s if unit.is_energy else unit.scale)
    return Flow(channel.role, channel.name, values, unit.is_energy)


def _compute_lengths(
    block: Block, spacing_s: Ints, is_energy: bool, context: ReadContext
) -> tuple[Ints | int, int]:
    """How long each row lasts, and the step for the grid."""
    if block.length_s is not None:
        length_s = np.minimum(block.length_s, np.append(spacing_s, block.length_s[-1]))
        if 2 * (length_s < block.length_s / 1.5).sum() > len(length_s):
            raise context.make_error(
                "its intervals overlap: keep the rows of one meter and one step"
            )
    elif not len(spacing_s):
        raise context.make_empty_error("it has only one reading: give at least two")
    elif spacing_s.min() == spacing_s.max():
        return int(spacing_s[0]), int(spacing_s[0])
    else:
        forward_s = spacing_s[::-1] if block.at_end else spacing_s
        found = None if block.hold_s or block.is_sampled else _compute_regular_lengths(forward_s)
        if isinstance(found, int):
            return found, found
        if found is None:
            found, step_s = _compute_held_lengths(forward_s, is_energy, block.hold_s, context)
            return found[::-1] if block.at_end else found, step_s
        length_s = found[::-1] if block.at_end else found
    if length_s.min() == length_s.max():
        return int(length_s[0]), int(length_s[0])
    sizes_s, counts = np.unique(length_s, return_counts=True)
    if len(sizes_s) > 8:
        return length_s, _round_step(length_s)
    step_s = find_finest_step(dict(zip(sizes_s.tolist(), (sizes_s * counts).tolist(), strict=True)))
    step_s = min(step_s, _round_step(length_s))
    context.count_repair(
        "longer intervals were spread evenly over the grid", (length_s > step_s).sum()
    )
    return length_s, step_s


def find_finest_step(covered_s: dict[int, int]) -> int:
    """The finest step that, with any finer, accounts for a tenth of the time."""
    steps_s = sorted(covered_s)
    shares = np.cumsum([covered_s[step_s] for step_s in steps_s]) / sum(covered_s.values())
    return steps_s[int(np.argmax(shares >= 0.1))]


def _compute_regular_lengths(spacing_s: Ints) -> Ints | int | None:
    """Lengths for rows on a grid that has gaps, or whose step changes. None if there is no grid."""
    run_starts = np.append(0, np.flatnonzero(spacing_s[1:] != spacing_s[:-1]) + 1)
    run_s, sizes = spacing_s[run_starts], np.diff(run_starts, append=len(spacing_s))
    spacings_s, spacing = np.unique(run_s, return_inverse=True)
    modal_s = spacings_s[np.bincount(spacing, sizes).argmax()]
    # A few missing rows can look like a longer step. Only a long run of them is one.
    is_regular = sizes >= np.clip(len(spacing_s) // 10, 3, 12)
    is_regular &= (run_s == modal_s) | np.isin(run_s, _METER_STEPS_S) | (run_s < modal_s)
    if not is_regular.any():
        modal_s = run_s.min() if run_s.min() in _METER_STEPS_S else modal_s
        is_regular = run_s == modal_s
    steps_s = run_s[
        np.maximum.accumulate(np.where(is_regular, np.arange(len(run_s)), is_regular.argmax()))
    ]
    min_s = int(np.gcd.reduce(steps_s))
    off_grid = sizes[run_s % min_s > 0].sum()
    if off_grid > 0.01 * len(spacing_s) or min_s < steps_s.min() // 3:
        return None
    if min_s < 60 and 2 * sizes[run_s == steps_s].sum() < len(spacing_s):
        return None
    if not off_grid and steps_s.max() == min_s:
        return min_s
    return np.append(np.repeat(np.minimum(run_s, steps_s), sizes), steps_s[-1])


def _round_step(spacing_s: Ints) -> int:
    median_s = int(np.quantile(spacing_s, 0.5, method="lower"))
    if 2 * (spacing_s == median_s).sum() > len(spacing_s) or median_s > 2 * HOUR_S:
        return median_s
    return int(_ROUND_STEPS_S[np.abs(np.log(_ROUND_STEPS_S / median_s)).argmin()])


def _compute_held_lengths(
    spacing_s: Ints, is_energy: bool, hold_s: int | None, context: ReadContext
) -> tuple[Ints, int]:
    """Irregular rows last until the next, unless that is so late that readings were lost."""
    step_s = min(_round_step(spacing_s), HOUR_S) if hold_s else _round_step(spacing_s)
    limit_s = hold_s or max(step_s * 3 // 2, 0 if is_energy else _HOLD_S)
    context.add_note(
        f"The times are irregular: a reading lasts until the next, up to {limit_s:,} s."
    )
    return np.append(np.where(spacing_s <= limit_s, spacing_s, step_s), step_s), step_s


def _convert_counter(block: Block, channel: Channel, context: ReadContext) -> Spans | None:
    if (~np.isnan(channel.values)).sum() < 2:
        return None
    time_s, joules = difference_counter(block.time_s, channel.values * channel.unit.scale, context)
    if not len(joules):
        return None
    length_s = np.diff(time_s)
    step_s = _round_step(np.diff(block.time_s))
    step_s = min(step_s, HOUR_S) if block.hold_s and step_s < DAY_S // 2 else step_s
    flow = Flow(channel.role, channel.name, joules / length_s, is_metered=True)
    return Spans(time_s[:-1], length_s, step_s, [flow])
