import json

import polars as pl
import pytest
from made_homes import make_daily_load, make_fridge, make_home

from loadveil import Trace, write


@pytest.fixture
def files(tmp_path):
    home = make_home({"fridge": make_fridge(), "[red]oven": make_daily_load(2000, 18)}, other_w=150)
    write(home, tmp_path / "labelled.parquet")
    write(Trace(home.grid, home.mains), tmp_path / "meter.parquet")
    return tmp_path / "meter.parquet", tmp_path / "labelled.parquet", tmp_path / "out.parquet"


def test_each_appliance_gets_column(cli, files):
    meter, labelled, out = files
    done = cli("disaggregate", meter, "--train", labelled, "-o", out, "--json")
    summary = json.loads(done.out)
    assert summary["method"] == "boosted"
    assert summary["appliances"]["[red]oven"] == {"kwh": pytest.approx(6, rel=0.05), "scores": None}
    assert pl.read_parquet(out).columns == ["time", "fridge", "[red]oven"]


def test_known_truth_is_scored_beside_always_off(cli, files):
    _, labelled, out = files
    done = cli("disaggregate", labelled, "--train", labelled, "--method", "co", "-o", out)
    assert "[red]oven" in done.out
    assert "1.00 (0.00)" in done.out
    assert "100% of these readings were trained on" in done.out


def test_appliance_without_labels_is_listed_beside_scored_ones(cli, files):
    meter, labelled, out = files
    pl.read_parquet(labelled).drop("fridge").write_parquet(meter)
    done = cli("disaggregate", meter, "--train", labelled, "--method", "co", "-o", out)
    (row,) = (line for line in done.out.splitlines() if "fridge" in line)
    assert (row.split()[2:], "1.00 (0.00)" in done.out) == (["no", "labels"], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magic"], "choose from"),
        (["--states", 1], "states"),
        (["--published"], "sparse"),
    ],
)
def test_bad_options_get_one_line(cli, files, options, message):
    meter, labelled, out = files
    done = cli("disaggregate", meter, "--train", labelled, "-o", out, *options)
    assert (done.status, done.err.count("\n"), out.exists()) == (2, 1, False)
    assert message in done.err


def test_training_file_is_checked_and_never_replaced(cli, files):
    meter, labelled, out = files
    assert "meter.parquet has no" in cli("disaggregate", meter, "--train", meter, "-o", out).err
    assert "is an input" in cli("disaggregate", meter, "--train", labelled, "-o", labelled).err


def test_saved_model_gives_same_output_without_training_file(cli, files, tmp_path):
    meter, labelled, out = files
    model, again = tmp_path / "model.safetensors", tmp_path / "again.parquet"
    options = "--method", "fhmm", "--states", 2, "--save-model", model
    assert (
        f"Wrote {model}" in cli("disaggregate", meter, "--train", labelled, "-o", out, *options).out
    )
    summary = json.loads(cli("disaggregate", meter, "--model", model, "-o", again, "--json").out)
    assert (summary["method"], summary["seen_share"]) == ("fhmm", None)
    assert pl.read_parquet(again).equals(pl.read_parquet(out))


def test_model_options_are_checked(cli, files):
    meter, labelled, out = files
    cases = {
        (): "give either --train",
        ("--train", labelled, "--model", labelled): "give either --train",
        ("--model", labelled): "is not a saved Loadveil disaggregator",
        ("--model", out.with_name("absent")): "absent",
        ("--model", labelled, "--states", 3): "already trained",
        ("--train", labelled, "--save-model", labelled): "is an input",
        ("--train", labelled, "--save-model", out): "named for both",
    }
    for options, message in cases.items():
        done = cli("disaggregate", meter, "-o", out, *options)
        assert (done.status, done.err.count("\n"), out.exists()) == (2, 1, False)
        assert message in done.err
