"""The service's memory and processor use.

Usage: live_footprint.py [service | year]. ``service`` runs `loadveil run` in real time for 20 s on
each device, against a simulated GX behind Mosquitto and a stand-in for Home Assistant. ``year``
runs it for 365 simulated days, which takes some minutes.
"""

import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from harness import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from live.rig import (
    LOOPBACK,
    Gx,
    Home,
    Mosquitto,
    run_in_real_time,
    start_service,
    wait_until,
    write_config,
)
from live.servers import FakeServer, Integration, make_device_table

WATCH_S = 20


def get_resident_mb(process):
    return process.memory_info().rss / 1e6


def get_thread_seconds(process):
    """Processor time, to the nanosecond where Linux gives it."""
    files = list(Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
    if not files:
        return sum(process.cpu_times()[:2])
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def measure_service(name, directory, home, step):
    began_s = time.perf_counter()
    with run_in_real_time(step), start_service(directory) as service:
        process, child_mb = psutil.Process(service.pid), [0.0]

        def is_in_control():
            time.sleep(0.1)
            with suppress(psutil.Error):
                child_mb.extend(map(get_resident_mb, process.children()))
            return home.inverter.setpoint_w is not None

        wait_until(is_in_control, 300)
        start_s = time.perf_counter() - began_s
        time.sleep(1)
        used_s = get_thread_seconds(process)
        time.sleep(WATCH_S)
        share = (get_thread_seconds(process) - used_s) / WATCH_S
        memory = (f"{value:.0f} MB" for value in (get_resident_mb(process), max(child_mb)))
        return name, f"{start_s:.1f} s", *memory, f"{share:.2%}"


def measure_services(directory):
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(directory)).kill)
        stack.callback((gx := Gx(broker.port)).close)
        stack.callback((server := FakeServer()).stop)
        address = f'host = "{LOOPBACK}"\nport = {broker.port}\n'
        status = f"[status]\n{address}"
        write_config(directory, f'kind = "victron"\nportal = "gx1"\n{address}{status}')
        yield measure_service("Victron", directory, gx.home, gx.step)
        (directory / "token").write_text(server.token)
        write_config(directory, make_device_table(server, extra=status))
        yield measure_service(
            "Home Assistant", directory, home := Home(), Integration(server, home).step
        )


def measure_year(directory):
    history = (
        write_config(directory, 'kind = "simulated"\ndays = 365').history
        / "simulated"
        / "meter.csv"
    )
    with start_service(directory) as service:
        process = psutil.Process(service.pid)
        for day in (7, 60, 120, 240, 364):
            while not history.exists() or history.read_bytes().count(b"\n") < 96 * day:
                assert service.poll() is None, (directory / "log").read_text()
                time.sleep(0.1)
            yield day, f"{get_resident_mb(process):.1f} MB", f"{sum(process.cpu_times()[:2]):.0f} s"


if __name__ == "__main__":
    parts = sys.argv[1:] or ["service", "year"]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        if "service" in parts:
            print_table(
                ["Device", "In control after", "Memory", "Preparing process", "Of one core"],
                measure_services(Path(first)),
            )
        if "year" in parts:
            print_table(
                ["Simulated day", "Memory", "Processor time so far"], measure_year(Path(second))
            )
