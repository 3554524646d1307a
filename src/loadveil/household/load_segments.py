"""Segments of constant power in continuous time, which can be sampled at any step."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from loadveil.grid import Floats, Grid, Ints, Mask
from loadveil.trace import Watts


class LoadSegments(NamedTuple):
    """``watts[i]`` is drawn from ``start_s[i]`` to ``end_s[i]``, in seconds since 1970 UTC."""

    start_s: Floats
    end_s: Floats
    watts: Floats

    def select(self, keep: Mask) -> LoadSegments:
        return LoadSegments(self.start_s[keep], self.end_s[keep], self.watts[keep])

    def sample_w(self, grid: Grid) -> Watts:
        """Return the mean total power over each interval, exact to a milliwatt."""
        edges = (np.concatenate([self.start_s, self.end_s]) - grid.start_s) / grid.step_s
        edges = np.clip(edges, 0, grid.count)
        rows = edges.astype(np.int64)
        steps_w = np.concatenate([self.watts, -self.watts])
        late_w = steps_w * (edges - rows)
        changes_w = np.bincount(
            np.concatenate([rows, rows + 1]),
            np.concatenate([steps_w - late_w, late_w]),
            grid.count + 2,
        )[: grid.count]
        watts = np.cumsum(changes_w, dtype=np.float64)
        return np.abs(watts.round(3, out=watts), out=watts)


def make_segments(start_s: Floats, end_s: Floats, watts: Floats | float = 1.0) -> LoadSegments:
    """Return segments between those times, omitting empty ones."""
    return LoadSegments(start_s, end_s, np.broadcast_to(watts, start_s.shape)).select(
        end_s > start_s
    )


def join_segments(parts: Iterable[LoadSegments]) -> LoadSegments:
    return LoadSegments(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def enumerate_pieces(counts: Ints) -> tuple[Ints, Ints]:
    """Return each piece's item and its index there, for items split into ``counts`` pieces."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def split_segments(
    segments: LoadSegments, period_s: float, rng: np.random.Generator
) -> LoadSegments:
    """Split each segment into uneven pieces of about ``period_s``."""
    length_s = segments.end_s - segments.start_s
    counts = np.maximum(np.rint(length_s / period_s), 1).astype(np.int64)
    owner, index = enumerate_pieces(counts)
    jitter = rng.uniform(-0.2, 0.2, len(owner)) * (index > 0)
    start_s = segments.start_s[owner] + (index + jitter) * (length_s / counts)[owner]
    end_s = np.where(index == counts[owner] - 1, segments.end_s[owner], np.roll(start_s, -1))
    return LoadSegments(start_s, end_s, segments.watts[owner])
