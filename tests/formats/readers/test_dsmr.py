import re

import pytest
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import inspect, read


def compute_crc16(text):
    crc = 0
    for byte in text.encode():
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


def make_telegram(timestamp, kwh, kw):
    body = (
        f"/XMX5METER\r\n\r\n0-0:1.0.0({timestamp})\r\n1-0:1.8.1({kwh:010.3f}*kWh)\r\n"
        f"1-0:1.8.2(000050.000*kWh)\r\n1-0:2.8.1(000000.000*kWh)\r\n1-0:1.7.0({kw:06.3f}*kW)\r\n"
        "1-0:2.7.0(00.000*kW)\r\n!"
    )
    return f"{body}{compute_crc16(body):04X}\r\n"


def test_summer_and_winter_letters_give_offset(save_file):
    timestamps = ["231029025940S", "231029025950S", "231029020000W", "231029020010W"]
    trace = read(
        save_file(
            "".join(
                make_telegram(position, 9 + n / 100, 3.6) for n, position in enumerate(timestamps)
            )
        )
    )
    assert trace.start.isoformat() == "2023-10-29T02:59:40+02:00"
    assert_allclose(trace.mains, [3600] * 3)


@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_power_gives_shape_and_bad_checksum_is_dropped(save_file, line_end):
    kw = [0.9, 0.9, 0.45, 1.35, 0.5]
    log = [make_telegram(f"24010112000{n}W", 9 + n // 4 / 1000, kw[n]) for n in range(5)]
    log[1] = log[1].replace("00.900", "90.900")
    found = inspect(save_file((log[0][40:] + "".join(log)).replace("\r\n", line_end), "p1.log"))
    assert_allclose(found.trace.mains, [900, 900, 450, 1350], rtol=1e-6)
    assert found.repairs["telegrams with a wrong checksum were dropped"] == 1


def test_energy_in_gap_is_kept(save_file):
    readings = {"120000": 9, "120010": 9.001, "120020": 9.002, "130020": 11.002, "130030": 11.003}
    found = inspect(
        save_file(
            "".join(
                make_telegram(f"240101{position}W", kwh, 0.36) for position, kwh in readings.items()
            )
        )
    )
    assert_allclose(found.trace.mains, [360, 360, *[2000] * 360, 360], rtol=1e-6)


def test_energy_in_gap_of_days_is_unresolved(save_file):
    readings = {
        "01120000": 9,
        "01120010": 9.001,
        "01120020": 9.002,
        "03120020": 30,
        "03120030": 30.001,
    }
    trace = read(
        save_file(
            "".join(
                make_telegram(f"2401{position}W", kwh, 0.36) for position, kwh in readings.items()
            )
        )
    )
    assert (trace.import_kwh, trace.unresolved_kwh) == pytest.approx((21.001, 20.998))


def test_stuck_or_missing_clock_is_rejected(save_file):
    log = "".join(make_telegram("240101120000W", 9 + n / 1000, 1) for n in range(5))
    with pytest.raises(InputError, match="clock is stuck"):
        read(save_file(log))
    with pytest.raises(InputError, match="no clock"):
        read(save_file(log.replace("0-0:1.0.0(240101120000W)\r\n", "")))


def make_log(timestamps, *fields):
    """Telegrams whose ``fields`` are functions of their index, with unpadded checksums."""
    bodies = (
        "\r\n".join(
            ["/ABC5METER\r\n", f"0-0:1.0.0({timestamp})", *(field(index) for field in fields), "!"]
        )
        for index, timestamp in enumerate(timestamps)
    )
    return "".join(f"{body}{compute_crc16(body):X}\r\n" for body in bodies)


MINUTES = [f"24011512{minute:02}00W" for minute in range(60)]
REGISTERS = {
    "watt-hours": [lambda n: f"1-0:1.8.1({5000 + 10 * n}*Wh)", lambda n: "1-0:1.7.0(600*W)"],
    "power only": [lambda n: "1-0:1.7.0*255(000600.00*W)"],
    "tariffs 3 and 4": [
        lambda n: "1-0:1.8.1(7.000*kWh)",
        lambda n: f"1-0:1.8.3({5 + 0.004 * n:.3f}*kWh)",
        lambda n: f"1-0:1.8.4({5 + 0.006 * n:.3f}*kWh)",
    ],
    "total beside one tariff": [
        lambda n: f"1-0:1.8.0({9 + 0.01 * n:.3f}*kWh)",
        lambda n: f"1-0:1.8.1({5 + 0.004 * n:.3f}*kWh)",
    ],
    "idle total": [lambda n: "1-0:1.8.0(0*Wh)", lambda n: f"1-0:1.8.2({5000 + 10 * n}*Wh)"],
}


@pytest.mark.parametrize("name", REGISTERS)
def test_units_and_registers_give_same_power(save_file, name):
    inspection = inspect(save_file(make_log(MINUTES, *REGISTERS[name])))
    assert_allclose(inspection.trace.mains, 600)
    assert not inspection.repairs


def test_checksum_without_leading_zeros_is_valid(save_file):
    log = make_log(MINUTES, *REGISTERS["watt-hours"])
    assert re.search(r"![0-9A-F]{3}\r", log)
    assert not inspect(save_file(log)).repairs


@pytest.mark.parametrize(
    ("timestamp", "options", "expected"),
    [
        ("240715120000S", {"tz": "Europe/Dublin"}, "2024-07-15T12:00:00+01:00"),
        ("240115120000W", {"tz": "Europe/Dublin"}, "2024-01-15T12:00:00+00:00"),
        ("240715120000W", {"tz": "Europe/Vilnius"}, "2024-07-15T13:00:00+03:00"),
        ("240715120000", {"tz": "Europe/Vilnius"}, "2024-07-15T12:00:00+03:00"),
        ("240715120000", {"clock": "UTC"}, "2024-07-15T14:00:00+02:00"),
        ("240715120000S", {"tz": "UTC"}, "2024-07-15T10:00:00+00:00"),
    ],
)
def test_clock_follows_zone_with_or_without_season_letter(save_file, timestamp, options, expected):
    timestamps = [timestamp.replace("120000", f"120{minute}00") for minute in range(3)]
    trace = read(save_file(make_log(timestamps, *REGISTERS["watt-hours"])), **options)
    assert trace.start.isoformat() == expected
