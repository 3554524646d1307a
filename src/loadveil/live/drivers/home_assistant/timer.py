"""The watchdog timer in Home Assistant, which returns the battery to normal if Loadveil dies."""

import math

from loadveil.errors import InputError
from loadveil.live.drivers.device import Clock, Fault
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.client import Call, HomeAssistantClient
from loadveil.live.drivers.home_assistant.entities import get_entity

HEARTBEAT_S = 15.0
INSTALL_STEPS = (
    'save what "loadveil home-assistant watchdog CONFIG" prints as loadveil.yaml in Home '
    "Assistant's packages directory, and restart Home Assistant"
)
OPT_OUT_STEPS = (
    "set allow_no_watchdog = true under [device] if the inverter has a timeout of its own"
)


class WatchdogTimer:
    """Restarts the timer while in control. Only the loop calls it, so a hang lets it expire."""

    def __init__(
        self,
        entity: str,
        automation: str,
        client: HomeAssistantClient,
        clock: Clock,
        *,
        is_optional: bool = False,
    ) -> None:
        self._entity, self._automation, self._is_optional = entity, automation, is_optional
        self._client, self._clock = client, clock
        self._start_action = Action(action="timer.start", entity=entity)
        self._restarted_s, self._restart = -math.inf, Call(is_done=True)
        self._was_present = self._is_unclaimed = False
        self._inherited: tuple[float, object] | None = None  # when it was seen, and its deadline

    def is_unclaimed(self) -> bool:
        """Whether no other service restarts the timer. One found running is watched to find out."""
        if not self._is_unclaimed:
            timer, now_s = self._client.entities.get(self._entity), self._clock.get_monotonic_s()
            deadline = timer.attributes.get("finishes_at") if timer else None
            since_s, first_deadline = self._inherited = self._inherited or (now_s, deadline)
            if deadline and deadline != first_deadline:
                raise InputError(f"another Loadveil is restarting {self._entity}: stop it first")
            self._is_unclaimed = not deadline or now_s - since_s > HEARTBEAT_S + 5
        return self._is_unclaimed

    def require_timer(self) -> None:
        """Raise unless the timer would end control after a crash, or the config waives that."""
        entities = self._client.entities
        self._was_present |= self._entity in entities
        if self._is_optional:
            return
        if not self._was_present:
            raise InputError(
                f"Home Assistant has no {self._entity}, so a crash would leave the battery "
                f"forced: {INSTALL_STEPS}; or {OPT_OUT_STEPS}"
            )
        get_entity(entities, self._entity)
        if (automation := entities.get(self._automation)) and automation.state != "on":
            raise Fault(f"{self._automation} is {automation.state}: turn it on")
        if error := self._restart.error:
            self._restart = Call(is_done=True)
            raise Fault(f"timer.start was refused: {error}", 4 * HEARTBEAT_S)

    def restart_if_due(self) -> None:
        now_s = self._clock.get_monotonic_s()
        if now_s - self._restarted_s >= HEARTBEAT_S and self._entity in self._client.entities:
            self._restarted_s = now_s
            self._restart = self._client.call(self._start_action)

    def cancel(self) -> None:
        self._restarted_s = -math.inf
        if self._entity in self._client.entities:
            self._client.call(Action(action="timer.cancel", entity=self._entity))
