"""The disaggregators, trained on raw readings, that the policy search queries."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadveil.attacks.nilm.fhmm import FactorialHmm
from loadveil.attacks.nilm.methods import DISAGGREGATORS
from loadveil.attacks.nilm.model import Disaggregator, Training
from loadveil.errors import InputError
from loadveil.grid import Mask
from loadveil.progress import track_progress
from loadveil.releases.inventory import Inventory
from loadveil.trace import Trace, Watts

type Adversaries = Mapping[str, Disaggregator]

VOTE_WEIGHTS = frozendict({"boosted": 2.0, "smoothed": 1.0, "fhmm": 1.0})
"""The adversaries whose estimates on the true readings stand in for labels, and their weights.

Only readings that the first detects count. The hidden Markov models can report a rare appliance ten
times too often, and the search would otherwise optimise for their false positives.
"""

F1_MARGINS = frozendict({"fhmm": 0.08, "boosted": 0.08})
"""The extra lead that the search seeks over an adversary that only approximates its decoder."""

_FHMM_STATES_PER_READING = 512  # the cost of a query; a wider stride misjudges the FHMM's F1
_PERIODIC_SAMPLE_COUNT = 40_320  # one in 15 s, for a week
_STEP_SAMPLE_COUNT = 10_000


@dataclass(frozen=True)
class SubsampledFhmm:
    """Decodes every n-th reading. Unlike a mean, a sample keeps the variance of the readings."""

    fhmm: FactorialHmm

    def estimate(self, meter: Trace) -> dict[str, Watts]:
        # An odd stride samples both phases of a square wave.
        stride = math.ceil(self.fhmm.lattice.size / _FHMM_STATES_PER_READING) | 1
        states = np.repeat(self.fhmm.decode(meter.mains[::stride]), stride, axis=1)[:, : len(meter)]
        rows = zip(self.fhmm.appliances, states, strict=True)
        return {appliance.name: appliance.get_levels_w(row) for appliance, row in rows}


class _SampledTrace(Trace):
    """A trace with complete columns, whose ``present`` is only the sample to be estimated."""

    @cached_property
    def present(self) -> Mask:
        """The first reading, those at a fixed stride, and those after the largest steps."""
        is_measured, is_sampled = super().present, np.zeros(len(self), bool)
        steps_w = np.where(is_measured, np.abs(np.diff(self.mains, prepend=np.nan)), 0)
        is_sampled[np.argpartition(steps_w, -_STEP_SAMPLE_COUNT)[-_STEP_SAMPLE_COUNT:]] = True
        is_sampled[:: math.ceil(len(self) / _PERIODIC_SAMPLE_COUNT) | 1] = True
        is_sampled[is_measured.argmax()] = True
        return is_sampled & is_measured


@dataclass(frozen=True)
class SubsampledClassifier:
    """Classifies a sample of a long trace's readings, and holds each estimate until the next.

    The classifier's windows still read every reading, so it sees the patterns as they are.
    """

    classifier: Disaggregator

    def estimate(self, meter: Trace) -> Mapping[str, Watts]:
        if len(meter) <= _PERIODIC_SAMPLE_COUNT + _STEP_SAMPLE_COUNT:
            return self.classifier.estimate(meter)
        sample = _SampledTrace(meter.grid, meter.mains, meter.export)
        is_source = sample.present | ~meter.present
        sources = np.maximum.accumulate(np.arange(len(meter)) * is_source)
        return {name: w[sources] for name, w in self.classifier.estimate(sample).items()}


def train_adversaries(labelled: Trace, inventory: Inventory, states: int) -> Adversaries:
    """Train each kind of disaggregator. The FHMM is omitted if there are too many appliances."""

    def train(method: str, **settings: object) -> Disaggregator:
        training = Training.model_validate({"states": states, **settings})
        return DISAGGREGATORS[method](labelled, training)

    trainers: dict[str, Callable[[], Disaggregator | None]] = {
        "co": lambda: train("co"),
        "fhmm": lambda: (fhmm := train_largest_fhmm(labelled, states)) and SubsampledFhmm(fhmm),
        "paper": lambda: train("sparse-viterbi", published=True),
        "coarse": lambda: train("sparse-viterbi", published=True, bin_w=10.0),
        "smoothed": lambda: inventory.decoder,
        "boosted": lambda: SubsampledClassifier(train("boosted")),
    }
    names = track_progress(trainers, "Training the adversaries")
    return {name: trained for name in names if (trained := trainers[name]()) is not None}


def train_largest_fhmm(labelled: Trace, max_states: int) -> FactorialHmm | None:
    """Return the FHMM with the most states for each appliance that its size limit allows."""
    for states in range(max_states, 1, -1):
        with suppress(InputError):
            return FactorialHmm(labelled, Training(states=states))
    return None
