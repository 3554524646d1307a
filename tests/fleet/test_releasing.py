import json
import shutil

import numpy as np
import polars as pl
import pytest

from loadveil import InputError, Trace, read, write
from loadveil.fleet.execution.tasks import Task
from loadveil.fleet.releasing import release_fleet
from loadveil.fleet.storage.discovery import HomeDirectory
from loadveil.fleet.storage.pseudonyms import RELEASED
from loadveil.progress import listening
from loadveil.releases.noise import Noise


def read_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def released(homes, scheduler, tmp_path):
    def run(directory="out", method="noise", **options):
        return release_fleet(homes, tmp_path / directory, method, scheduler=scheduler, **options)

    return run


def test_nothing_in_directory_names_home(fleet, homes, tmp_path):
    (homes / "damson.csv").write_text("unreadable")
    out, private = tmp_path / "out", tmp_path / "out-private"
    options = "--method", "decoy", "--tariff", "srp-2016", "--json"
    status, message, _ = fleet("release", homes, "-o", out, *options)
    assert (status, json.loads(message)["done"]) == (1, 3)
    key = (private / "key").read_bytes().strip()
    assert key.decode() not in message + (private / "report.html").read_text("utf-8")
    assert (private / "key").stat().st_mode & 0o777 == 0o600
    assert len(read_contents(out)) == 3
    for name, content in read_contents(out).items():
        assert RELEASED.fullmatch(name)
        assert not any(secret in content for secret in (b"alder", b"birch", b"cedar", key))
    assert len({path.stat().st_mtime_ns for path in out.iterdir()}) == 1
    table = pl.read_csv(private / "summary.csv")
    assert table.drop_nulls("error")["home"].to_list() == ["damson"]
    for home, file in table.drop_nulls("file").select("home", "file").iter_rows():
        true, displayed = read(homes / f"{home}.parquet"), read(out / file)
        assert displayed.mains.sum() == pytest.approx(true.mains.sum(), rel=1e-6)
        assert not np.allclose(displayed.mains, true.mains, rtol=0.2)


def test_key_sets_names_and_seed_readings(released, tmp_path):
    released("a", seed=1)
    released("b", seed=1)
    released("c", seed=2, key=tmp_path / "a-private" / "key")
    a, b, c = (read_contents(tmp_path / name) for name in "abc")
    assert not a.keys() & b.keys()
    assert set(a.values()) == set(b.values())
    assert a.keys() == c.keys()
    assert not set(a.values()) & set(c.values())


def test_guessed_seed_and_name_do_not_give_stream(made_home):
    task, home = Task("alder", (), seed=1), made_home(0)
    nearly = Trace(home.grid, home.mains + (np.arange(len(home)) == 7))
    assert task.derive_seed(home) == task.derive_seed(made_home(0)) != task.derive_seed(nearly)


def test_homes_are_taken_in_order_of_their_pseudonyms(released, homes, made_home, monkeypatch):

    for number in range(3, 12):
        write(made_home(number, days=1), homes / f"home{number}.parquet")
    orders, fetchers = [], HomeDirectory.iterate_loaders
    monkeypatch.setattr(
        HomeDirectory,
        "iterate_loaders",
        lambda self, order: orders.append(order) or fetchers(self, order),
    )
    rows = released().rows
    assert orders == [sorted(rows, key=lambda home: rows[home]["file"])]


def test_resumed_release_keeps_its_files(released, homes, made_home, tmp_path):
    released()
    first = read_contents(tmp_path / "out")
    write(made_home(5), homes / "late.parquet")
    assert released().resumed == 3
    assert first.items() < read_contents(tmp_path / "out").items()
    assert len({path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}) == 1


def test_interrupted_change_of_method_leaves_none_of_old(released, homes, made_home, tmp_path):
    for number in range(3, 12):
        write(made_home(number, days=1), homes / f"home{number}.parquet")
    released(method=Noise(threshold=1))
    old = read_contents(tmp_path / "out")

    def interrupt(label, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        released(method=Noise(threshold=50))
    assert 0 < len(now := read_contents(tmp_path / "out")) < 12
    assert not now.items() & old.items()
    assert not (tmp_path / "out-private" / "summary.csv").exists()


def test_secrets_are_rejected_inside_directory(released, homes, scheduler, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "alias").symlink_to(tmp_path / "out")
    for option in ("key", "private"):
        for directory in ("out", "alias"):
            with pytest.raises(InputError, match="would be shared with the release"):
                released(**{option: tmp_path / directory / "secret"})
    with pytest.raises(InputError, match="`private`"):
        release_fleet(homes, "memory://bucket/out", scheduler=scheduler)
    (tmp_path / "weak").write_text("1234")
    with pytest.raises(InputError, match="too short"):
        released(key=tmp_path / "weak")
    assert not read_contents(tmp_path / "out")


def test_directory_may_hold_nothing_else(released, fleet, homes, tmp_path):
    released()
    out = tmp_path / "out"
    before = read_contents(out)
    for command, directory in [("hide", out), ("audit", out), ("audit", out / "audit")]:
        assert "holds a release" in fleet(command, homes, "-o", directory).err
    with pytest.raises(InputError, match="another key"):
        released(key=tmp_path / "new-key")
    assert read_contents(out) == before
    shutil.move(homes / "alder.parquet", tmp_path)
    with pytest.raises(InputError, match="no longer in the fleet"):
        released()
    shutil.copy(tmp_path / "alder.parquet", homes)
    shutil.copy(tmp_path / "alder.parquet", out)
    with pytest.raises(InputError, match=r"alder\.parquet is no release"):
        released()


def test_no_home_of_fleet_is_donor(fleet, homes, made_home, tmp_path):
    write(made_home(1), tmp_path / "public.csv")
    write(made_home(20), tmp_path / "stranger.csv")
    options = "--method", "decoy", "--tariff", "flat", "--donors"
    command = "release", homes, "-o", tmp_path / "out", *options
    for donors, home in [(homes, "alder.parquet is"), (tmp_path / "public.csv", "holds birch,")]:
        status, _, complaint = fleet(*command, donors)
        assert status == 2
        assert f"{home} a home of this fleet" in complaint
        assert not (tmp_path / "out").exists()
    assert fleet(*command, tmp_path / "stranger.csv").status == 0


def test_decoy_does_not_depend_on_other_homes(released, homes, tmp_path):
    released("all", "decoy", tariff="flat", seed=3)
    (homes / "alder.parquet").unlink()
    released("fewer", "decoy", tariff="flat", seed=3)
    assert set(read_contents(tmp_path / "fewer").values()) < set(
        read_contents(tmp_path / "all").values()
    )


def test_dates_that_single_home_out_are_reported(released, homes, made_home):
    assert not any("first and last time" in note for note in released().notes)
    write(made_home(0, days=8), homes / "alder.parquet")
    assert any("in 1 of 3 these are like no other's" in note for note in released().notes)
