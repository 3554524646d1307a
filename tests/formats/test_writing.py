import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from loadveil.errors import InputError
from loadveil.formats.reading import read
from loadveil.formats.writing import write, write_columns
from loadveil.grid import Grid
from loadveil.trace import Trace

AUTUMN_S, WINTER_S = 1_698_530_400, 1_704_067_200
NAMES = [
    "=SUM(A1)",
    "solar_pump",
    "gas boiler",
    'TV, "big"',
    "Day room",
    "start",
    "fridge_w",
    "冷蔵庫",
]


def make_home(grid):
    values = np.random.default_rng(0).uniform(0, 3000, (3 + len(NAMES), grid.count))
    values[:, :150] = values[:, 200:203] = values[:, -2:] = values[-1] = np.nan
    return Trace(grid, *values[:3], values[0] / 3000, dict(zip(NAMES, values[3:], strict=True)))


@pytest.mark.parametrize("suffix", [".csv", ".PARQUET"])
@pytest.mark.parametrize(
    "grid",
    [
        Grid(AUTUMN_S, 300, 400, "Europe/London"),
        Grid(WINTER_S, 3600, 400, "Europe/London"),
        Grid(AUTUMN_S + 48, 7, 400, "America/St_Johns"),
        Grid(WINTER_S + 900, 900, 288, None),
    ],
)
def test_what_is_written_reads_back_exactly(tmp_path, grid, suffix):
    trace, path = make_home(grid), tmp_path / "new" / f"out{suffix}"
    write(trace, path, extra={"battery": trace.mains, "stored_kwh": trace.mains})
    again = read(path)
    assert again.grid == grid or (suffix == ".csv" and again.zone == "America/St_Johns")
    assert_array_equal(again.grid.local_s, grid.local_s)
    assert list(again.columns) == list(trace.columns)
    assert_array_equal(list(again.columns.values()), list(trace.columns.values()))


def test_csv_has_zoned_times_empty_gaps_and_no_formula(tmp_path):
    columns = {"mains": np.array([0.125, np.nan]), "\t@cmd": np.ones(2)}
    write_columns(Grid(AUTUMN_S + 7200, 3600, 2, "Europe/London"), columns, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "time,mains,'@cmd",
        "2023-10-29T01:00:00+01:00,0.125,1.0",
        "2023-10-29T01:00:00+00:00,,1.0",
    ]


def test_another_suffix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        write(make_home(Grid(0, 60, 300)), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


AWKWARD_NAMES = [
    *("Mains", "mains_2", "day", "max", "water", "charge", "meter", "id", "current", "duration"),
    *("Export", "pv", "Solar", "voltage", "heater_kwh", "end", "unknown", "channel", "unresolved"),
    *("2024-01-01", "17", "appliance:x", "'=x", "=x", "a,b", "a  b", "Kühlschrank", "*", "W"),
]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@given(names=st.lists(st.sampled_from(AWKWARD_NAMES), min_size=1, unique=True))
@example(names=AWKWARD_NAMES)
def test_appliance_names_survive_round_trip(tmp_path_factory, suffix, names):
    rng, grid = np.random.default_rng(0), Grid(1_700_006_400, 1800, 96, "Europe/London")
    appliances = {name: rng.choice([0.0, 40.0], grid.count) for name in names}
    home = Trace(grid, rng.uniform(100, 900, grid.count), appliances=appliances)
    write(home, path := tmp_path_factory.mktemp("names") / f"home.{suffix}")
    np.testing.assert_equal(read(path).columns, home.columns)
