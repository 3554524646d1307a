"""Unit rates from Octopus Energy's API, which lists one row per period and payment method."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AwareDatetime, ConfigDict, Field, ValidationError

from loadveil.errors import InputError
from loadveil.formats.timestamps.time_zones import LATEST_S
from loadveil.settings import Settings, describe_validation_error
from loadveil.tariff import PriceSeries

_DEFAULT_PAYMENT_METHOD = "direct debit"


class _UnitRate(Settings):
    model_config = ConfigDict(extra="ignore")

    value_inc_vat: float
    valid_from: AwareDatetime
    valid_to: AwareDatetime | None
    payment_method: str | None = None


class _ApiPage(Settings):
    model_config = ConfigDict(extra="ignore")

    results: list[_UnitRate] = Field(min_length=1)


def parse_unit_rates(document: Any, path: Path, payment_method: str | None) -> PriceSeries:
    """Return the prices for ``payment_method``, which defaults to direct debit."""
    try:
        rates = _ApiPage.model_validate(document).results
    except ValidationError as error:
        raise InputError(
            f"{path}: each result must have valid_from, valid_to, value_inc_vat "
            f"({describe_validation_error(error).split('; ')[0]})"
        ) from None
    methods = {_normalise_method(rate.payment_method) for rate in rates} - {""}
    chosen = _normalise_method(payment_method) or (
        min(methods) if len(methods) == 1 else _DEFAULT_PAYMENT_METHOD
    )
    if methods and chosen not in methods:
        raise InputError(
            f"{path} has no prices for {chosen!r}: set payment_method in a TOML tariff to "
            f"{' or '.join(map(repr, sorted(methods)))}"
        )
    name = path.name
    if len(methods) > 1:
        name += f" ({chosen} prices; payment_method in a TOML tariff selects others)"
    rates = [rate for rate in rates if _normalise_method(rate.payment_method) in ("", chosen)]
    spans_s = np.array(
        [
            (rate.valid_from.timestamp(), rate.valid_to.timestamp() if rate.valid_to else LATEST_S)
            for rate in rates
        ],
        dtype=np.int64,
    )
    edges_s = np.unique(spans_s)
    buy = np.full(len(edges_s) - 1, np.nan)
    for rate, (first, end) in zip(rates, np.searchsorted(edges_s, spans_s), strict=True):
        if first >= end or (np.abs(buy[first:end] - rate.value_inc_vat / 100) > 0).any():
            raise InputError(
                f"{path}: the price from {rate.valid_from:%Y-%m-%d %H:%M} overlaps another, or "
                "ends before it starts: keep one price for each period"
            )
        buy[first:end] = rate.value_inc_vat / 100
    return PriceSeries(edges_s, buy, np.zeros(len(buy)), name=name, currency="£")


def _normalise_method(name: str | None) -> str:
    return (name or "").lower().replace("_", " ").replace("-", " ")
