"""Merge the parts of one home's readings into one trace on a regular grid."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from loadveil.formats import limits
from loadveil.formats.normalisation.flows import Columns, build_trace
from loadveil.formats.normalisation.spans import Flow, Spans, find_finest_step
from loadveil.formats.readers.channels import BATCH_ROWS, UNRESOLVED, Part, ReadContext
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Mask
from loadveil.trace import Trace


def compute_part_step_s(part: Part, span_list: list[Spans]) -> int:
    """The step of a part's import, which must be an hour or less."""
    mains = [spans for spans in span_list if any(flow.role == "mains" for flow in spans.flows)]
    step_s = part.step_s or min(spans.step_s for spans in mains or span_list)
    if step_s > HOUR_S and not part.allows_any_step:
        raise part.context.make_empty_error(
            f"its readings are {step_s / HOUR_S:.3g} hours apart: "
            "download readings of an hour or less"
        )
    return step_s


def merge_parts(
    parts: list[tuple[Part, list[Spans]]], zone: str | None, context: ReadContext
) -> Trace:
    """Where parts overlap, the one with the finer step wins, and then the later one."""
    steps_s = [compute_part_step_s(*pair) for pair in parts]
    grid = _build_common_grid([span_list for _, span_list in parts], steps_s, zone, context)
    columns: Columns = {}
    for index in sorted(range(len(parts)), key=lambda index: (steps_s[index], -index)):
        part, span_list = parts[index]
        first, last = _find_row_range(span_list, grid)
        for key, watts in _sum_flows(span_list, grid[first:last], part.context).items():
            if len(watts) == grid.count and key not in columns:
                columns[key] = watts
                continue
            existing = columns.setdefault(key, np.full(grid.count, np.nan))
            existing = columns[key] = existing if existing.flags.writeable else existing.copy()
            if key == ("mains", ""):
                _check_agreement(
                    existing[first:last], watts, steps_s[index] == min(steps_s), part.context
                )
            np.copyto(existing[first:last], watts, where=np.isnan(existing[first:last]))
    is_unresolved = _merge_unresolved(columns)
    trace = build_trace(grid, columns, any(part.is_gross for part, _ in parts), context)
    if context.options.from_date or context.options.to_date:
        rows = _find_date_range(trace, context)
        trace, is_unresolved = trace[rows], None if is_unresolved is None else is_unresolved[rows]
    if is_unresolved is None or not is_unresolved.any():
        return trace
    return _split_unresolved(trace, is_unresolved, context)


def _find_date_range(trace: Trace, context: ReadContext) -> slice:
    """Return the intervals that start on a local day from ``from_date`` to ``to_date``."""
    first, last = context.options.from_date, context.options.to_date
    days = trace.grid.day.view("datetime64[D]")
    rows = np.flatnonzero(
        (days >= np.datetime64(first or date.min)) & (days <= np.datetime64(last or date.max))
    )
    if not trace.present[rows].any():
        raise context.make_error(
            f"it has no readings from {first or 'its start'} to {last or 'its end'}: "
            f"choose dates from {days[0]} to {days[-1]}"
        )
    context.add_note(
        f"Only {days[rows[0]]} to {days[rows[-1]]} was read, in days of {trace.zone or 'UTC'}."
    )
    return slice(int(rows[0]), int(rows[-1]) + 1)


def _merge_unresolved(columns: Columns) -> Mask | None:
    """Fill the flows' gaps with their unresolved energy, and return the intervals affected."""
    masks = []
    for role, name in list(columns):
        if name == UNRESOLVED and role != "appliance":
            unresolved_w, watts = columns.pop((role, name)), columns[role, ""]
            masks.append(~np.isnan(unresolved_w) & np.isnan(watts))
            columns[role, ""] = np.where(masks[-1], unresolved_w, watts)
    return np.logical_or.reduce(masks) if np.any(masks) else None


def _split_unresolved(trace: Trace, is_unresolved: Mask, context: ReadContext) -> Trace:
    changes: dict[str, Any] = {}
    for name in ("mains", "export"):
        if (watts := getattr(trace, name)) is not None:
            changes[name] = np.where(is_unresolved, np.nan, watts)
            changes[f"unresolved_{name}"] = np.where(is_unresolved, watts, np.nan)
    trace = replace(trace, **changes)
    context.add_assumption(
        f"The meter went unread for {is_unresolved.sum() * trace.step_s / HOUR_S:,.1f} hours in "
        f"all. The {trace.unresolved_kwh:,.3f} kWh imported then is kept in the totals. Its timing "
        "is unknown, so savings, time-of-use prices and leaks omit that time."
    )
    return trace


def _build_common_grid(
    parts: list[list[Spans]], steps_s: list[int], zone: str | None, context: ReadContext
) -> Grid:
    covered_s: Counter[int] = Counter()
    for span_list, step_s in zip(parts, steps_s, strict=True):
        covered_s[step_s] += max(spans.covered_s for spans in span_list)
    step_s = find_finest_step(covered_s)
    all_spans = [spans for span_list in parts for spans in span_list]
    start_s = min(int(spans.start_s[0]) for spans in all_spans)
    end_s = max(s.end_s for s in all_spans)
    if not 0 <= start_s < end_s <= start_s + limits.MAX_YEARS * 366 * DAY_S or end_s > 2**33:
        since, until = np.array([start_s, end_s], "datetime64[s]").astype("datetime64[D]")
        raise context.make_error(
            f"the readings run from {since} to {until}, but must lie within {limits.MAX_YEARS} "
            "years, after 1970: correct or remove the rows with wrong dates"
        )
    # Align the grid with the import's rows, even if another flow starts earlier.
    reference = next(
        (s for s in all_spans if s.step_s == step_s and s.flows[0].role == "mains"), all_spans[0]
    )
    start_s -= (start_s - int(reference.start_s[0])) % step_s
    grid = Grid(start_s, step_s, math.ceil((end_s - start_s) / step_s), zone)
    if context.options.step:
        grid = grid.with_step(context.options.step)
    width = len({flow[:2] for spans in all_spans for flow in spans.flows})
    if grid.count > limits.MAX_INTERVALS or grid.count * width > limits.MAX_VALUES:
        raise context.make_error(
            f"{grid.count:,} intervals of {width} columns are over the limit: "
            "give a shorter period, or a longer step such as `step=60`"
        )
    if grid.count > max(5_000_000, 10_000 * sum(len(spans.start_s) for spans in all_spans)):
        raise context.make_error(
            f"a few readings are spread over {grid.days:,.0f} days: "
            "check their dates, or give a longer step such as `step=60`"
        )
    return grid


