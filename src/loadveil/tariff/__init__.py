"""Prices on a time grid, and bills."""

from loadveil.tariff.demand import CapacityStep, DemandCharge
from loadveil.tariff.periods import TariffCalendar, TariffPeriod
from loadveil.tariff.pricing import Prices, Tariff, Tier
from loadveil.tariff.schedule import PRESETS, Band, Schedule
from loadveil.tariff.series import PriceSeries

__all__ = [
    "PRESETS",
    "Band",
    "CapacityStep",
    "DemandCharge",
    "PriceSeries",
    "Prices",
    "Schedule",
    "Tariff",
    "TariffCalendar",
    "TariffPeriod",
    "Tier",
]
