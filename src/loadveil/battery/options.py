"""What a simulation needs to know about a home, besides its readings and its battery."""

from typing import Self

from pydantic import Field, model_validator

from loadveil.battery.away.periods import DateRanges, find_away_readings
from loadveil.grid import Mask
from loadveil.settings import Settings
from loadveil.trace import Trace


class HomeOptions(Settings):
    """Loads that the battery ignores, days away, and the inverter's lag."""

    pass_through: tuple[str, ...] | None = None
    """A column that the battery neither serves nor hides, or none. By default, a car's charger."""
    away: DateRanges = ()
    """Days away to hide, as 2027-07-01..2027-07-14. Both days are included."""
    dump_load_kw: float = Field(0.0, ge=0, le=100, alias="dump_load")
    """A load in kW that uses up energy on days away, which default to the occupied column's."""
    dump_limit_kwh: float | None = Field(None, gt=0, alias="dump_limit")
    """Most that the dump load uses in a day, in kWh."""
    curtail: bool = False
    """On days away, also use up energy by curtailing the solar output."""
    lag_s: float | None = Field(None, ge=0, le=60, alias="lag")
    """Simulate an inverter that reacts this many seconds late, and then ramps."""
    ramp_w_per_s: float = Field(400.0, gt=0, alias="ramp")
    """Watts per second by which a lagging inverter's power changes."""
    export_mask: bool = True
    """Mask a lagging inverter's export with a small random export, as the live loop does."""

    @model_validator(mode="after")
    def _check_dump_limit(self) -> Self:
        if self.dump_limit_kwh and not self.dump_load_kw:
            raise ValueError("dump_limit needs dump_load")
        return self

    @property
    def hides_away(self) -> bool:
        return bool(self.away or self.dump_load_kw or self.curtail)

    def find_away_readings(self, home: Trace) -> Mask:
        return find_away_readings(home, self.away, self.hides_away)

    def drop_away(self) -> Self:
        """Return these options without away mode."""
        names = "away", "dump_load_kw", "dump_limit_kwh", "curtail"
        return type(self)(**{name: value for name, value in self if name not in names})
