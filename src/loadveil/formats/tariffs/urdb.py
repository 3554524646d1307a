"""Rates from OpenEI's Utility Rate Database, as its API gives them in JSON."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationError

from loadveil.errors import InputError
from loadveil.settings import Settings, describe_validation_error
from loadveil.tariff import Band, DemandCharge, Schedule, TariffPeriod, Tier
from loadveil.tariff.demand import MONTH_DAYS, WindowMinutes

_Day = Annotated[list[NonNegativeInt], Field(min_length=24, max_length=24)]
_Year = Annotated[list[_Day], Field(min_length=12, max_length=12)]
_WEEKDAYS, _WEEKEND = (0, 1, 2, 3, 4), (5, 6)
_DEFAULT_WINDOW_MINUTES = 15


class _UrdbTier(Settings):
    model_config = ConfigDict(extra="ignore")

    rate: float = 0.0
    adj: float = 0.0
    max: float | None = None
    unit: str = "kWh"
    sell: float | None = None

    @property
    def price(self) -> float:
        return self.rate + self.adj


class _UrdbRate(Settings):
    model_config = ConfigDict(extra="ignore")

    name: str = ""
    energyratestructure: list[Annotated[list[_UrdbTier], Field(min_length=1)]]
    energyweekdayschedule: _Year
    energyweekendschedule: _Year
    demandratestructure: list[list[_UrdbTier]] = Field([])
    flatdemandstructure: list[list[_UrdbTier]] = Field([])
    demandweekdayschedule: _Year | None = None
    demandweekendschedule: _Year | None = None
    flatdemandmonths: list[NonNegativeInt] = Field([0] * 12, min_length=12, max_length=12)
    demandrateunit: str = "kW"
    flatdemandunit: str = "kW"
    demandwindow: float = 0.0
    demandratchetpercentage: list[float] = Field([])
    lookbackpercent: float = 0.0
    coincidentratestructure: list[list[_UrdbTier]] = Field([])
    fueladjustmentsmonthly: list[float] = Field([], max_length=12)
    fixedchargefirstmeter: float = 0.0
    fixedchargeunits: str = "$/month"
    fixedmonthlycharge: float = 0.0
    mincharge: float = 0.0
    minchargeunits: str = "$/month"
    minmonthlycharge: float = 0.0
    annualmincharge: float = 0.0
    dgrules: str = ""
    usenetmetering: bool = False


def parse_urdb_tariff(document: Any, path: Path) -> Schedule:
    """The rate in ``document``, or an ``InputError`` that names its unsupported features."""
    rate = _validate_rate(document, path)
    if features := _describe_unsupported(rate):
        raise InputError(
            f"{path} has {features}, which Loadveil does not price: "
            "write the energy prices as a TOML tariff instead"
        )
    rules = rate.dgrules.lower() or ("net metering" if rate.usenetmetering else "")
    # The database writes a sell price of 0 where it has none.
    is_netted = rules == "net metering" and not any(
        period[0].sell for period in rate.energyratestructure
    )
    bands = _build_bands(rate, is_netted)
    fixed = {rate.fixedchargeunits: rate.fixedchargefirstmeter or rate.fixedmonthlycharge}
    minimum = {rate.minchargeunits: rate.mincharge or rate.minmonthlycharge}
    return Schedule(
        bands[0].price,
        bands,
        name=" ".join(rate.name.split()) or path.name,
        currency="$",
        daily_charge=fixed.get("$/day", 0.0),
        monthly_charge=fixed.get("$/month", 0.0) + fixed.get("$/year", 0.0) / 12,
        daily_minimum=minimum.get("$/day", 0.0),
        monthly_minimum=minimum.get("$/month", 0.0),
        tiers=_build_tiers(rate),
        demand_charges=tuple(_build_demand_charges(rate)),
        net_metering=is_netted,
        hourly_netting=rules == "net billing hourly",
    )


def _validate_rate(document: Any, path: Path) -> _UrdbRate:
    items = document.get("items", [document]) if isinstance(document, dict) else document
    if not isinstance(items, list) or not items or not isinstance(items[0], dict):
        raise InputError(f"{path} holds no URDB rate: download one from OpenEI with detail=full")
    if len(items) > 1:
        raise InputError(f"{path} holds {len(items)} rates: download one, with getpage=LABEL")
    try:
        rate = _UrdbRate.model_validate({key: v for key, v in items[0].items() if v is not None})
    except ValidationError as error:
        first = "; ".join(describe_validation_error(error).split("; ")[:2])
        raise InputError(
            f"{path} is not a full URDB rate ({first}): download it with detail=full"
        ) from None
    schedules = (
        (rate.energyratestructure, rate.energyweekdayschedule + rate.energyweekendschedule),
        (
            rate.demandratestructure,
            (rate.demandweekdayschedule or []) + (rate.demandweekendschedule or []),
        ),
        (rate.flatdemandstructure, [rate.flatdemandmonths]),
    )
    if not rate.energyratestructure or any(
        structure and max(map(max, rows), default=0) >= len(structure)
        for structure, rows in schedules
    ):
        raise InputError(f"{path}: its schedule names a period that has no price")
    return rate


def _get_periods(rate: _UrdbRate, month: int) -> set[int]:
    return {*rate.energyweekdayschedule[month], *rate.energyweekendschedule[month]}


def _has_price(structure: list[list[_UrdbTier]]) -> bool:
    return any(step.price for period in structure for step in period)


def _describe_unsupported(rate: _UrdbRate) -> str | None:
    has_timed_demand = _has_price(rate.demandratestructure)
    has_flat_demand = _has_price(rate.flatdemandstructure)
    units = [rate.demandrateunit] * has_timed_demand + [rate.flatdemandunit] * has_flat_demand
    tiered = [period for period in rate.energyratestructure if len(period) > 1]
    has_timed_tiers = any(
        len(periods) > 1 and any(len(rate.energyratestructure[period]) > 1 for period in periods)
        for periods in (_get_periods(rate, month) for month in range(12))
    )
    limits = [
        [step.max or 0.0 for step in period[:-1]]
        for period in tiered + rate.demandratestructure + rate.flatdemandstructure
    ]
    unsupported = {
        "buy-all, sell-all metering (without solar, delete dgrules)": "buy all"
        in rate.dgrules.lower(),
        "coincident demand charges": _has_price(rate.coincidentratestructure),
        "a demand ratchet": units and (any(rate.demandratchetpercentage) or rate.lookbackpercent),
        "demand that is not in kW": any(unit.lower() not in ("kw", "kw daily") for unit in units),
        "a demand window that does not divide an hour": units
        and rate.demandwindow not in (0, *get_args(WindowMinutes)),
        "demand charges without a schedule": has_timed_demand
        and not (rate.demandweekdayschedule and rate.demandweekendschedule),
        "tiers within time-of-use periods": has_timed_tiers,
        "tiers that depend on demand": any(
            step.unit.lower() not in ("kwh", "kwh daily") for period in tiered for step in period
        ),
        "tiers without rising limits": any(
            a >= b for row in limits for a, b in pairwise([0, *row])
        ),
        "tiered export prices": any(
            len({s.sell for s in period} - {None}) > 1 for period in tiered
        ),
        "an annual minimum charge": rate.annualmincharge
        or (rate.mincharge and rate.minchargeunits not in ("$/day", "$/month")),
        "a fixed charge in unknown units": rate.fixedchargefirstmeter
        and rate.fixedchargeunits not in ("$/day", "$/month", "$/year"),
    }
    return " and ".join(name for name, found in unsupported.items() if found) or None


def _split_schedule(
    weekdays: list[list[int]], weekends: list[list[int]]
) -> Iterator[tuple[int, TariffPeriod]]:
    """Yield each run of hours in one period, with that period's index."""
    for days, year in ((_WEEKDAYS, weekdays), (_WEEKEND, weekends)):
        for month, hours in enumerate(year, start=1):
            start = 0
            for index, run in groupby(hours):
                end = start + 60 * len(list(run))
                yield index, TariffPeriod(start, end, days, (month,))
                start = end


