"""What the obfuscator learns of a home: its appliances' states, and when each one is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loadveil.appliances import GAP, ON_W, States
from loadveil.attacks.nilm.model import Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, Mask
from loadveil.parallel import map_threaded
from loadveil.trace import Trace, Watts

_BLOCK_S = 3 * HOUR_S  # longer than a fridge rests, and shorter than a night's sleep
_ALWAYS = 0.9
_BLOCK_READINGS, _OVERLAP = 1 << 17, 1 << 11
_MIN_STEP_S = 10  # habits need no finer readings than this
_PRIOR = 0.05  # how much of a state's all-day share is credited to an hour that never showed it


def find_always_active(labelled: Trace) -> tuple[str, ...]:
    """The appliances that come on in nine of every ten 3-hour blocks, and so show no routine.

    Less than a day of readings cannot tell a fridge from an evening's television, and finds none.
    """
    stride = _get_stride(labelled)
    block = np.arange(0, len(labelled), stride) * labelled.step_s // _BLOCK_S
    names = []
    for name, column in labelled.appliances.items():
        watts = column[::stride]
        measured = np.bincount(block, ~np.isnan(watts)) * stride * labelled.step_s >= _BLOCK_S / 2
        came_on = np.bincount(block, watts >= ON_W)[measured] > 0
        if len(came_on) * _BLOCK_S >= DAY_S and came_on.mean() >= _ALWAYS:
            names.append(name)
    return tuple(names)


@dataclass(frozen=True, eq=False)
class Inventory:
    """``surprise[hour, appliance, state]`` is -log of the chance of that state at that hour.

    The hours are those of ``zone``'s clock. ``always_active`` is what the data suggested.
    """

    decoder: SparseViterbi
    always_active: tuple[str, ...]
    surprise: Floats
    zone: str | None

    @classmethod
    def learn(cls, labelled: Trace, states: int) -> Self:
        decoder = SparseViterbi(labelled, Training(states=states))
        stride = _get_stride(labelled)
        maximum = max(len(appliance) for appliance in decoder.appliances)
        hour = labelled.grid.local_s[::stride] // HOUR_S % 24
        surprise = np.zeros((24, len(decoder.appliances), maximum))
        for index, appliance in enumerate(decoder.appliances):
            seen = appliance.classify_states(labelled.appliances[appliance.name][::stride])
            shares = _compute_hourly_shares(seen, hour, len(appliance))
            surprise[:, index, : len(appliance)] = -np.log(
                (1 - _PRIOR) * shares + _PRIOR * appliance.shares
            )
        return cls(decoder, find_always_active(labelled), surprise, labelled.zone)

    @property
    def names(self) -> list[str]:
        return [appliance.name for appliance in self.decoder.appliances]

    @property
    def added_w(self) -> Floats:
        """What each appliance's states add to its standby power, padded with NaN."""
        return self._build_table(
            [appliance.levels_w - appliance.levels_w[0] for appliance in self.decoder.appliances]
        )

    @property
    def spread_w(self) -> Floats:
        return self._build_table([appliance.spreads_w for appliance in self.decoder.appliances])

    def decode_active_states(self, mains_w: Watts) -> States:
        """Sparse Viterbi's states, decoded in overlapping blocks so that every core can help."""

        def decode(first: int) -> States:
            lead = min(first, _OVERLAP)
            states = self.decoder.decode(mains_w[first - lead : first + _BLOCK_READINGS + _OVERLAP])
            return states[:, lead : lead + _BLOCK_READINGS]

        firsts = range(0, len(mains_w), _BLOCK_READINGS)
        return np.hstack(map_threaded(decode, firsts, "Finding the active states"))

    def get_kept_mask(self, always_active: Sequence[str] | None) -> Mask:
        """Which appliances are left alone: those named, or else those found."""
        names = self.always_active if always_active is None else always_active
        if unknown := [name for name in names if name not in self.names]:
            raise InputError(
                f"`always_active` names {unknown[0]!r}, which is not a known appliance: "
                f"choose from {', '.join(self.names)}"
            )
        return np.array([name in names for name in self.names])

    def get_hours(self, grid: Grid, rows: Ints) -> Ints:
        """The rows' hours. If either zone is unknown, the clock is that of the training data."""
        clock = grid if grid.zone and self.zone else replace(grid, zone=self.zone)
        return clock.local_s[rows] // HOUR_S % 24

    def _build_table(self, rows: Sequence[Floats]) -> Floats:
        table = np.full(self.surprise.shape[1:], np.nan)
        for index, row in enumerate(rows):
            table[index, : len(row)] = row
        return table


def _get_stride(labelled: Trace) -> int:
    return max(_MIN_STEP_S // labelled.step_s, 1)


def _compute_hourly_shares(states: States, hour: Ints, count: int) -> Floats:
    """Each state's share of each hour of the day and, at half weight, of its two neighbours."""
    seen = np.bincount((hour * count + states)[states != GAP], minlength=24 * count)
    near = np.reshape(seen, (24, count)).astype(np.float64)
    near += (np.roll(near, 1, axis=0) + np.roll(near, -1, axis=0)) / 2
    shares: Floats = near / np.maximum(near.sum(axis=1, keepdims=True), 1)
    return shares
