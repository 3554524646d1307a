"""The sun and the weather where a time zone's main city lies."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, get_utc_offset_s, regrid
from loadveil.trace import Watts

_YEAR_S = 365.2422 * DAY_S  # the sun's own, which keeps the seasons in place
_NEW_YEAR_2025_S = 1_735_689_600
_CLOUD_S = 120


@cache
def locate_zone(zone: str | None) -> tuple[float, float]:
    """The zone's latitude and longitude in degrees, from the tz database.

    A zone with no city is put at a middle latitude, in the south if its clocks say so.
    """
    table = (files("tzdata") / "zoneinfo" / "zone.tab").read_text(encoding="utf-8")
    pattern = rf"\t([+-]\d\d)\d+([+-]\d\d\d)\d+\t{re.escape(zone or 'UTC')}\s"
    if found := re.search(pattern, table):
        return float(found[1]), float(found[2])
    january_s, july_s = (
        get_utc_offset_s(_NEW_YEAR_2025_S + days * DAY_S, zone) for days in (0, 182)
    )
    return -35.0 if january_s > july_s else 45.0, min(january_s, july_s) / 240


@dataclass(frozen=True)
class Climate:
    """Each day's mean temperature and share of clear sky, at ``noon_s``."""

    latitude: float
    longitude: float
    noon_s: Floats
    celsius: Floats
    clearness: Floats

    def compute_sun_height(self, epoch_s: Floats) -> Floats:
        """The sine of the sun's height above the horizon."""
        declination = -0.409 * np.cos(2 * np.pi * (epoch_s + 10 * DAY_S) / _YEAR_S)
        hour_angle = 2 * np.pi * (epoch_s % DAY_S / DAY_S - 0.5 + self.longitude / 360)
        latitude = np.radians(self.latitude)
        overhead = np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
        height: Floats = np.sin(latitude) * np.sin(declination) + overhead
        return height

    def compute_outdoor_celsius(self, epoch_s: Floats) -> Floats:
        """The air is warmest three hours after the sun is highest."""
        solar_day = epoch_s / DAY_S + self.longitude / 360
        swing = 4 * np.cos(2 * np.pi * (solar_day - 15 / 24))
        return np.asarray(np.interp(epoch_s, self.noon_s, self.celsius) + swing)

    def simulate_solar_w(self, grid: Grid, peak_w: float, rng: np.random.Generator) -> Watts:
        """A roof array's output. Broken cloud makes it flicker; clear and dull days are smooth."""
        sky = grid.with_step(_CLOUD_S)
        middle_s = sky.epoch_s.astype(np.float64) + _CLOUD_S / 2
        clearness = np.interp(middle_s, self.noon_s, self.clearness)
        cloud = sum(sample_drift(middle_s, span_s, rng) for span_s in (300, 1500, 3 * HOUR_S))
        sunny = 1 / (1 + np.exp(np.clip(3 * cloud - 20 * (clearness - 0.5), -30, 30)))
        diffuse = (0.12 + 0.3 * clearness) * np.exp(0.1 * cloud)
        height = np.maximum(self.compute_sun_height(middle_s), 0)
        watts = 0.88 * peak_w * height**1.1 * (diffuse + (1 - diffuse) * sunny)
        if grid.step_s >= _CLOUD_S:
            return regrid(watts, sky, grid)
        return np.asarray(np.interp(grid.epoch_s + grid.step_s / 2, middle_s, watts))


def sample_climate(zone: str | None, noon_s: Floats, rng: np.random.Generator) -> Climate:
    latitude, longitude = locate_zone(zone)
    summer = -np.sign(latitude) * np.cos(2 * np.pi * (noon_s - 20 * DAY_S) / _YEAR_S)
    mean = 27 - 0.42 * max(abs(latitude) - 12, 0)
    celsius = mean + 0.15 * abs(latitude) * summer + 2.5 * sample_drift(noon_s, 4 * DAY_S, rng)
    fine = 0.9 * sample_drift(noon_s, 3 * DAY_S, rng) + rng.normal(0, 0.9, len(noon_s))
    clearness = 1 / (1 + np.exp(-(fine + 0.3 * summer + (48 - abs(latitude)) / 20)))
    return Climate(latitude, longitude, noon_s, celsius, clearness)


def sample_drift(epoch_s: Floats, span_s: float, rng: np.random.Generator) -> Floats:
    """Noise of about unit size at those rising times, which changes over about ``span_s``."""
    knots_s = np.arange(epoch_s[0] - rng.uniform(0, span_s), epoch_s[-1] + span_s, span_s)
    return np.interp(epoch_s, knots_s, rng.normal(0, 1.2, len(knots_s)))
