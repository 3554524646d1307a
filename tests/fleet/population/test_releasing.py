import json
from types import SimpleNamespace

import polars as pl
import pytest

from loadveil import InputError, write
from loadveil.fleet.population import ledger
from loadveil.fleet.population.accounting import PrivacyBudget
from loadveil.fleet.releasing import release_fleet
from loadveil.formats.options import ReadOptions


def read_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def table(period, simulate_homes, tmp_path_factory):
    homes = enumerate(simulate_homes(period, 30, solar_share=1))
    frames = (home[:72].to_frame().with_columns(home=pl.lit(f"alder{n}")) for n, home in homes)
    pl.concat(frames).write_parquet(path := tmp_path_factory.mktemp("fleet") / "homes.parquet")
    return path


@pytest.fixture
def release(table, scheduler, tmp_path):
    public = {"first_day": "2024-03-11", "last_day": "2024-03-13", "epsilon": 50}

    def run(directory="out", **options):
        return release_fleet(table, tmp_path / directory, scheduler=scheduler, **public | options)

    return run


def test_default_publishes_only_synthetic_homes(fleet, period, simulate_homes, tmp_path):
    for number, home in enumerate(simulate_homes(period, 30)):
        write(home, tmp_path / "homes" / f"alder{number}.parquet")
    write(home[:5], tmp_path / "homes" / "birch.parquet")
    (tmp_path / "homes" / "cedar.csv").write_text("unreadable")
    out = tmp_path / "out"
    status, printed, errors = fleet("release", tmp_path / "homes", "-o", out, "--epsilon", 50)
    assert (status, errors.count("failed")) == (1, 2)
    assert "from 30 real ones" in printed
    assert "budgets add up" in printed
    assert "no privacy guarantee: --first-day, --last-day, --step, --tz." in " ".join(
        printed.split()
    )
    contents = read_contents(out)
    assert sorted(contents) == ["manifest.json", "part-00000001.synthetic.parquet"]
    assert not any(name in b"".join(contents.values()) for name in (b"alder", b"birch", b"cedar"))
    manifest, rows = json.loads(contents["manifest.json"]), pl.read_parquet(out / "*.parquet")
    assert (manifest["synthetic"], manifest["epsilon"], manifest["delta"]) == (True, 50, 1e-8)
    assert period.summary().items() < manifest["public"].items()
    assert rows.columns == ["home", "time", "mains"]
    assert rows["time"].unique().sort().equals(home.to_frame()["time"])
    assert len(rows) == manifest["noisy_home_count"] * len(period.grid)
    assert pl.read_csv(tmp_path / "out-private" / "summary.csv")["home"].to_list() == [
        "birch",
        "cedar",
    ]
    assert "Mean day" in (tmp_path / "out-private" / "report.html").read_text("utf-8")
    assert "holds a release" in fleet("audit", tmp_path / "homes", "-o", out / "audit").err
    assert fleet("hide", out, "-o", tmp_path / "hidden", "--method", "best-effort").status == 0


def test_resuming_reuses_noise_and_new_budget_adds_up(release, tmp_path):
    assert not release().is_reused
    first = read_contents(tmp_path / "out")
    (tmp_path / "out" / "part-00000001.synthetic.parquet").unlink()
    assert release().is_reused
    assert read_contents(tmp_path / "out") == first
    assert release(homes=7, seed=1).is_reused
    rows = pl.read_parquet(tmp_path / "out" / "*.parquet")
    assert (rows["home"].n_unique(), rows["export"].max() > 0) == (7, True)
    assert "2 measurements: in total, epsilon 110 " in release(epsilon=60).notes[1]


def test_changed_fleet_needs_remeasure(fleet, table, tmp_path):
    pl.read_parquet(table).filter(pl.col("home") != "alder0").write_parquet(
        smaller := tmp_path / "smaller.parquet"
    )
    options = ["-o", out := tmp_path / "out", "--epsilon", 50, "--step", 3600, "--tz", "UTC"]
    options += ["--first-day", "2024-03-11", "--last-day", "2024-03-13"]
    assert fleet("release", table, *options).status == 0
    first = read_contents(out)
    status, _, error = fleet("release", smaller, *options)
    assert (status, read_contents(out)) == (2, first)
    assert "give --remeasure" in error
    status, printed, _ = fleet("release", smaller, *options, "--remeasure")
    assert (status, "inferred" in printed) == (0, False)
    assert "in total, epsilon 100 " in " ".join(printed.split())


def test_output_depends_on_homes_only_through_noise(table, scheduler, tmp_path, monkeypatch):
    """With the same noisy values, two unrelated fleets must give byte-identical directories."""
    add_noise, noisy_values = PrivacyBudget.add_noise, {}
    monkeypatch.setattr(
        PrivacyBudget,
        "add_noise",
        lambda budget, name, total: noisy_values.setdefault(name, add_noise(budget, name, total)),
    )
    constants = SimpleNamespace(randbits=lambda _: 1, token_hex=lambda _: "identifier")
    monkeypatch.setattr(ledger, "secrets", constants)
    rows = pl.read_parquet(table).filter(home="alder0").select("time", pl.col("mains") * 9)
    (other := tmp_path / "homes").mkdir()
    rows[:30].write_parquet(other / "birch.parquet")
    rows[:1].write_parquet(other / "cedar.parquet")
    (other / "elm.csv").write_text("unreadable")
    options = {"first_day": "2024-03-11", "last_day": "2024-03-13", "epsilon": 50}
    reading = ReadOptions(step=3600, tz="Europe/London")
    results = [
        release_fleet(source, tmp_path / name, scheduler=scheduler, reading=reading, **options)
        for source, name in [(table, "first"), (other, "second")]
    ]
    assert [(len(item.real.levels_w), len(item.failures)) for item in results] == [(30, 0), (1, 2)]
    assert read_contents(tmp_path / "first") == read_contents(tmp_path / "second")


def test_seed_does_not_fix_noise(release):
    first, second = (release(directory, seed=1, homes=5).synthetic for directory in "ab")
    assert first.levels_w != second.levels_w


def test_refusal_gives_size_and_is_recorded(release, tmp_path):
    messages = set()
    for _ in range(2):
        with pytest.raises(InputError, match=r"noisy count is .* needs at least 1\d\d:") as raised:
            release(epsilon=1)
        messages.add(str(raised.value))
    assert "1 measurement: in total, epsilon 0.1" in str(raised.value)
    assert len(messages) == len(list((tmp_path / "out-private" / "ledger").iterdir())) == 1
    assert not (tmp_path / "out").exists()


def test_other_files_are_neither_replaced_nor_shared(release, tmp_path):
    release()
    with pytest.raises(InputError, match="ledger"):
        release(private=tmp_path / "other")
    (tmp_path / "out" / "manifest.json").write_text("[]")
    with pytest.raises(InputError, match=r"manifest\.json is not from a population"):
        release()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--keep daily", "--method decoy"),
        ("--key secret", "--method decoy"),
        ("--method noise --epsilon 1", "--method population"),
        ("--epsilon 0", "epsilon"),
        ("--delta 0.1", "delta"),
        ("--first-day 2031-01-01", "is after"),
    ],
)
def test_invalid_settings_get_one_line(arguments, message, fleet, homes, tmp_path):
    status, _, error = fleet("release", homes, "-o", tmp_path / "out", *arguments.split())
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
