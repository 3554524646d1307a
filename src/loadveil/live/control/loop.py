"""The control loop: read, plan, write the set-point and record, once a second."""

import logging
from collections import Counter
from typing import NamedTuple

from loadveil.grid import DAY_S, get_local_day
from loadveil.live.config import Config
from loadveil.live.control.away import AwayDetector
from loadveil.live.control.interlock import NOT_FOLLOWING, Interlock
from loadveil.live.control.planner import STEP_S, Planner, StepConditions
from loadveil.live.control.sensor_validation import Sample, SensorValidator
from loadveil.live.control.setpoint import SetpointRegulator
from loadveil.live.control.step_mean import StepMean
from loadveil.live.drivers.device import Device, Fault
from loadveil.live.persistence.ledger import Ledger
from loadveil.live.persistence.state_file import SavedState, StateFile
from loadveil.store import Arrays
from loadveil.tariff import PRESETS, PriceSeries, Tariff

log = logging.getLogger(__name__)
PROTECTING = "holding the meter at its target"
WATCHING = "watching only, since control = false"
SCHEDULING = "charging in time slots, which show the load"
EMPTY, OVERLOADED = "the battery is empty", "the load exceeds the battery's power"
FULL, THROTTLED = "the battery is full", "charging is at its limit"
LIMITS = EMPTY, OVERLOADED, FULL, THROTTLED
MAX_TICK_S = 15  # a longer one is a gap: the loop stalled, or the clock jumped
_EARLIEST_S = 1_767_225_600  # 2026: a computer with no clock battery starts before this
_SAVE_EVERY_S = 900


class Status(NamedTuple):
    reason: str
    target_w: float | None = None
    saving_today: float | None = None
    warning: str | None = None
    is_away: bool = False
    is_away_switched_on: bool = False

    @property
    def is_protecting(self) -> bool:
        return self.reason == PROTECTING


