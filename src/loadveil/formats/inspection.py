"""The report of how a file was read: totals to check against a bill, notes and repairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.grid import HOUR_S, find_true_runs, format_days
from loadveil.trace import Trace

_GAPS_LISTED = 5


@dataclass(frozen=True, repr=False)
class Inspection:
    """``notes`` say how the file was read, and ``repairs`` count what was changed on the way.

    ``assumptions`` are the notes that affect every result.
    """

    trace: Trace
    layouts: tuple[str, ...]
    notes: tuple[str, ...]
    repairs: dict[str, int]
    assumptions: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        trace, grid = self.trace, self.trace.grid
        edges = find_true_runs(~trace.present)
        sizes = edges[:, 1] - edges[:, 0]
        longest = np.argsort(-sizes, kind="stable")[:_GAPS_LISTED]
        return {
            "format": ", ".join(self.layouts),
            "start": trace.start.isoformat(),
            "end": grid.end.isoformat(),
            "timezone": trace.zone,
            "step_seconds": trace.step_s,
            "intervals": len(trace),
            "import_kwh": trace.import_kwh,
            "export_kwh": None if trace.export is None else trace.export_kwh,
            "unresolved_kwh": trace.unresolved_kwh,
            "solar_kwh": None if trace.solar is None else grid.sum_kwh(trace.solar),
            "peak_kw": float(np.fmax.reduce(trace.mains)) / 1000,
            "appliances_kwh": {
                name: grid.sum_kwh(watts) for name, watts in trace.appliances.items()
            },
            "has_occupancy": trace.occupied is not None,
            "missing_intervals": int(sizes.sum()),
            "gaps": len(edges),
            "longest_gaps": [
                {
                    "start": grid.to_datetime(grid.start_s + first * grid.step_s).isoformat(),
                    "hours": (last - first) * grid.step_s / HOUR_S,
                }
                for first, last in edges[longest].tolist()
            ],
            "notes": list(self.notes),
            "repairs": [{"what": what, "count": count} for what, count in self.repairs.items()],
        }

    def __repr__(self) -> str:
        facts = self.summary()
        step_s, missing = facts["step_seconds"], facts["missing_intervals"]
        step = f"{step_s} s" if step_s % 60 else f"{step_s // 60} min"
        rows = [
            ("Format", facts["format"]),
            ("Period", f"{facts['start']} to {facts['end']} ({format_days(self.trace.grid.days)})"),
            ("Time zone", facts["timezone"] or "not in the file, so times are UTC: add `tz`"),
            ("Readings", f"{facts['intervals']:,} intervals of {step}"),
            ("Import", f"{facts['import_kwh']:,.3f} kWh, at most {facts['peak_kw']:,.2f} kW"),
        ]
        for name in ("export", "solar"):
            if (kwh := facts[f"{name}_kwh"]) is not None:
                rows.append((name.title(), f"{kwh:,.3f} kWh"))
        if facts["has_occupancy"]:
            rows.append(("Occupancy", "labelled"))
        gaps = [f"{gap['hours']:.4g} h from {gap['start']}" for gap in facts["longest_gaps"]]
        share = (
            f"{facts['gaps']:,}, in all {missing / len(self.trace):.1%} of the period; the longest:"
        )
        for heading, lines in (
            (
                "Appliances",
                [f"{name}: {kwh:,.3f} kWh" for name, kwh in facts["appliances_kwh"].items()],
            ),
            ("Gaps", [share, *gaps] if gaps else ["none"]),
            ("Read as", list(self.notes)),
            ("Repairs", [f"{what}: {count:,}" for what, count in self.repairs.items()] or ["none"]),
        ):
            rows += [("" if index else heading, line) for index, line in enumerate(lines)]
        return "\n".join(f"{heading:<12}{text}" for heading, text in rows)