def _build_bands(rate: _UrdbRate, is_netted: bool) -> tuple[Band, ...]:
    bands = []
    fuel = rate.fueladjustmentsmonthly + [0.0] * 12
    for index, period in _split_schedule(rate.energyweekdayschedule, rate.energyweekendschedule):
        step = rate.energyratestructure[index][0]
        price = step.price + fuel[period.months[0] - 1]
        bands.append(Band(price, **vars(period), export_price=price if is_netted else step.sell))
    return tuple(bands)


def _build_demand_charges(rate: _UrdbRate) -> Iterator[DemandCharge]:
    """Yield a charge for each tier of each period, priced at its increase over the tier below."""
    timed = _split_schedule(rate.demandweekdayschedule or [], rate.demandweekendschedule or [])
    flat = [
        (index, TariffPeriod(months=(month,)))
        for month, index in enumerate(rate.flatdemandmonths, start=1)
    ]
    for structure, unit, runs in (
        (rate.demandratestructure, rate.demandrateunit, list(timed)),
        (rate.flatdemandstructure, rate.flatdemandunit, flat),
    ):
        is_daily = "daily" in unit.lower()
        for index, steps in enumerate(structure):
            periods = tuple(period for run_index, period in runs if run_index == index)
            for lower, upper in pairwise([_UrdbTier(), *steps]):
                if periods and upper.price != lower.price:
                    yield DemandCharge(
                        (upper.price - lower.price) * (MONTH_DAYS if is_daily else 1),
                        int(rate.demandwindow or _DEFAULT_WINDOW_MINUTES),
                        periods=periods,
                        above_kw=lower.max or 0.0,
                        daily=is_daily,
                    )


def _build_tiers(rate: _UrdbRate) -> tuple[Tier, ...]:
    return tuple(
        Tier(
            lower.max or 0.0, upper.price - lower.price, "daily" in lower.unit.lower(), (month + 1,)
        )
        for month in range(12)
        for lower, upper in pairwise(rate.energyratestructure[min(_get_periods(rate, month))])
    )
