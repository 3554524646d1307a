"""The decoy as a release method: disclose, then generate."""

from typing import ClassVar

import numpy as np
from pydantic import Field, InstanceOf

from loadveil.errors import InputError
from loadveil.household.home import MAX_READINGS
from loadveil.releases.decoy.disclosure import Disclosure, disclose
from loadveil.releases.decoy.generator import generate
from loadveil.releases.decoy.layout import CellLayout, Keep
from loadveil.releases.protocol import Request, Rewritten
from loadveil.settings import Settings
from loadveil.tariff import Tariff
from loadveil.trace import Trace


class Decoy(Settings):
    """An invented home that shares chosen totals with the real one, and nothing else."""

    uses_train: ClassVar[bool] = False

    keep: Keep = "bill"
    """bill: each month's energy in each price band. profile: energy by month, weekday or weekend,
    and hour. daily: each day's energy in each price band."""
    billing_day: int = Field(1, ge=1, le=31)
    """The day of the month on which a billing month starts."""
    donors: tuple[InstanceOf[Trace], ...] | dict[str, InstanceOf[Trace]] = ()
    """Measured homes to use instead of the simulated home. Their readings get published."""

    @property
    def named_donors(self) -> dict[str, Trace]:
        if isinstance(self.donors, dict):
            return self.donors
        return {f"donor {number}": donor for number, donor in enumerate(self.donors, 1)}

    def disclose(self, trace: Trace, tariff: Tariff | None = None) -> Disclosure:
        """What a decoy of this trace would tell."""
        if self.keep == "bill" and tariff is None:
            raise InputError(
                "keeping the bill needs the prices: add `tariff` (flat if every kWh costs the "
                "same), or choose `keep=profile`"
            )
        if self.keep != "bill":
            trace.grid.require_zone(f"`keep={self.keep}`")
        elif tariff is not None:
            trace = tariff.fill_priceable(trace)
        return disclose(trace, CellLayout(trace.grid, self.keep, tariff, self.billing_day))

    def rewrite(self, trace: Trace, request: Request) -> Rewritten:
        if len(trace) > MAX_READINGS:
            raise InputError(
                f"a decoy can have at most {MAX_READINGS:,} readings, and this has "
                f"{len(trace):,}: choose a longer `step`"
            )
        donors = self.named_donors
        for name, donor in donors.items():
            if is_same_home(trace, donor):
                raise InputError(
                    f"{name} holds this home's own readings, which would be published: leave it out"
                )
        disclosure = self.disclose(trace, request.tariff)
        meter = generate(disclosure, request.rng, donors)
        source = "the donors' days" if self.donors else "a simulated home"
        uses = _describe_uses(self.keep, request.tariff)
        notes = (
            f"The output is synthetic: its readings come from {source}. It discloses only this:",
            *(f"  {line}" for line in disclosure.format_lines()),
            "These totals identify the home to anyone who already holds its bills.",
            *uses,
            *_describe_filled_gaps(trace, meter, request.tariff),
        )
        facts = {"synthetic": True, "uses": uses, "disclosure": disclosure.summary()}
        return Rewritten(meter, facts, notes, disclosure)


def _describe_uses(keep: Keep, tariff: Tariff | None) -> list[str]:
    """Return which questions the decoy answers correctly, and which it does not."""
    has_demand = tariff is not None and tariff.demand_charges
    bill = f"the {'energy charges' if has_demand else 'bill'} on this tariff"
    other_uses = (
        "Wrong for: other time-of-use tariffs, sizing solar or a battery, and peak demand. For a "
        "comparison site or an installer, use `keep=profile`."
    )
    uses = {
        "bill": [f"Right for: each month's energy, and {bill}.", other_uses],
        "daily": [f"Right for: each day's energy{f', and {bill}' * bool(tariff)}.", other_uses],
        "profile": [
            "Right for: each month's energy and hourly pattern, so it suits a comparison site's "
            "time-of-use tariffs and an installer's quote.",
            "Wrong for: any single day, prices that change daily, and peak demand.",
        ],
    }
    return [*uses[keep], "Do not give it to a party that is owed true readings."]


def _describe_filled_gaps(trace: Trace, meter: Trace, tariff: Tariff | None) -> list[str]:
    if tariff is None or not (tariff.daily_charge or tariff.has_monthly_terms):
        return []
    extra_days = meter.measured_days - tariff.fill_priceable(trace).measured_days
    if extra_days <= 0:
        return []
    return [
        f"The decoy has readings in {extra_days:.3g} days of gaps, so that those do not show. Its "
        "bill counts those days for fixed charges, minimums and tier limits."
    ]


def is_same_home(trace: Trace, donor: Trace) -> bool:
    """Whether the two agree wherever both were measured, at the trace's step."""
    donor_w = Trace(donor.grid, donor.mains).on(trace.grid).mains
    both = (trace.mains > 0) & (donor_w > 0)
    return bool(both.any() and np.isclose(trace.mains[both], donor_w[both], 0.005).mean() > 0.5)