class ControlLoop:
    """One ``tick`` never waits, and leaves the battery either under control or relinquished."""

    def __init__(
        self,
        config: Config,
        device: Device,
        planner: Planner,
        storage: tuple[StateFile, Ledger, Arrays],
        tariff: Tariff | None,
    ) -> None:
        """``storage`` ends with the loop's own arrays, as ``SavedState.memory`` held them."""
        self._config, self._planner = config, planner
        self._device, self._clock = device, device.clock
        self._state_file, self.ledger, memory = storage
        self.away = AwayDetector(config.away, memory.get("away"))
        self._fixed_tariff = self.tariff = tariff
        self._validator = SensorValidator(config.battery, device.stale_s, device.has_lag)
        self._regulator = SetpointRegulator(
            config, device, planner.rng.spawn(1)[0], memory.get("export_w")
        )
        if config.masks_export and config.control and device.has_lag and not self._regulator.top_up:
            log.warning("export_mask has no effect: this inverter cannot be written often enough")
        self._interlock = Interlock(device, config.battery, config.device.feedback_s)
        self.status = Status("starting")
        self.seconds_by_reason: Counter[str] = Counter()
        self._last_s: int | None = None
        self._sample: Sample | None = None
        self._step: StepMean | None = None
        self._stored_kwh = self._dump_w = 0.0
        self._saved: tuple[int, float, float] | None = None  # see _save_if_due
        self._disk_error: str | None = None
        self._price_error: str | None = None

    def tick(self) -> Status:
        now_s, monotonic_s = self._advance_time(), self._clock.get_monotonic_s()
        try:
            reason = self._control_device(now_s, monotonic_s)
        except Fault as fault:
            reason = str(fault)
            self._interlock.handle_fault(fault, monotonic_s)
            self._dump_w = self._device.apply_dump_load(0.0)
        self._save_if_due(now_s)
        target_w = self._planner.checkpoint.target_w if self._sample else None
        saving = self.ledger.today[1] if self.ledger.is_priced else None
        warning, away = self._disk_error or self._price_error, self.away
        self.status = Status(reason, target_w, saving, warning, away.is_away, away.is_switched_on)
        return self.status

    def finish(self) -> None:
        """Record the last interval and save. The caller has already relinquished control."""
        now_s = self._advance_time()
        self._end_step()
        self.ledger.advance_interval(now_s, self.tariff)
        if self._saved:
            self._save_state()

    def _advance_time(self) -> int:
        """Account for the time since the last tick, and close a finished step or interval."""
        now_s = round(self._clock.get_time_s())
        elapsed_s = 0 if self._last_s is None else now_s - self._last_s
        if -MAX_TICK_S <= elapsed_s < 0:  # the clock was set back slightly: hold the time
            now_s, elapsed_s = now_s - elapsed_s, 0
        if 0 < elapsed_s <= MAX_TICK_S:
            self.seconds_by_reason[self.status.reason] += elapsed_s
            if (sample := self._sample) and self._step:
                self._step.add_sample(sample, elapsed_s)
                self._regulator.record_power(sample.grid_w, elapsed_s)
                self.ledger.record_power(sample.net_w - sample.dump_w, sample.grid_w, elapsed_s)
        self._last_s, self._sample = now_s, None
        if self._step and self._step.start_s != now_s - now_s % STEP_S:
            self._end_step()
        if not self.ledger.interval.start_s <= now_s < self.ledger.interval.end_s:
            self.ledger.advance_interval(now_s, self.tariff)
            self._regulator.begin_interval(self.ledger.interval, self.away.is_away)
        return now_s

    def _control_device(self, now_s: int, monotonic_s: float) -> str:
        if now_s < _EARLIEST_S and not self._config.is_simulated:
            raise Fault("the computer's clock is not set")
        sample = self._validator.validate_reading(self._device.read(), monotonic_s, self._dump_w)
        if self._step is None:
            self._begin_step(now_s, sample)
        self._sample = sample
        left_s = STEP_S - now_s % STEP_S, self.ledger.interval.end_s - now_s
        command = self._regulator.compute_command(
            self._planner.checkpoint.target_w, sample, *left_s
        )
        if not self._config.control:
            return WATCHING
        self._validator.record_setpoint(
            self._interlock.apply_setpoint(command, sample, monotonic_s)
        )
        self._dump_w = self._device.apply_dump_load(self._planner.checkpoint.dump_w)
        if not self._device.has_lag:
            self._sample = sample._replace(grid_w=self._device.read().grid_w)
        return self._describe_status(sample, monotonic_s)

    def _describe_status(self, sample: Sample, monotonic_s: float) -> str:
        if not self._interlock.is_followed(monotonic_s):
            return NOT_FOLLOWING
        if not self._config.device.follows_load:
            return SCHEDULING
        if abs(shortfall_w := self._regulator.shortfall_w) < 1:
            return PROTECTING
        share = sample.stored_kwh / self._config.battery.capacity_kwh
        if shortfall_w > 0:
            return EMPTY if share < 0.03 else OVERLOADED
        return FULL if share > 0.97 else THROTTLED

    def _begin_step(self, now_s: int, sample: Sample) -> None:
        self.tariff = self._device.get_prices() or self._fixed_tariff
        self.ledger.is_priced = self.tariff is not None
        has_expired = isinstance(self.tariff, PriceSeries) and now_s >= self.tariff.edges_s[-1]
        warning = "the prices have run out, and are guessed" if has_expired else None
        if warning and not self._price_error:
            log.warning(warning)
        self._price_error = warning
        self.away.update_presence(
            sample.is_empty, now_s, get_local_day(now_s, self._config.timezone)
        )
        if not self._device.allows_rewrites:  # following the sun would use up the write budget
            sample = sample._replace(solar_w=None)
        tariff, start_s = self.tariff or PRESETS["flat"], now_s - now_s % STEP_S
        conditions = StepConditions(tariff, self._device.get_solar_forecast(), self.away.is_away)
        self._planner.begin_step(start_s, sample, conditions)
        self._step, self._stored_kwh = StepMean(start_s, sample), sample.stored_kwh

    def _end_step(self) -> None:
        step, self._step = self._step, None
        if step and step.seconds:
            mean = step.compute_mean()
            self._regulator.end_step(self._planner.end_step(mean), mean, step.seconds)

    def _save_if_due(self, now_s: int) -> None:
        """Save each new pulse as it starts. A simulation, which nothing interrupts, saves daily.

        A target that only follows the sun is the same pulse.
        """
        if self._step is None:
            return
        period = now_s // (DAY_S if self._config.is_simulated else _SAVE_EVERY_S)
        target_w = 0.0 if self._config.is_simulated else self._planner.checkpoint.target_w
        gross_w = target_w + self._step.first_solar_w
        last, self._saved = self._saved, (period, target_w, gross_w)
        is_same_pulse = last and min(abs(target_w - last[1]), abs(gross_w - last[2])) <= 1e-3
        if not (last and period == last[0] and is_same_pulse):
            self._save_state()

    def _save_state(self) -> None:
        warning = None
        memory, lag = {"away": self.away.memory}, self._regulator.lag
        memory |= {"export_w": lag.mask.history_w} if lag else {}
        try:
            self._state_file.save(
                SavedState(self._planner.checkpoint, self._stored_kwh, self.ledger.today, memory)
            )
            self.ledger.flush()
        except OSError as error:
            warning = f"cannot save the state and history: {error.strerror}"
        if warning != self._disk_error:
            log.warning(warning or "the state and history are being saved again")
        self._disk_error = warning
