"""Compare the bills of a raw and a protected trace. ``Tariff.bill`` prices both sides."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.tariff import Tariff
from loadveil.trace import Trace


@dataclass(frozen=True)
class BillComparison:
    """The bill for ``days`` of measured time, without the defence and with it."""

    tariff: Tariff
    bill_without: float
    bill_with: float
    days: float

    @property
    def saved(self) -> float:
        return self.bill_without - self.bill_with

    @property
    def share(self) -> float | None:
        """``saved`` as a fraction of ``bill_without``; None unless that bill is positive."""
        return self.saved / self.bill_without if self.bill_without > 0 else None

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"tariff": self.tariff.name, "share": self.share}


def compare_shared_bills(raw: Trace, protected: Trace, tariff: Tariff) -> BillComparison:
    """Bill the intervals that both traces measured, which is the rule for a battery."""
    return compare_whole_bills(*select_shared_intervals(raw, protected), tariff)


def compare_whole_bills(raw: Trace, protected: Trace, tariff: Tariff) -> BillComparison:
    """Bill each trace whole, as its recipient would, which is the rule for a release."""
    raw, protected = align_traces(raw, protected)
    prices = tariff.prices(raw.grid, raw.present)  # a release may also fill times with no price
    bills = tariff.bill(raw, prices), tariff.bill(protected, prices)
    return BillComparison(tariff, *bills, raw.measured_days)


def compare_bills(raw: Trace, protected: Trace, tariff: Tariff) -> BillComparison:
    """Apply the rule that fits a ``protected`` trace of unknown origin.

    A decoy spreads the measured energy over the raw trace's gaps, so only its total matches. A
    meter behind a battery matches on the shared intervals, and any other readings add energy.
    """
    raw, protected = align_traces(raw, protected)
    shared = select_shared_intervals(raw, protected)
    complete = tariff.fill_priceable(raw).unlabelled(), protected.unlabelled()
    covers_raw = protected.present[raw.present].all()
    is_release = covers_raw and _compute_imbalance_kwh(*complete) < _compute_imbalance_kwh(*shared)
    return compare_whole_bills(*(complete if is_release else shared), tariff)


def align_traces(raw: Trace, protected: Trace) -> tuple[Trace, Trace]:
    """Put both traces on the span of ``raw``, at the longer of their steps."""
    grid = raw.grid if protected.step_s <= raw.step_s else raw.grid.with_step(protected.step_s)
    return raw.on(grid), protected.on(grid)


def select_shared_intervals(raw: Trace, protected: Trace) -> tuple[Trace, Trace]:
    """Return both meters on one grid, with a gap wherever either has one."""
    raw, protected = align_traces(raw.unlabelled(), protected.unlabelled())
    if not (is_unshared := raw.present ^ protected.present).any():
        return raw, protected
    raw, protected = (
        trace.map_columns(trace.grid, lambda watts: np.where(is_unshared, np.nan, watts))
        for trace in (raw, protected)
    )
    return raw, protected


def _compute_imbalance_kwh(raw: Trace, protected: Trace) -> float:
    return abs(raw.grid.sum_kwh(raw.net_w) - protected.grid.sum_kwh(protected.net_w))
