"""Readings from a disclosure and randomness. The home's own readings never come here."""

from collections.abc import Mapping

import numpy as np

from loadveil.household.routine import Household, sample_schedule
from loadveil.releases.decoy.disclosure import Disclosure
from loadveil.releases.decoy.donors import DonorLoad
from loadveil.releases.decoy.surrogate_load import SurrogateLoad
from loadveil.releases.decoy.targets import EnergyTargets
from loadveil.trace import Trace, Watts

_PEAK_QUANTILE = 0.9  # of the readings that have export
_PEAK_HEADROOM = 0.25


def generate(
    disclosure: Disclosure, rng: np.random.Generator, donors: Mapping[str, Trace] | None = None
) -> Trace:
    """An invented home's meter that has the disclosed totals."""
    layout, grid = disclosure.layout, disclosure.layout.grid
    imports = EnergyTargets.from_disclosure(disclosure, "mains")
    exports = (
        EnergyTargets.from_disclosure(disclosure, "export")
        if "export" in disclosure.cells
        else None
    )
    mean_w = imports.overall_w + (0.4 * exports.overall_w if exports else 0)
    source = DonorLoad(donors, grid, mean_w, rng) if donors else SurrogateLoad(layout, mean_w, rng)
    parts = imports.split_by_price(source.usual_w)
    if layout.keep == "profile":
        parts = imports.split_by_half_hour(grid)
    if exports is None or not exports.overall_w:
        import_w = _fit_totals(source.generate_load_w(parts), source.usual_w, parts, imports)
        return Trace(
            grid, import_w, None if exports is None else exports.scale_exactly(source.usual_w)
        )
    # The load is the import plus the solar power used at home, which depends on the load in turn.
    load_w = source.usual_w * (mean_w / source.usual_w.mean())
    sun_w = sample_schedule(grid, Household(), rng).climate.simulate_solar_w(grid, 1000, rng)
    solar_w = sun_w * ((exports.overall_w + mean_w / 3) / (sun_w.mean() + 1))
    export_parts = exports.split_by_price(sun_w + 1)
    for fit in (
        lambda targets: targets.scale_smoothly(source.usual_w, 2),
        source.generate_load_w,
        source.generate_load_w,
    ):
        load_w = fit(parts.add_energy(parts.runs.sum_by_cell(np.minimum(load_w, solar_w))))
        solar_w = _scale_solar(solar_w, load_w, export_parts)
    import_w = _fit_totals(np.maximum(load_w - solar_w, 0), load_w + 1e-3, parts, imports)
    unused_sun = (sun_w + 1) / (np.nan_to_num(import_w) + 1)
    export_w = _fit_totals(np.maximum(solar_w - load_w, 0), unused_sun, export_parts, exports)
    return Trace(grid, import_w, exports.scale_exactly(_limit_peaks(export_w, export_parts)))


def _limit_peaks(export_w: Watts, targets: EnergyTargets) -> Watts:
    """``export_w`` with its peaks moved to the duller times of the same cell.

    Where the simulated weather is duller than the real one was, the few bright hours get scaled
    beyond what any array with these totals could export.
    """
    export_w, runs = np.nan_to_num(export_w), targets.runs
    usual_peak_w = np.quantile(export_w[export_w > 0], _PEAK_QUANTILE)
    knee_w = max(usual_peak_w, np.nanmax(targets.mean_w))
    headroom_w = _PEAK_HEADROOM * knee_w
    above_w = np.maximum(export_w - knee_w, 0)
    limited_w = export_w - above_w + headroom_w * np.tanh(above_w / headroom_w)
    capacity_w = (knee_w + 1.01 * headroom_w - limited_w) * np.sqrt(limited_w)
    removed = EnergyTargets(runs, runs.sum_by_cell(export_w - limited_w))
    return np.asarray(limited_w + removed.scale_exactly(capacity_w))


def _scale_solar(solar_w: Watts, load_w: Watts, exports: EnergyTargets) -> Watts:
    """``solar_w`` scaled, by Newton's method, until its surplus is about the export."""
    runs = exports.runs
    for _ in range(3):
        deficit_w = exports.sums_w - runs.sum_by_cell(np.maximum(solar_w - load_w, 0))
        slope_w = runs.sum_by_cell(solar_w * (solar_w > load_w)) + 0.1 * runs.sum_by_cell(solar_w)
        change = deficit_w / np.where(slope_w > 0, slope_w, np.nan)
        solar_w = solar_w * runs.interpolate_cells(np.clip(1 + change, 0.3, 2))
    return solar_w


def _fit_totals(
    watts: Watts, spare_w: Watts, parts: EnergyTargets, targets: EnergyTargets
) -> Watts:
    """``watts`` at the exact totals. ``spare_w`` tops up a cell that has too little to scale."""
    deficit_w = np.maximum(parts.sums_w / 4 - parts.runs.sum_by_cell(watts), 0)
    watts = watts + np.nan_to_num(EnergyTargets(parts.runs, deficit_w).scale_exactly(spare_w))
    return targets.scale_exactly(parts.scale_smoothly(watts))
