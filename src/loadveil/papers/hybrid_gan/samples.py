"""Which readings each experiment uses, and the few that Tables 3 to 5 show."""

from dataclasses import dataclass

import numpy as np

from loadveil.appliances import ON_W, States
from loadveil.errors import InputError
from loadveil.grid import Ints, Mask
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.trace import Trace

PAPER_READINGS = 4000
MIN_DAYS = 3
_MIN_READINGS = 60
_MAX_READINGS = 1_500_000
_TRAINING_SHARE = 0.7
_ROWS_BEFORE, _ROWS_AFTER = 3, 2


def select_labelled_part(trace: Trace) -> Trace:
    """The span in which mains and appliances are all measured, up to 1.5 million readings."""
    if not trace.appliances:
        raise InputError(
            "the reproduction needs appliance columns: give a file with mains and one column of "
            "watts for each appliance, or no file for the simulated home"
        )
    rows = np.flatnonzero(_find_complete(trace))
    if len(rows) < _MIN_READINGS:
        raise InputError(
            f"only {len(rows)} readings have the mains and every appliance, and the reproduction "
            f"needs {_MIN_READINGS}: give a longer file, or remove the columns with gaps"
        )
    return trace[rows[0] : rows[rows < rows[0] + _MAX_READINGS][-1] + 1]


def find_busiest_window(trace: Trace) -> Trace:
    """The 4,000 readings in which the most appliances switch, and of those, switch most often.

    Only windows with nearly as few gaps as the best are considered.
    """
    size, complete = min(PAPER_READINGS, len(trace)), _find_complete(trace)

    def sum_windows(flags: Mask, width: int) -> Ints:
        cumulative: Ints = np.append(0, np.cumsum(flags))
        return cumulative[width:] - cumulative[:-width]

    measured = sum_windows(complete, size)
    switching, switches = np.zeros_like(measured), np.zeros_like(measured)
    for watts in trace.appliances.values():
        on = watts >= ON_W
        count = sum_windows((on[1:] != on[:-1]) & complete[1:] & complete[:-1], size - 1)
        switching += count > 0
        switches += count
    rank = switching * (switches.max() + 1) + switches
    first = int(np.argmax(np.where(measured >= 0.9 * measured.max(), rank, -1)))
    return trace[first : first + size]


def split_train_test(trace: Trace) -> tuple[Trace, Trace] | None:
    """The first 70% of the measured days and the rest, or None with fewer than three days."""
    day = trace.grid.day
    days = np.unique(day[_find_complete(trace)])
    if len(days) < MIN_DAYS:
        return None
    first = int(np.argmax(day >= days[round(_TRAINING_SHARE * len(days))]))
    return trace[:first], trace[first:]


@dataclass(frozen=True)
class SampleRow:
    """One reading through the obfuscator. States are numbered from 1, and off is left out."""

    mains_w: float
    remaining_w: float
    changed: bool
    active: dict[str, int]
    inactive: dict[str, list[int]]
    found_w: dict[str, float]
    fits: bool
    released_w: float
    decoy_w: dict[str, float]


def sample_rows(plan: DecoyPlan) -> list[SampleRow]:
    """Five readings around a change of state, where a decoy fits on both sides if there is one."""
    spans, present = plan.active, plan.active.states[:, 0] >= 0
    hides = np.count_nonzero(plan.hidden, axis=1) > 0
    rank = hides * (1 + (np.abs(plan.shift_w) <= plan.slack_w)) + 9 * present
    rank += 4 * (spans.lengths >= _ROWS_BEFORE)
    change = spans.starts[np.argmax(rank[1:] + rank[:-1]) + 1] if len(rank) > 1 else 0
    released_w = plan.build_release(plan.planned_w).meter.mains
    appliances = plan.inventory.decoder.appliances
    obfuscated = [item for item, kept in zip(appliances, plan.kept, strict=True) if not kept]

    def get_powers_w(states: States) -> dict[str, float]:
        pairs = zip(appliances, states, strict=True)
        return {item.name: float(item.levels_w[state]) for item, state in pairs}

    def build_row(row: int) -> SampleRow:
        span = int(np.searchsorted(spans.starts, row, side="right")) - 1
        current = dict(zip(plan.inventory.names, spans.states[span].tolist(), strict=True))
        found_w = get_powers_w(spans.states[span])
        inactive = {
            item.name: [s for s in range(1, len(item)) if s != current[item.name]]
            for item in obfuscated
        }
        return SampleRow(
            mains_w=float(plan.trace.mains[row]),
            remaining_w=sum(found_w[item.name] for item in obfuscated),
            changed=bool(row == spans.starts[span]),
            active={name: state for name, state in current.items() if state},
            inactive={name: states for name, states in inactive.items() if states},
            found_w=found_w,
            fits=bool(abs(plan.shift_w[span]) <= plan.slack_w[span]),
            released_w=float(released_w[row]),
            decoy_w=get_powers_w(plan.decoys[span]),
        )

    rows = range(max(change - _ROWS_BEFORE, 0), min(change + _ROWS_AFTER, len(plan.trace)))
    return [build_row(row) for row in rows if not np.isnan(plan.trace.mains[row])]


def _find_complete(trace: Trace) -> Mask:
    complete = trace.present
    for watts in trace.appliances.values():
        complete &= ~np.isnan(watts)
    return complete
