"""Parse a tariff that a user wrote in TOML."""

import math
import re
from dataclasses import replace
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PlainValidator

from loadveil.errors import InputError
from loadveil.formats.documents import load_toml
from loadveil.formats.options import normalise_zone_name
from loadveil.formats.tariffs.price_units import (
    Price,
    PriceUnit,
    check_price,
    find_money_unit,
    parse_price,
)
from loadveil.formats.tariffs.public_holidays import list_holidays
from loadveil.formats.tariffs.schedules import Months, PeriodForm
from loadveil.outputs import parse_path
from loadveil.settings import Settings
from loadveil.tariff import (
    CapacityStep,
    DemandCharge,
    PriceSeries,
    Schedule,
    Tariff,
    TariffCalendar,
    TariffPeriod,
    Tier,
)
from loadveil.tariff.demand import MONTH_DAYS, WindowMinutes
lazy from loadveil.formats.tariffs.price_series import read_prices


def _parse_toml_price(given: object) -> Price:
    if isinstance(given, int | float) and math.isfinite(given):
        return Price(given, None)
    if not isinstance(given, str) or (price := parse_price(given)) is None:
        raise ValueError('must be a finite number such as 0.28, or text such as "28p"')
    return price


TomlPrice = Annotated[Price, PlainValidator(_parse_toml_price)]
_ZERO = Price(0.0, None)


class _TomlBand(PeriodForm):
    price: TomlPrice | None = None
    add: TomlPrice | None = None
    export_price: TomlPrice | None = None


class _TomlTier(Settings):
    extra: TomlPrice
    above_kwh_a_month: float | None = Field(None, gt=0)
    above_kwh_a_day: float | None = Field(None, gt=0)
    months: Months = tuple(range(1, 13))


class _TomlDemand(PeriodForm):
    price_per_kw_a_day: TomlPrice | None = None
    price_per_kw_a_month: TomlPrice | None = None
    price_per_kw_a_year: TomlPrice | None = None
    steps: list[tuple[NonNegativeFloat, float]] | None = Field(None, min_length=2, max_length=100)
    window_minutes: WindowMinutes | None = None
    peak_count: int | None = Field(None, ge=1, le=31)
    minimum_kw: NonNegativeFloat = 0.0
    above_kw: NonNegativeFloat = 0.0

    def build_charge(self, calendar: TariffCalendar) -> DemandCharge:
        prices = {
            MONTH_DAYS: self.price_per_kw_a_day,
            1: self.price_per_kw_a_month,
            1 / 12: self.price_per_kw_a_year,
        }
        charges = [DemandCharge(price.amount * scale) for scale, price in prices.items() if price]
        if self.steps:
            if self.above_kw or any(low >= high for (low, _), (high, _) in pairwise(self.steps)):
                raise InputError(
                    "give steps as [from kW, monthly charge] by rising kW, and no above_kw"
                )
            charges.append(DemandCharge.from_steps(tuple(map(CapacityStep._make, self.steps))))
        if len(charges) != 1:
            raise InputError(
                "give each [[demand]] one of price_per_kw_a_day, price_per_kw_a_month, "
                "price_per_kw_a_year and steps"
            )
        period = self.build_period()
        return replace(
            charges[0],
            window_minutes=self.window_minutes or charges[0].window_minutes,
            peak_count=self.peak_count or charges[0].peak_count,
            minimum_kw=self.minimum_kw,
            above_kw=self.above_kw,
            periods=() if period == TariffPeriod() else (period,),
            daily=self.price_per_kw_a_day is not None,
            calendar=calendar,
        )


class _TomlTariff(Settings):
    name: str = ""
    currency: str = ""
    price: TomlPrice | None = None
    export_price: TomlPrice | None = None
    daily_charge: TomlPrice = _ZERO
    monthly_charge: float = 0.0
    monthly_minimum: float = Field(0.0, ge=0)
    band: list[_TomlBand] = Field([], max_length=1000)
    tier: list[_TomlTier] = Field([], max_length=100)
    demand: list[_TomlDemand] = Field([], max_length=100)
    timezone: str | None = None
    holidays: Annotated[
        list[Annotated[date, Field(strict=True)] | str],
        BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
    ] = Field([], max_length=10_000)
    prices: Path | None = None
    payment_method: str | None = None
    area: str | None = None
    add: TomlPrice = _ZERO
    multiply: float = 1.0

    def check_price(self, price: Price, *, is_daily: bool = False) -> float:
        """Return the amount of ``price``. A bare number is in ``currency``, whatever that is."""
        unit = find_money_unit(self.currency)
        if unit is None or unit.scale < 1:
            unit = PriceUnit(max_price=math.inf)
        base = self.price or price
        base = base._replace(unit=base.unit or unit)
        return check_price(base if price == self.price else price, base, is_daily=is_daily)


