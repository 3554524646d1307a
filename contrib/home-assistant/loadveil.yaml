# A Home Assistant package that releases the battery when Loadveil falls silent.
#
# While it is in control, Loadveil restarts the timer every 15 seconds, and it cancels the timer
# once it has released the battery itself. Edit the script, so that it does what your battery needs.

script:
  loadveil_release:
    alias: Return the battery to normal operation
    mode: restart
    sequence:
      # An action on an unavailable entity reports success, so wait for the entity first.
      - wait_template: "{{ has_value('select.battery_mode') }}"
      - action: select.select_option
        target:
          entity_id: select.battery_mode
        data:
          option: auto

timer:
  loadveil_watchdog:
    name: Loadveil watchdog
    duration: 60
    restore: true

automation:
  - id: loadveil_watchdog
    alias: Release the battery when Loadveil falls silent
    triggers:
      - trigger: event
        event_type: timer.finished
        event_data:
          entity_id: timer.loadveil_watchdog
      # A timer that ran out while Home Assistant was down may finish before automations listen.
      - trigger: homeassistant
        event: start
    conditions:
      - condition: state
        entity_id: timer.loadveil_watchdog
        state: idle
    actions:
      - action: script.turn_on
        target:
          entity_id: script.loadveil_release