def _find_row_range(span_list: list[Spans], grid: Grid) -> tuple[int, int]:
    start_s, end_s = min(int(s.start_s[0]) for s in span_list), max(s.end_s for s in span_list)
    return (start_s - grid.start_s) // grid.step_s, math.ceil((end_s - grid.start_s) / grid.step_s)


def _sum_flows(span_list: list[Spans], grid: Grid, context: ReadContext) -> Columns:
    """A part's flows on the grid, with registers and phases added."""
    columns: Columns = {}
    for spans in span_list:
        for flow, watts in _resample_spans(spans, grid, keep_totals=context.options.step is None):
            key = flow.role, flow.name
            if (other := columns.get(key)) is None or np.isnan(other).all():
                columns[key] = watts
            elif not np.isnan(watts).all():
                context.add_note("Registers or phases of one flow were added.")
                total = other + watts
                # A register that has no row used nothing, but a phase that has none is unknown.
                columns[key] = (
                    np.where(np.isnan(total), np.fmax(other, watts), total)
                    if flow.is_metered
                    else total
                )
    for (role, name), unresolved_w in list(columns.items()):
        if name == UNRESOLVED and role != "appliance":
            # An interval that is partly unresolved, in time or in one register, is wholly so.
            watts = columns.get((role, ""), np.full(grid.count, np.nan))
            columns[role, name] = unresolved_w + np.nan_to_num(watts)
            columns[role, ""] = np.where(np.isnan(unresolved_w), watts, np.nan)
    return columns


def _resample_spans(spans: Spans, grid: Grid, keep_totals: bool) -> Iterator[tuple[Flow, Floats]]:
    if isinstance(spans.length_s, int) and spans.length_s == grid.step_s:
        if (
            len(spans.start_s) == grid.count
            and spans.end_s - spans.start_s[0] == grid.end_s - grid.start_s
        ):
            yield from ((flow, flow.watts) for flow in spans.flows)
            return
        if grid.step_s == 1 or not ((spans.start_s - grid.start_s) % grid.step_s).any():
            yield from zip(spans.flows, _scatter_rows(spans, grid), strict=True)
            return
    length_s = np.broadcast_to(spans.length_s, spans.start_s.shape)
    edges_s = np.append(grid.epoch_s, grid.end_s)
    row = np.maximum(np.searchsorted(spans.start_s, edges_s, side="right") - 1, 0)
    offset_s = np.clip(edges_s - spans.start_s[row], 0, length_s[row])

    def integrate_rate(rate: Floats) -> Floats:
        before = np.append(0.0, np.cumsum(rate * length_s))
        cumulative: Floats = before[row] + rate[row] * offset_s
        return np.diff(cumulative)

    for flow in spans.flows:
        is_known = ~np.isnan(flow.watts)
        joules = integrate_rate(np.where(is_known, flow.watts, 0.0))
        measured_s = integrate_rate(is_known * 1.0)
        if flow.is_metered and keep_totals:
            yield flow, np.where(measured_s > 0, joules / grid.step_s, np.nan)
        else:
            yield flow, joules / np.where(2 * measured_s >= grid.step_s, measured_s, np.nan)


def _scatter_rows(spans: Spans, grid: Grid) -> Floats:
    """Write each flow's rows into the grid, in batches to limit the size of the index array."""
    table = np.full((len(spans.flows), grid.count), np.nan)
    for first in range(0, len(spans.start_s), BATCH_ROWS):
        batch = slice(first, first + BATCH_ROWS)
        rows = (spans.start_s[batch] - grid.start_s) // grid.step_s
        for watts, flow in zip(table, spans.flows, strict=True):
            watts[rows] = flow.watts[batch]
    return table


def _check_agreement(
    existing: Floats, watts: Floats, has_same_step: bool, context: ReadContext
) -> None:
    """Files of one meter agree where they overlap, but for revised estimates."""
    is_shared = ~np.isnan(existing + watts)
    existing, watts = existing[is_shared], watts[is_shared]
    context.count_repair("intervals were in two files and were counted once", is_shared.sum())
    if has_same_step:
        is_different = ~np.isclose(existing, watts, rtol=0.02, atol=2)
        context.count_repair(
            "intervals differed between files, and the later file was used", is_different.sum()
        )
        is_conflict = 2 * is_different.sum() > len(is_different) + 4
    else:
        is_conflict = len(existing) > 3600 and not np.isclose(
            existing.mean(), watts.mean(), rtol=0.3, atol=50
        )
    if is_conflict:
        raise context.make_error(
            "its readings differ from another file's for the same times: give one meter's files, "
            "and a separate file of export with `export_file`"
        )
