"""The adaptive attacker, which trains on its own simulations of the defence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.attacks.features.home import HomeFeatures
from loadveil.attacks.learners.convolution import ConvolutionalNetwork
from loadveil.attacks.learners.trees import Features
from loadveil.attacks.regression import FeatureSet, compute_log_load
from loadveil.attacks.surrogates import sample_surrogate_home
from loadveil.errors import InputError
from loadveil.grid import YEAR_DAYS, Floats, Mask
from loadveil.parallel import map_threaded
from loadveil.progress import listening
from loadveil.trace import Trace

type DefenceFunction = Callable[[Trace], Trace]
"""Returns the meter that a defence makes of a home. It is called from several threads."""

_EPOCHS = 7
_MAX_READINGS_A_YEAR = 1_100_000  # readings finer than 30 s get proportionally fewer years


@dataclass(frozen=True)
class AdaptiveAttacker:
    """Runs ``defence`` on ``years`` of surrogate load for each training set, and fits a network."""

    defence: DefenceFunction
    years: float = 24.0

    def predict_held_out(
        self, home: HomeFeatures, protected: Trace, halves: Sequence[Mask]
    ) -> tuple[Floats, Floats]:
        """Return each hour's log load, as predicted with the meter and with a flat line instead.

        Each of the two ``halves`` is predicted from the other. The second result is the control:
        surrogates also teach the routine, which is no leak.
        """
        if not self.years > 0:
            raise InputError(f"`years` must be above 0, not {self.years}")
        by_days = self.years * YEAR_DAYS / home.raw.grid.days
        count = max(round(min(by_days, self.years * _MAX_READINGS_A_YEAR / len(home.raw))), 1)

        def simulate_history(index: int) -> tuple[Features, Features, Floats]:
            known_days = np.bincount(home.day, halves[index % 2]) > 0
            rng = np.random.default_rng(index)
            surrogate = sample_surrogate_home(home.raw, known_days, home.pass_through, rng)
            with listening(lambda *_: None):  # one progress bar covers all the simulations
                meter = self.defence(surrogate)
            if meter.step_s != protected.step_s:
                meter = meter.resample(protected.step_s)
            simulated = HomeFeatures(surrogate, home.pass_through)
            inputs, control = (_build_inputs(simulated, item) for item in (meter, home.flat_meter))
            return inputs, control, compute_log_load(simulated.load.mean_w)

        histories = map_threaded(simulate_history, range(2 * count), "Simulating the defence")
        real_inputs = [_build_inputs(home, item) for item in (protected, home.flat_meter)]

        def train_network(index: int) -> Floats:
            side, half = divmod(index, 2)
            columns = list(zip(*histories[half::2], strict=True))
            features, target = np.concatenate(columns[side]), np.concatenate(columns[-1])
            return ConvolutionalNetwork().fit(features, target, _EPOCHS).predict(real_inputs[side])

        outputs = map_threaded(train_network, range(4), "Training the attacker")
        return np.where(halves[1], *outputs[:2]), np.where(halves[1], *outputs[2:])


def _build_inputs(home: HomeFeatures, meter: Trace) -> Features:
    columns = home.build_meter_features(meter).build_sequence_columns(home.three_days_w[:, 1])
    return (
        FeatureSet.from_columns(columns).add_columns(home.build_hourly_baseline().combined).strong
    )
