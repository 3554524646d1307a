"""Write set-points through a profile's steps."""

from loadveil.battery.plant import Battery
from loadveil.grid import DAY_S
from loadveil.live.drivers.device import Clock, Fault, SetpointCommand
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.client import Entity, HomeAssistantClient
from loadveil.live.drivers.home_assistant.entities import Entities, NumberRange
from loadveil.live.drivers.home_assistant.handover import Handover
from loadveil.live.drivers.home_assistant.inverters import strategies
from loadveil.live.drivers.home_assistant.inverters.profile import InverterProfile, ProfileStep


def get_step_range(
    entities: Entities, profile: InverterProfile, step: ProfileStep, is_negative: bool
) -> NumberRange:
    """Return what ``step`` accepts: any power, unless it sets a number entity."""
    if not (step.is_power_number and step.entity):
        return NumberRange(step_w=profile.step_w, scale=profile.unit_w)
    unit_w = None if profile.unit_w == 1 else profile.unit_w
    number = NumberRange.from_entity(entities, step.entity, step.get_sign(is_negative), unit_w)
    return number._replace(step_w=max(number.step_w, profile.step_w))


def get_power_step(profile: InverterProfile, is_negative: bool) -> ProfileStep:
    """Return the step whose range applies to the set-point."""
    steps = profile.list_write_steps(is_negative) or profile.write
    return next((step for step in steps if step.is_power_number), steps[0])


def create_strategy(
    profile: InverterProfile, battery: Battery, clock: Clock
) -> strategies.WriteStrategy:
    if profile.control == "slots":
        steps = *profile.list_write_steps(is_negative=True), *profile.release
        write_count = sum(step.writes for step in steps) + 1  # a limit may cut the power once
        interval_s = DAY_S * write_count / profile.writes_per_day
        charge_w = battery.build_plant(1).charge_w
        return strategies.SlotStrategy(clock, profile, charge_w, interval_s)
    if profile.control == "battery":
        return strategies.BatteryStrategy(clock, profile)
    if profile.memory == "flash":
        return strategies.FlashGridStrategy(clock, profile)
    return strategies.GridStrategy(clock, profile)


class SetpointWriter:
    def __init__(
        self,
        profile: InverterProfile,
        battery: Battery,
        client: HomeAssistantClient,
        handover: Handover,
        clock: Clock,
    ) -> None:
        self._profile, self._client, self._handover, self._clock = profile, client, handover, clock
        self._strategy = create_strategy(profile, battery, clock)
        self._power_steps = {sign: get_power_step(profile, sign) for sign in (False, True)}
        self._applied: dict[str, Action] = {}  # by entity, or else by the action's name
        self._ranges: dict[object, tuple[Entity | None, NumberRange]] = {}

    def apply_setpoint(self, command: SetpointCommand, grid_w: float) -> float:
        """Write if that is due, and return the grid power that should result."""
        strategy, handover = self._strategy, self._handover
        if not handover.is_engaged:
            strategy.reset()
            self._applied = {}
        if handover.is_ready():
            if native := strategy.convert_command(command, grid_w):
                self._write_if_due(native)
            else:
                handover.relinquish_control()
        return strategy.get_held_w(command)

    def _write_if_due(self, command: SetpointCommand) -> None:
        log, is_negative = self._strategy.log, command.setpoint_w < 0
        number = self._get_range(self._power_steps[is_negative], is_negative)
        if (
            log.last_w is not None
            and self._power_steps[was_negative := log.last_w < 0].is_power_number
        ):
            written = self._get_range(self._power_steps[was_negative], was_negative)
            log.check_read_back(
                written.current_w, self._clock.get_monotonic_s(), written.tolerance_w
            )
        setting_w = number.round_w(command.setpoint_w, command.lowest_w, command.highest_w)
        # A grid set-point of 0 W is normal operation, so it will do for any export.
        lowest_w, highest_w = command.lowest_w, max(command.highest_w, 0)
        if not lowest_w - number.step_w <= setting_w <= highest_w + number.step_w:
            entity = self._power_steps[is_negative].entity
            raise Fault(f"the range of {entity} is too narrow to keep within the limits")
        if self._strategy.is_write_due(setting_w, command, number.step_w):
            self._write_setting(setting_w)

    def _get_range(self, step: ProfileStep, is_negative: bool) -> NumberRange:
        """Return the step's range, which is parsed again only when its entity has changed."""
        entities, key = self._client.entities, (id(step), is_negative)
        entity, cached = entities.get(step.entity or ""), self._ranges.get(key)
        if cached is None or cached[0] is not entity:
            number = get_step_range(entities, self._profile, step, is_negative)
            cached = self._ranges[key] = entity, number
        return cached[1]

    def _write_setting(self, setting_w: float) -> None:
        profile, last_w = self._profile, self._strategy.log.last_w
        steps = profile.list_write_steps(setting_w < 0)
        if profile.reverse_on_decrease and last_w is not None and setting_w < last_w:
            steps.reverse()
        actions, write_count = [], 0
        for step in steps:
            scale = self._get_range(step, setting_w < 0).scale if step.has_power else 1.0
            action = step.build_action(setting_w / abs(scale))
            key = action.entity or action.action
            if not (step.runs_once and self._applied.get(key) == action):
                self._applied[key] = action
                actions.append(action)
                write_count += step.writes
        self._handover.run_actions(actions, write_count)
        self._strategy.record_write(setting_w)
