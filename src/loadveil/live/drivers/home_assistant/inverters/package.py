"""The Home Assistant package that relinquishes control when Loadveil falls silent."""

import json
import textwrap

from loadveil.errors import InputError
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.settings import HomeAssistantSettings

_HEADER = """\
# A Home Assistant package that releases the battery when Loadveil falls silent.
#
# While it is in control, Loadveil restarts the timer every 15 seconds, and it cancels the timer
# once it has released the battery itself.
"""
_SCRIPT = """\
  {name}:
    alias: {alias}
    mode: restart
    sequence:
{steps}
"""
_TIMER = """\
  {name}:
    duration: 60
    restore: true
"""
_AUTOMATION = """\
  - id: {name}
    alias: {alias} when Loadveil falls silent
    triggers:
      - trigger: event
        event_type: timer.finished
        event_data:
          entity_id: timer.{name}
      # A timer that ran out while Home Assistant was down may finish before automations listen.
      - trigger: homeassistant
        event: start
    conditions:
      - condition: state
        entity_id: timer.{name}
        state: idle
    actions:
      - action: script.turn_on
        target:
          entity_id: script.{script}
"""


def build_watchdog_package(settings: HomeAssistantSettings) -> str:
    """Return the package as YAML, with the release steps and any dump load of ``settings``."""
    if not (settings.inverter and settings.inverter.release):
        raise InputError("the watchdog needs a profile, or a set-point and release, under [device]")
    release = [step.build_action() for step in settings.inverter.release]
    if any("script.loadveil_release" in (action.action, action.entity) for action in release):
        raise InputError("release names the package's own script: edit the package by hand")
    watchdogs = [(settings.watchdog, "loadveil_release", "Release the battery", release)]
    if dump := settings.dump_load:
        off = [dump.build_action(0.0)]
        watchdogs.append((dump.watchdog, "loadveil_dump_load_off", "Turn off the dump load", off))
    scripts = timers = automations = ""
    for timer, script, alias, actions in watchdogs:
        steps = textwrap.indent("\n".join(map(_format_step, actions)), " " * 6)
        name = timer.removeprefix("timer.")
        scripts += _SCRIPT.format(name=script, alias=alias, steps=steps)
        timers += _TIMER.format(name=name)
        automations += _AUTOMATION.format(name=name, alias=alias, script=script)
    return f"{_HEADER}\nscript:\n{scripts}\ntimer:\n{timers}\nautomation:\n{automations}"


def _format_step(action: Action) -> str:
    """An action on an unavailable entity reports success, so the step waits for it first."""
    lines = [f"- action: {action.action}", "  continue_on_error: true"]
    if entity := action.entity:
        is_available = f"states('{entity}') != 'unavailable' and states['{entity}'] is not none"
        lines.insert(0, f'- wait_template: "{{{{ {is_available} }}}}"')
        lines.append(f"  target: {{entity_id: {entity}}}")
    if action.data:
        lines.append(f"  data: {json.dumps(action.data)}")
    return "\n".join(lines)
