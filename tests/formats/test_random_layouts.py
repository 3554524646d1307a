"""A known trace, written in a random layout, is read back exactly or raises a question."""

import csv
import io
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from loadveil import AmbiguousInputError, read

FIRST_DAYS = {  # each zone's last two include a clock change
    "Europe/Vienna": [(2024, 5, 14), (2024, 3, 30), (2024, 10, 26)],
    "America/Chicago": [(2024, 1, 9), (2024, 3, 9), (2024, 11, 2)],
    "Australia/Sydney": [(2024, 7, 30), (2024, 10, 5), (2024, 4, 6)],
}
DIRECTION_LABELS = [
    ("Import", "Export"),
    ("Delivered", "Received"),
    ("Verbrauch", "Einspeisung"),
    ("Afname", "Injectie"),
    ("1.8.0", "2.8.0"),
    ("Kulutus", "Myynti"),
]
TIME_FORMATS = ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "offset", "UTC"]


@dataclass
class KnownHome:
    zone: str
    step_s: int
    edges: list[datetime]
    import_wh: np.ndarray
    export_wh: np.ndarray | None


def make_home(rng):
    zone, step_s = rng.choice(list(FIRST_DAYS)), rng.choice([900, 1800, 3600])
    start = datetime(*rng.choice(FIRST_DAYS[zone]), tzinfo=ZoneInfo(zone))
    end = start + timedelta(days=3)
    times_s = range(int(start.timestamp()), int(end.timestamp()) + 1, step_s)
    edges = [datetime.fromtimestamp(time_s, ZoneInfo(zone)) for time_s in times_s]
    # Multiples of 4 Wh are exact in every unit at three decimals.
    load_wh = np.array([4 * rng.randint(20, 150) for _ in edges[1:]])
    if rng.random() < 0.4:
        return KnownHome(zone, step_s, edges, load_wh, None)
    net_wh = load_wh - [4 * rng.randint(100, 400) * (9 <= time.hour < 16) for time in edges[:-1]]
    return KnownHome(zone, step_s, edges, np.maximum(net_wh, 0), np.maximum(-net_wh, 0))


def sum_groups(values, size):
    """Return each group's sum at its first index, and NaN at the others."""
    sums = np.full(len(values), np.nan)
    sums[::size] = np.add.reduceat(values, np.arange(0, len(values), size))
    return sums


def make_series(home, unit, rng):
    """Return (label, values) for the flows, and for random series that repeat their energy."""
    scale = {"Wh": 1, "kWh": 1e-3, "W": 3600 / home.step_s, "kW": 3.6 / home.step_s}[unit]
    imported, (import_label, export_label) = home.import_wh * scale, rng.choice(DIRECTION_LABELS)
    series = [(import_label, imported)]
    is_peak = np.array([7 <= time.hour < 22 for time in home.edges[:-1]])
    parts = rng.choice(
        [
            [("Import T1", imported * is_peak), ("Import T2", imported * ~is_peak)],
            [("Peak usage", imported * is_peak), ("Off-peak usage", imported * ~is_peak)],
            [("Import L1", imported * 0.25), ("Import L2", imported * 0.75)],
        ]
    )
    extra = rng.choice(["none", "parts only", "parts", "billed", "coarse", "net", "copy"])
    if extra == "parts only":
        series = parts
    elif extra == "parts":
        series = [(rng.choice(["Total import", "Total usage", import_label]), imported), *parts]
    elif extra == "billed":
        series.append((rng.choice(["Billed import", "Restnetzbezug"]), imported * 0.75))
    elif extra == "coarse" and unit.endswith("h"):
        series.append((rng.choice(["Total usage", "Hourly import"]), sum_groups(imported, 4)))
    elif extra == "net" and home.export_wh is not None:
        series.append(("Net", imported - home.export_wh * scale))
    elif extra == "copy":
        series.append((f"{import_label} validated", imported))
    if home.export_wh is not None:
        series.append((export_label, home.export_wh * scale))
    rng.shuffle(series)
    return series


