"""The settings of a benchmark's protocol."""

from pydantic import Field

from loadveil.settings import Settings

DEFAULT_TARIFF = "srp-2016"


class BenchmarkOptions(Settings):
    """Which homes and seeds are run, and how a run is scored."""

    homes: tuple[str, ...] = ()
    """Use only the homes with these names. A name may have the wildcards * and ?."""
    seeds: int = Field(3, ge=1, le=1000)
    """Number of seeds for each home. A home's score is the mean over them."""
    seed: int = Field(0, ge=0, le=2**53)
    """The first seed. No meter is written, so a known seed gives nothing away."""
    warm_up_days: int = Field(20, ge=0, le=100_000)
    """Measured days at the start of each home that are simulated, but not scored."""
    adaptive_attack: bool = False
    """Add the attacker that trains on simulations of the defence: about a minute for each run."""
