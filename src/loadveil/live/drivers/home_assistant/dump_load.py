"""A switch or number that uses up energy, within limits and under its own watchdog."""

import logging
import math

from loadveil.grid import HOUR_S
from loadveil.live.drivers.device import Clock, Fault
from loadveil.live.drivers.home_assistant.client import Call, HomeAssistantClient
from loadveil.live.drivers.home_assistant.entities import NumberRange, get_entity
from loadveil.live.drivers.home_assistant.settings import DUMP_LOAD_AUTOMATION, DumpLoadSettings
from loadveil.live.drivers.home_assistant.timer import WatchdogTimer
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget

log = logging.getLogger(__name__)
_REPEAT_S = 10.0
_REQUEST_TIMEOUT_S = 20.0
_MIN_RESERVATION_S = 60.0


class DumpLoadSwitch:
    """``budget`` counts Wh. Energy is reserved from it before use, so a crash cannot reset it.

    A load that this service did not turn on is never turned off.
    """

    def __init__(
        self,
        settings: DumpLoadSettings,
        client: HomeAssistantClient,
        budget: WriteBudget,
        clock: Clock,
    ) -> None:
        self._settings, self._client, self._budget, self._clock = settings, client, budget, clock
        self._timer = WatchdogTimer(settings.watchdog, DUMP_LOAD_AUTOMATION, client, clock)
        self._power_w = self._reserved_wh = 0.0
        self._switched_s = self._requested_s = clock.get_monotonic_s()
        self._written_s = -math.inf
        self._call = Call(is_done=True)
        self._error: str | None = None

    @property
    def is_off_pending(self) -> bool:
        return self._budget.is_held and not self._power_w

    def apply_power(self, requested_w: float) -> float:
        now_s = self._clock.get_monotonic_s()
        self._reserved_wh -= self._power_w * (now_s - self._requested_s) / HOUR_S
        self._requested_s, error = now_s, None
        try:
            self._apply_within_limits(requested_w, now_s)
        except Fault as fault:
            error = str(fault)
            self.turn_off()
        if error and error != self._error:
            log.warning("the dump load is off: %s", error)
        self._error = error
        return self._power_w

    def turn_off(self) -> None:
        """Turn off at once, whatever the minimum on time."""
        if self._power_w:
            self._power_w, self._switched_s = 0.0, self._clock.get_monotonic_s()
            self._written_s = -math.inf
        self.advance()

    def advance(self) -> None:
        """Time out a request that was not renewed, and repeat an off until the entity shows it."""
        now_s = self._clock.get_monotonic_s()
        if self._power_w and now_s - self._requested_s > _REQUEST_TIMEOUT_S:
            self.turn_off()
        elif self.is_off_pending and not self._client.connection_error:
            entity = self._client.entities.get(self._settings.entity)
            if now_s - self._written_s >= _REPEAT_S:
                self._write_power(0.0)
            elif self._call.is_done and entity and entity.state in ("off", "0", "0.0"):
                self._budget.confirm_release()
                self._timer.cancel()

    def _apply_within_limits(self, requested_w: float, now_s: float) -> None:
        settings, is_on = self._settings, bool(self._power_w)
        if not is_on and (requested_w <= 0 or self.is_off_pending):
            return
        for name in (settings.entity, settings.watchdog):
            get_entity(self._client.entities, name)
        self._timer.require_timer()
        if is_on and self._call.error:
            raise Fault(f"{settings.entity} refused: {self._call.error}")
        power_w = self._round_power(requested_w)
        minimum_s = settings.minimum_on_s if is_on else settings.minimum_off_s
        if bool(power_w) != is_on and now_s - self._switched_s < minimum_s:
            power_w = self._power_w
        if not power_w:
            self.turn_off()
            return
        if is_on and now_s - self._written_s < _REPEAT_S:
            power_w = self._power_w
        self._reserve_energy(power_w, _REQUEST_TIMEOUT_S if is_on else settings.minimum_on_s)
        self._timer.restart_if_due()
        if not is_on:
            self._switched_s = now_s
        if power_w != self._power_w:
            self._write_power(power_w)

    def _round_power(self, requested_w: float) -> float:
        rated_w = 1000 * self._settings.power_kw
        if self._settings.is_switch:
            return rated_w if requested_w >= rated_w / 2 else 0.0
        number = NumberRange.from_entity(self._client.entities, self._settings.entity)
        return number.round_w(min(max(requested_w, 0.0), rated_w), 0.0, rated_w)

    def _reserve_energy(self, power_w: float, duration_s: float) -> None:
        if self._budget.is_held and self._reserved_wh >= power_w * duration_s / HOUR_S:
            return
        wh = math.ceil(power_w * max(duration_s, _MIN_RESERVATION_S) / HOUR_S)
        if self._budget.remaining < wh:
            raise Fault("daily_limit is reached")
        self._budget.spend(reserved=0, count=wh)
        self._reserved_wh += wh

    def _write_power(self, power_w: float) -> None:
        scale = 1.0
        if power_w and not self._settings.is_switch:
            scale = NumberRange.from_entity(self._client.entities, self._settings.entity).scale
        self._power_w, self._written_s = power_w, self._clock.get_monotonic_s()
        self._call = self._client.call(self._settings.build_action(power_w / scale))