def make_time_columns(home, rng):
    """Return the columns of times, and whether the first holds the ends of intervals."""
    time_format = rng.choice(TIME_FORMATS)
    special = {"offset": datetime.isoformat, "UTC": lambda time: f"{time.astimezone(UTC):%FT%TZ}"}
    format_time = special.get(time_format, lambda time: time.strftime(time_format))
    texts = list(map(format_time, home.edges))
    starts, ends = texts[:-1], texts[1:]
    options = [
        ([("Time", starts)], False),
        ([("Start", starts), ("End", ends)], False),
        ([("End time", ends)], True),
    ]
    # Hourly ends in UTC look the same as starts in the next zone.
    if time_format != "UTC" or home.step_s < 3600:
        options.append(([("Time", ends)], True))
    return rng.choice(options)


def write_table(home, rng):
    """Return the bytes of a random layout, and its unit."""
    unit = rng.choice(["kWh", "Wh", "kW", "W"])
    series, (time_columns, at_end) = make_series(home, unit, rng), make_time_columns(home, rng)
    separator, decimal_mark = rng.choice([",.", ";,", "\t.", ";."])
    unit_position = rng.choice(["heading", "title", "column", "none"])
    suffix, row_count = f" ({unit})" if unit_position == "heading" else "", len(home.import_wh)

    def format_values(values):
        texts = ("" if np.isnan(value) else f"{value:.3f}" for value in values)
        return [text.replace(".", decimal_mark) for text in texts]

    constants = [("Postcode", "2000"), ("Meter ID", "41000077"), ("Status", "OK")]
    constants = rng.sample(constants, rng.randint(0, 3)) + [("Unit", unit)] * (
        unit_position == "column"
    )
    columns = time_columns + [(name, [value] * row_count) for name, value in constants]
    shape = rng.choice(["columns", "columns", "interleaved rows", "stacked rows"])
    if shape == "columns":
        columns += [(label + suffix, format_values(values)) for label, values in series]
        if rng.random() < 0.3:
            counter_kwh = 5000 + (np.cumsum(home.import_wh) - home.import_wh) / 1000
            counter_kwh += at_end * home.import_wh / 1000
            columns.append(("Meter reading (kWh)", format_values(counter_kwh)))
        header = [name for name, _ in columns]
        rows = list(zip(*(cells for _, cells in columns), strict=True))
    else:
        header = [name for name, _ in columns] + [
            rng.choice(["Type", "Register"]),
            "Value" + suffix,
        ]
        blocks = [
            list(
                zip(
                    *(cells for _, cells in columns),
                    [label] * row_count,
                    format_values(values),
                    strict=True,
                )
            )
            for label, values in series
        ]
        groups = blocks if shape == "stacked rows" else zip(*blocks, strict=True)
        rows = [row for group in groups for row in group]
    if rng.random() < 0.3:
        rows.reverse()
    title = [["Customer", "Example"], [f"Unit: {unit}"], []] if unit_position == "title" else []
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([*title, header, *rows])
    return text.getvalue().encode(rng.choice(["utf-8-sig", "cp1252", "utf-16-le"])), unit


def is_equal(trace, home):
    to_watts = 3600 / home.step_s
    flows = [(trace.mains, home.import_wh), (trace.export, home.export_wh)]
    return (trace.start, trace.step_s, len(trace)) == (
        home.edges[0],
        home.step_s,
        len(home.import_wh),
    ) and all(
        actual is None if expected is None else np.allclose(actual, expected * to_watts)
        for actual, expected in flows
    )


def can_read_back(path, home, options, known_answers):
    """Whether the trace is read at once, or after one of the choices to each question."""
    try:
        return is_equal(read(path, **options), home)
    except AmbiguousInputError as question:
        assert question.setting not in options, question
        assert f"`{question.setting}" in str(question)
        setting = question.setting
        choices = [known_answers[setting]] if setting in known_answers else question.choices
        assert set(choices) <= set(question.choices)
    return any(
        can_read_back(path, home, options | {setting: choice}, known_answers) for choice in choices
    )


@pytest.mark.parametrize("seed", [*range(150), 1574, 3349])
def test_random_layout_is_read_back_or_raises_question(save_file, seed):
    rng = random.Random(seed)
    home = make_home(rng)
    content, unit = write_table(home, rng)
    assert can_read_back(save_file(content), home, {"tz": home.zone}, {"unit": unit})
