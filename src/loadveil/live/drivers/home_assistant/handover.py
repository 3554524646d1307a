"""Take and relinquish control through Home Assistant actions, which may fail or be late."""

import math
from collections import deque

from loadveil.live.drivers.device import RETRY_S, Clock, Fault
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.client import Call, HomeAssistantClient
from loadveil.live.drivers.home_assistant.entities import get_entity
from loadveil.live.drivers.home_assistant.inverters.profile import InverterProfile
from loadveil.live.drivers.home_assistant.timer import WatchdogTimer
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget

RESPONSE_TIMEOUT_S = 10.0

_PREEMPT_S = 3.0


class Handover:
    """Runs one action at a time, since Home Assistant may finish them in any order.

    Every connection starts with a release, so control is never taken before the release has been
    seen to work. With flash, that is left out unless the budget says that one is pending.
    """

    def __init__(
        self,
        profile: InverterProfile,
        client: HomeAssistantClient,
        timer: WatchdogTimer,
        clock: Clock,
        budget: WriteBudget | None,
    ) -> None:
        self._client, self._timer, self._clock, self._budget = client, timer, clock, budget
        self._entity_ids = profile.list_entity_ids()
        self._number_ids = [step.entity for step in profile.write if step.is_power_number]
        self._release = [step.build_action() for step in profile.release]
        self._release_write_count = sum(step.writes for step in profile.release)
        self.is_engaged = self._is_releasing = False
        self.needs_release = budget.is_held if budget else True
        self._session = 0
        self._queue: deque[Action] = deque()
        self._call, self._action_name, self._called_s = Call(is_done=True), "", -math.inf
        self._step_error: str | None = None  # of an earlier step of this release
        self._preempted: list[Call] = []  # writes that were pending when a release began

    @property
    def is_release_pending(self) -> bool:
        """Whether this service must run the release steps. Only one that held the timer does."""
        return self.needs_release and self._session > 0

    def is_ready(self) -> bool:
        """Advance the actions under way, and return whether new ones may start."""
        if not self._timer.is_unclaimed():
            raise Fault("checking that no other Loadveil is in control", 0.0)
        self._timer.require_timer()
        for entity in self._entity_ids:  # an action on a missing entity reports success
            get_entity(self._client.entities, entity)
        if self.needs_release:
            if error := self._is_releasing and (self._step_error or self._call.error):
                raise Fault(f"the release action fails: {error}", 0.0)
            raise Fault("releasing first", 0.0)
        if self._call.error:
            raise Fault(f"{self._action_name} was refused: {self._call.error}", RETRY_S / 10)
        if not self._call.is_done:
            if self._clock.get_monotonic_s() - self._called_s > RESPONSE_TIMEOUT_S:
                raise Fault("Home Assistant does not answer")
            return False
        if self.is_engaged:
            self._timer.restart_if_due()
        if self._queue:
            self._start_next()
            return False
        return True

    def run_actions(self, actions: list[Action], write_count: int) -> None:
        """Start the actions that take or keep control. They cost ``write_count`` of the budget."""
        if not actions:
            return
        if self._budget:
            self._budget.spend(reserved=self._release_write_count, count=write_count)
        self.is_engaged, self._queue = True, deque(actions)
        self._timer.restart_if_due()
        self._start_next()

    def relinquish_control(self) -> None:
        self.needs_release |= self.is_engaged
        self.is_engaged = False
        self.advance_release()

    def advance_release(self) -> None:
        """Advance a pending release by one step. A step that fails does not stop the rest."""
        if self._client.connection_error or not self._timer.is_unclaimed():
            return
        if self._client.session != self._session:
            self._session = self._client.session
            self._call = Call(is_done=True)
            self._preempted = []
            self._restart_release(is_needed=not self._budget)
        elif any(call.is_done for call in self._preempted):  # it may have undone the release
            self._preempted = [call for call in self._preempted if not call.is_done]
            self._restart_release(is_needed=True)
        if not self.needs_release:
            return
        call, waited_s = self._call, self._clock.get_monotonic_s() - self._called_s
        if not self._is_releasing:
            if call.is_done or waited_s >= _PREEMPT_S:
                self._begin_release()
        elif self._queue:
            if call.is_done or waited_s >= RESPONSE_TIMEOUT_S:
                self._step_error = self._step_error or (call.error if call.is_done else "no answer")
                self._start_release_step()
        elif call.is_done and not (call.error or self._step_error):
            self._finish_release()
        elif waited_s >= (3600 if self._is_budget_spent else RESPONSE_TIMEOUT_S):
            self._begin_release()

    @property
    def _is_budget_spent(self) -> bool:
        return self._budget is not None and self._budget.remaining < self._release_write_count

    def _restart_release(self, is_needed: bool) -> None:
        self.needs_release |= self.is_engaged or is_needed
        self.is_engaged = self._is_releasing = False

    def _begin_release(self) -> None:
        if all(map(self._find_unavailable_entity, self._release)):
            return
        if not (self._is_releasing or self._call.is_done):
            self._preempted.append(self._call)
        self._is_releasing, self._step_error, self._queue = True, None, deque(self._release)
        self._start_release_step()
        if self._budget:
            self._budget.record_release(self._release_write_count)

    def _start_release_step(self) -> None:
        if entity := self._find_unavailable_entity(self._queue[0]):
            self._step_error = f"{entity} is unavailable"
        self._start_next()

    def _find_unavailable_entity(self, action: Action) -> str | None:
        """A script is always available, so the power numbers stand for the battery behind it."""
        is_direct = action.entity and not action.entity.startswith(("script.", "scene."))
        for name in filter(None, [action.entity, *([] if is_direct else self._number_ids)]):
            if (entity := self._client.entities.get(name)) is None or entity.state == "unavailable":
                return name
        return None

    def _finish_release(self) -> None:
        self.needs_release = self._is_releasing = False
        if self._budget:
            self._budget.confirm_release()
        if not self._preempted:  # else the timer must still end a write that lands after a stop
            self._timer.cancel()

    def _start_next(self) -> None:
        action = self._queue.popleft()
        self._action_name, self._called_s = action.action, self._clock.get_monotonic_s()
        self._call = self._client.call(action)
