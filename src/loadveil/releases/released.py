"""A finished release, and how far it is from the truth."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from loadveil.billing import compare_whole_bills
from loadveil.grid import Floats, format_days
from loadveil.releases.decoy.layout import compute_profile_band
from loadveil.tariff import Tariff
from loadveil.trace import Trace


@dataclass(frozen=True)
class Fidelity:
    """Each error is a share of the true figure, and None where that is zero or unknown.

    The profile error is the import's absolute error by month, weekday or weekend, and hour, summed.
    """

    import_kwh: float
    energy_error: float | None
    export_error: float | None
    bill_error: float | None
    profile_error: float | None
    mean_absolute_change_w: float


@dataclass(frozen=True, repr=False)
class Released:
    """``meter`` is the part to share. The rest is for the owner: it is worked out from the truth.

    ``facts`` and ``notes`` are the method's own. ``model`` is a decoy's ``Disclosure``, or the
    Hybrid-GAN's trained model.
    """

    method: str
    meter: Trace
    fidelity: Fidelity
    facts: Mapping[str, Any]
    notes: tuple[str, ...]
    model: Any = None

    def summary(self) -> dict[str, Any]:
        return {"method": self.method, **asdict(self.fidelity), **self.facts}

    def __repr__(self) -> str:
        fidelity = self.fidelity
        errors = {
            "energy": fidelity.energy_error,
            "export": fidelity.export_error,
            "bill": fidelity.bill_error,
            "hourly profile": fidelity.profile_error,
        }
        known = [f"{name} {abs(share):.3%}" for name, share in errors.items() if share is not None]
        heading = f"Released {format_days(self.meter.grid.days)} by {self.method}."
        change = f"The mean reading changed by {fidelity.mean_absolute_change_w:.1f} W."
        errors_line = [f"Errors: {', '.join(known)}."] if known else []
        return "\n".join([heading, *self.notes, " ".join([*errors_line, change])])


def measure_fidelity(trace: Trace, meter: Trace, tariff: Tariff | None) -> Fidelity:
    grid = trace.grid
    import_kwh, export_error, bill_error, profile_error = trace.import_kwh, None, None, None
    if trace.export is not None:
        export_error = _compute_relative_error(meter.export_kwh, trace.export_kwh)
    if tariff is not None:
        bills = compare_whole_bills(trace, meter, tariff)
        bill_error = _compute_relative_error(bills.bill_with, bills.bill_without)
    if grid.zone is not None and import_kwh > 0 and not trace.unresolved_kwh:
        month = grid.month
        cell = (month - month.min()) * 48 + compute_profile_band(grid)
        excess_w: Floats = np.nan_to_num(meter.mains) - np.nan_to_num(trace.mains)
        profile_error = (
            grid.sum_kwh(np.abs(np.bincount(cell, excess_w), dtype=np.float64)) / import_kwh
        )
    change_w = float(np.nanmean(np.abs(meter.mains - trace.mains)))
    energy_error = _compute_relative_error(meter.import_kwh, import_kwh)
    return Fidelity(import_kwh, energy_error, export_error, bill_error, profile_error, change_w)


def _compute_relative_error(released: float, true: float) -> float | None:
    return (released - true) / abs(true) if true else None