def list_price_files(path: Path) -> list[Path]:
    """The file of prices that a TOML tariff names, if any."""
    prices = load_toml(path, _TomlTariff).prices
    return [] if prices is None else [path.parent / parse_path(prices)]


def load_toml_tariff(path: Path, zone: str | None) -> Tariff:
    form = load_toml(path, _TomlTariff)
    series = None
    if form.prices is not None and form.price is None:
        series = read_prices(
            path.parent / parse_path(form.prices),
            zone,
            form.payment_method,
            form.area,
            form.currency,
        )
    try:
        return _build_tariff(form, series, path.name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _build_tariff(form: _TomlTariff, series: PriceSeries | None, file_name: str) -> Tariff:
    tiers = []
    for tier in form.tier:
        if (tier.above_kwh_a_day is None) == (tier.above_kwh_a_month is None):
            raise InputError("give each tier above_kwh_a_month or above_kwh_a_day")
        limit_kwh = tier.above_kwh_a_day or tier.above_kwh_a_month or 0.0
        extra = form.check_price(tier.extra)
        tiers.append(Tier(limit_kwh, extra, tier.above_kwh_a_month is None, tier.months))
    if series is not None:
        form = form.model_copy(update={"currency": form.currency or series.currency})
    zone = None if form.timezone is None else normalise_zone_name(form.timezone)
    calendar = TariffCalendar(zone, list_holidays(form.holidays))
    tariff = (
        _build_dynamic_prices(form, series, calendar) if series else _build_schedule(form, calendar)
    )
    return replace(
        tariff,
        name=form.name or file_name,
        currency=form.currency + " " * bool(re.fullmatch("[A-Z]{3}", form.currency))
        or tariff.currency,
        daily_charge=form.check_price(form.daily_charge, is_daily=True),
        monthly_charge=form.monthly_charge,
        monthly_minimum=form.monthly_minimum,
        tiers=tuple(tiers),
        demand_charges=tuple(demand.build_charge(calendar) for demand in form.demand),
    )


def _build_dynamic_prices(
    form: _TomlTariff, series: PriceSeries, calendar: TariffCalendar
) -> PriceSeries:
    bands = []
    for band in form.band:
        if band.add is None or band.price or band.export_price:
            raise InputError('beside prices = "FILE", give each [[band]] add = ..., and no price')
        extra = form.check_price(band.add) - form.check_price(form.add)
        bands.append(band.build_band(extra * form.multiply))
    if form.export_price:
        series = replace(series, sell=np.full(len(series.buy), form.check_price(form.export_price)))
    return replace(
        series,
        buy=(series.buy + form.check_price(form.add)) * form.multiply,
        fees=Schedule(0.0, tuple(bands), calendar=calendar) if bands else None,
    )


def _build_schedule(form: _TomlTariff, calendar: TariffCalendar) -> Schedule:
    if form.prices is not None or form.price is None:
        raise InputError('give either price = ... or prices = "FILE"')
    if {"add", "multiply", "payment_method", "area"} & form.model_fields_set:
        raise InputError("add, multiply, payment_method and area apply only to a file of prices")
    bands = []
    for band in form.band:
        if band.price is None or band.add:
            raise InputError("beside price = ..., give each [[band]] a price, and no add")
        export_price = band.export_price and form.check_price(band.export_price)
        bands.append(band.build_band(form.check_price(band.price), export_price))
    return Schedule(
        form.check_price(form.price),
        tuple(bands),
        form.check_price(form.export_price or _ZERO),
        calendar,
        currency=(form.price.unit or PriceUnit()).currency,
    )
