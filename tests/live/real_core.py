"""Runs a real Home Assistant core on loopback, with the watchdog package that Loadveil ships.

Usage, with Home Assistant's Python: real_core.py FOLDER HTTP_PORT MQTT_PORT

The stock launcher loads integrations that contact the internet, so this one sets up only what the
tests use. It appends each client's actions to FOLDER/calls, and keeps a token in FOLDER/token.
FOLDER/overrides.yaml replaces parts of the configuration.
It stops when its standard input closes, and so cannot outlive the tests.
"""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path

import yaml
from homeassistant import bootstrap, config_entries, core, core_config, loader, setup
from homeassistant.auth.models import TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN
from homeassistant.helpers import recorder

LOOPBACK = "127.0.0.1"
PACKAGE = Path(__file__).parents[2] / "contrib" / "home-assistant" / "loadveil.yaml"


def reject_external_connections(event, arguments):
    if event == "socket.getaddrinfo":
        address = arguments
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        address = arguments[1]
    else:
        return
    if address[0] != LOOPBACK:
        raise PermissionError(f"the test core may not reach {address[0]}")


def make_configuration(directory, http_port):
    # Helpers stand in for the inverter's own entities.
    package = yaml.safe_load(PACKAGE.read_text().replace("select.", "input_select."))
    configuration = package | {
        "http": {"server_host": LOOPBACK, "server_port": http_port},
        "api": {},
        "websocket_api": {},
        "input_select": {"battery_mode": {"options": ["auto", "manual"]}},
        "input_number": {
            "grid_setpoint": {"min": -6000, "max": 6000, "step": 1, "unit_of_measurement": "W"},
            "charge_power": {"min": -3, "max": 3, "step": 0.01, "unit_of_measurement": "kW"},
        },
    }
    if (overrides := directory / "overrides.yaml").exists():
        configuration |= yaml.safe_load(overrides.read_text())
    return configuration


async def set_up(hass, config):
    loader.async_setup(hass)
    if "recorder" in config:
        recorder.async_initialize_recorder(hass)
    hass.config.skip_pip = True
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await loader.async_get_custom_components(hass)
    await bootstrap.async_load_base_functionality(hass)
    from homeassistant.components import http

    # It would learn its own address by opening a socket towards the network.
    http.async_get_source_ip = lambda *_: asyncio.sleep(0, LOOPBACK)
    await core_config.async_process_ha_core_config(hass, {"time_zone": "Europe/Amsterdam"})
    # The recorder must start before anything that has entities.
    for domain in ("homeassistant", *config.keys() & {"recorder"}, "http", "auth", *config):
        if not await setup.async_setup_component(hass, domain, config):
            raise RuntimeError(f"{domain} could not be set up")
    # Until they are confirmed, HTTP settings lapse to listening on every interface.
    store = await http.async_get_and_load_store(hass)
    if store.pending:
        await store.async_promote_pending()


async def join_broker(hass, port):
    if hass.config_entries.async_entries("mqtt"):
        await setup.async_setup_component(hass, "mqtt", {})
        return
    flows = hass.config_entries.flow
    form = await flows.async_init("mqtt", context={"source": config_entries.SOURCE_USER})
    form = await flows.async_configure(form["flow_id"], {"next_step_id": "broker"})
    plain = {"transport": "tcp", "set_ca_cert": "off", "set_client_cert": False}
    answers = {"broker": LOOPBACK, "port": port, "other_settings": plain}
    if (outcome := await flows.async_configure(form["flow_id"], answers))["type"] != "create_entry":
        raise RuntimeError(f"MQTT could not be set up: {outcome}")


async def make_token(hass):
    owner = await hass.auth.async_create_user("tests", group_ids=["system-admin"])
    grant = await hass.auth.async_create_refresh_token(
        owner,
        client_name="loadveil",
        token_type=TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN,
        access_token_expiration=timedelta(days=1),
    )
    return hass.auth.async_create_access_token(grant)


async def serve(directory, http_port, mqtt_port):
    (directory / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(directory))
    await set_up(hass, make_configuration(directory, http_port))
    with (directory / "calls").open("a", buffering=1) as calls:

        @core.callback
        def record(event):
            if event.context.user_id:
                calls.write(json.dumps(event.data, default=str) + "\n")

        hass.bus.async_listen("call_service", record)
        await hass.async_start()
        await join_broker(hass, mqtt_port)
        if not (directory / "token").exists():
            (directory / "token").write_text(await make_token(hass))
        await hass.async_block_till_done()
        sys.stdout.write("ready\n")
        sys.stdout.flush()
        await asyncio.to_thread(sys.stdin.read)
        await hass.async_stop()


if __name__ == "__main__":
    sys.addaudithook(reject_external_connections)
    asyncio.run(serve(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
