"""White Gaussian noise: the baseline of Desai et al. (2022, Table 6)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from loadveil.grid import Floats
from loadveil.releases.protocol import Request, Rewritten
from loadveil.settings import Settings
from loadveil.trace import Trace, Watts


def add_noise(watts: Watts, std_pct: float | Floats, rng: np.random.Generator) -> Watts:
    """Add Gaussian noise whose standard deviation is ``std_pct`` per cent of each reading."""
    return np.maximum(watts * rng.normal(1.0, std_pct / 100, len(watts)), 0.0) + 0.0  # never -0.0


class Noise(Settings):
    """Adds independent noise to every reading. The paper does not define its percentage."""

    uses_train: ClassVar[bool] = False

    threshold_pct: float = Field(5.0, gt=0, le=100, alias="threshold")
    """The noise's standard deviation, as a percentage of each reading."""

    def rewrite(self, trace: Trace, request: Request) -> Rewritten:
        meter = trace.unlabelled().map_columns(
            trace.grid, lambda watts: add_noise(watts, self.threshold_pct, request.rng)
        )
        return Rewritten(meter, {"threshold_pct": self.threshold_pct})
