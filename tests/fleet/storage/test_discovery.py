import polars as pl
import pytest

from loadveil import InputError, write
from loadveil.fleet.hiding import hide_fleet
from loadveil.fleet.storage import partitioning
from loadveil.fleet.storage.discovery import open_fleet
from loadveil.fleet.storage.locations import Location
from loadveil.formats.options import ReadOptions


def read_traces(source, column=None):
    with open_fleet(Location.parse(source), column, []) as fleet:
        order = fleet.names[::-1]
        inputs = zip(order, fleet.iterate_loaders(order), strict=True)
        return {name: fetch().read_trace(ReadOptions(), None) for name, fetch in inputs}


@pytest.fixture
def long_table(made_home):
    """The homes' rows interleaved, as a utility's database gives them."""

    def make(names, column="home"):
        frames = [
            made_home(number).to_frame().with_columns(pl.lit(name).alias(column))
            for number, name in enumerate(names)
        ]
        return pl.concat(frames, how="vertical_relaxed").sort("time", maintain_order=True)

    return make


@pytest.mark.parametrize("layout", ["one file", "parts", "by day", "by home"])
def test_every_layout_of_table_gives_homes(long_table, made_home, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(partitioning, "BATCH_VALUES", 1500)
    rows, source = long_table("abcde"), tmp_path / "fleet"
    if layout == "one file":
        rows.write_parquet(source)
    elif layout == "parts":
        for number, part in enumerate(rows.iter_slices(700)):
            part.write_parquet(source / f"{number}.parquet", mkdir=True)
    elif layout == "by day":
        by_day = pl.PartitionBy(source, key={"day": pl.col("time").dt.day()}, include_key=False)
        rows.lazy().sink_parquet(by_day)
    else:
        rows.write_parquet(source, partition_by="home")
    found = read_traces(source)
    assert sorted(found) == list("abcde")
    for number, name in enumerate("abcde"):
        assert found[name].to_frame().equals(made_home(number).to_frame())


def test_home_column_is_found_or_requested(long_table, tmp_path):
    rows, source = long_table([7, 12], "customer_id"), tmp_path / "fleet.parquet"
    rows.write_parquet(source)
    assert read_traces(source).keys() == {"7", "12"}
    rows.rename({"customer_id": "dwelling"}).write_parquet(source)
    with pytest.raises(InputError, match="`home_column`, out of time, mains, dwelling"):
        read_traces(source)
    assert read_traces(source, "dwelling").keys() == {"7", "12"}
    source.write_text("time,mains")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_traces(source)


def test_directory_names_its_homes_by_file_or_directory(made_home, tmp_path):
    for name in ("a.csv", "a.parquet", "b.1.csv"):
        write(made_home(0), tmp_path / name)
    write(made_home(1)[:96], tmp_path / "c" / "first.csv")
    write(made_home(1)[96:], tmp_path / "c" / "second.csv")
    found = read_traces(tmp_path)
    assert sorted(found) == ["a.csv", "a.parquet", "b.1", "c"]
    assert found["c"].mains.tolist() == made_home(1).mains.tolist()


def test_names_in_table_stay_text(long_table, scheduler, tmp_path):
    names = ["../up", "/root", "a", "A", ".progress", "x" * 300, "Müller 3", None]
    long_table(names).write_parquet(tmp_path / "fleet.parquet")
    out = tmp_path / "deep" / "out"
    for resumed in (0, 7):
        result = hide_fleet(
            tmp_path / "fleet.parquet", out, method="best-effort", scheduler=scheduler
        )
        assert (result.rows.keys(), result.resumed) == (set(names[:-1]), resumed)
    assert "336 rows name no home" in result.failures[partitioning.UNNAMED]
    assert list(out.parent.iterdir()) == [out]
    assert len(list(out.glob("*.parquet"))) == 7
    assert (out / "Müller 3.parquet").exists()


def test_password_in_url_is_never_shown():
    assert (
        str(Location.parse("memory://user:hunter2@host/homes?token=abc")) == "memory://host/homes"
    )
