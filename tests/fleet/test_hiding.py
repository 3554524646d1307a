import json
import shutil

import fsspec
import numpy as np
import polars as pl
import pytest
from distributed import KilledWorker

from loadveil import Battery, InputError, hide, read, write, write_report
from loadveil.fleet import hiding
from loadveil.fleet.execution.cluster import WorkerPool
from loadveil.fleet.hiding import hide_fleet
from loadveil.progress import listening

METHOD = ("--method", "best-effort")


def read_contents(directory):
    return {path.stem: path.read_bytes() for path in directory.glob("*.parquet")}


@pytest.fixture
def hidden(fleet, homes, tmp_path):
    """Run ``fleet hide`` into one directory, and return its summary."""

    def run(*options):
        outcome = fleet("hide", homes, "-o", tmp_path / "out", *METHOD, "--json", *options)
        return json.loads(outcome.out)

    return run


def test_each_home_gets_what_hide_gives_it(fleet, homes, tmp_path):
    out = tmp_path / "out"
    status, message, _ = fleet(
        "hide", homes, "-o", out, *METHOD, "--tariff", "srp-2016", "--capacity", 4
    )
    assert status == 0
    assert "Hid 3 homes with best-effort on a 4 kWh battery" in message
    table = pl.read_csv(out / "summary.csv")
    assert table["home"].to_list() == ["alder", "birch", "cedar"]
    for home, saving in table.select("home", "saving").iter_rows():
        home_alone = read(homes / f"{home}.parquet")
        alone = hide(home_alone, Battery(capacity_kwh=4), "srp-2016", method="best-effort")
        assert pl.read_parquet(out / f"{home}.parquet").equals(alone.meter.to_frame())
        assert saving == pytest.approx(alone.saving)
    page = (out / "report.html").read_text("utf-8")
    assert f"<td>{table.sort('saving')['home'][0]}</td>" in page.split("The worst homes")[1]
    assert {path.stat().st_mode & 0o777 for path in out.rglob("*") if path.is_file()} == {0o600}


def test_bad_files_fail_alone_with_their_reasons(fleet, homes, tmp_path):
    (homes / "=junk<b>.csv").write_text("no readings here")
    (homes / "cut.parquet").write_bytes((homes / "alder.parquet").read_bytes()[:500])
    (homes / "dangling.csv").symlink_to(homes / "nowhere")
    (homes / "README.md").write_text("Not a home.")
    status, message, complaints = fleet("hide", homes, "-o", tmp_path / "out", *METHOD)
    assert status == 1
    assert "Hid 3 of 6 homes" in message
    assert f"{homes / '=junk<b>.csv'}: found no rows with a time and a reading" in complaints
    assert read_contents(tmp_path / "out").keys() == {"alder", "birch", "cedar"}
    failed = pl.read_csv(tmp_path / "out" / "summary.csv").drop_nulls("error")
    assert failed["home"].to_list() == ["'=junk<b>", "cut", "dangling"]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "=junk&lt;b&gt;" in page
    assert "=junk<b>" not in page


def test_fault_in_controller_fails_one_home(homes, scheduler, tmp_path):
    class Fragile:
        def advance(self, state, chunk):
            return np.full(len(chunk.net_w), 1 / int(np.median(chunk.net_w) > 130))

    result = hide_fleet(homes, tmp_path / "out", method=Fragile(), scheduler=scheduler)
    assert list(result.rows) == ["birch", "cedar"]
    assert "ZeroDivisionError" in result.failures["alder"]


def test_interrupted_run_resumes(homes, scheduler, made_home, tmp_path):
    for number in range(3, 12):
        write(made_home(number), homes / f"home{number}.parquet")

    def run(directory):
        return hide_fleet(homes, tmp_path / directory, method="rl-blh", seed=5, scheduler=scheduler)

    def interrupt(label, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        run("out")
    finished = len(read_contents(tmp_path / "out"))
    (tmp_path / "out" / ".loadveil-killed.part").write_text("half a file")
    resumed, straight = run("out"), run("straight")
    assert 3 <= resumed.resumed == finished < 12
    assert resumed.rows == straight.rows
    assert read_contents(tmp_path / "out") == read_contents(tmp_path / "straight")
    assert not list((tmp_path / "out").glob("*.part"))


def test_batched_homes_are_recorded_and_fail_alone(hidden, homes, tmp_path, monkeypatch):
    def kill_workers_on_birch(pool, function):
        if "birch" in [task.name for task in function.args[1]]:
            raise KilledWorker("key", None, 3)
        return submit_task(pool, function)

    submit_task = WorkerPool._submit_task
    monkeypatch.setattr(hiding, "_MIN_BATCHES", 1)
    with monkeypatch.context() as patch:
        patch.setattr(WorkerPool, "_submit_task", kill_workers_on_birch)
        assert list(hidden()["failed"]) == ["birch"]
    assert hidden()["resumed"] == 2
    for name in ("alder", "birch", "cedar"):
        expected = hide(homes / f"{name}.parquet", method="best-effort").meter
        np.testing.assert_array_equal(read(tmp_path / f"out/{name}.parquet").mains, expected.mains)


def test_only_what_changed_is_done_again(hidden, homes, made_home, tmp_path):
    out = tmp_path / "out"
    assert hidden()["resumed"] == 0
    first = read_contents(out)
    (homes / "alder.parquet").touch()
    assert hidden()["resumed"] == 3
    write(made_home(9), homes / "alder.parquet")
    (out / "birch.parquet").write_bytes(b"damaged")
    assert hidden()["resumed"] == 1
    assert read_contents(out)["alder"] != first["alder"]
    assert read_contents(out)["birch"] == first["birch"]
    (homes / "cedar.parquet").write_text("now unreadable")
    assert list(hidden()["failed"]) == ["cedar"]
    assert read_contents(out)["cedar"] == first["cedar"]


def test_changed_settings_start_again(hidden, tmp_path):
    tariff = tmp_path / "tariff.toml"
    tariff.write_text("price = 0.2")
    options = ["--tariff", tariff]
    hidden(*options)
    tariff.write_text("price = 0.3")
    for more in ([], ["--capacity", 2], ["--seed", 1], ["--details"], ["--step", 3600]):
        options += more
        assert hidden(*options)["resumed"] == 0
    assert hidden(*options)["resumed"] == 3


def test_settings_that_fail_every_home_leave_earlier_results(hidden, fleet, homes, tmp_path):
    hidden()
    before = read_contents(tmp_path / "out")
    status, _, complaint = fleet("hide", homes, "-o", tmp_path / "out", "--column", "missing")
    assert status == 2
    assert complaint.startswith("loadveil: every home failed: ")
    assert read_contents(tmp_path / "out") == before
    assert hidden()["resumed"] == 3


def test_identical_homes_have_streams_of_their_own(homes, scheduler, tmp_path):
    class Dice:
        def advance(self, state, chunk):
            return chunk.rng.uniform(0, 500, len(chunk.net_w))

    def run(directory, seed):
        hide_fleet(homes, tmp_path / directory, method=Dice(), seed=seed, scheduler=scheduler)
        return read_contents(tmp_path / directory)

    shutil.copy(homes / "alder.parquet", homes / "twin.parquet")
    seeded = run("a", 1)
    assert seeded["alder"] != seeded["twin"]
    assert run("b", 2)["alder"] != seeded["alder"]
    assert run("c", None)["alder"] != run("d", None)["alder"]
    (homes / "alder.parquet").unlink()
    assert run("e", 1)["twin"] == seeded["twin"]


def test_urls_work_as_directories_do(homes, scheduler, tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(f"{homes}/", f"{root}/homes", recursive=True)
    for resumed in (0, 3):
        result = hide_fleet(
            f"{root}/homes", f"{root}/out", method="best-effort", scheduler=scheduler
        )
        assert (result.resumed, result.report_path) == (resumed, f"{root}/out/report.html")
    hide_fleet(
        homes.as_uri(), (tmp_path / "out").as_uri(), method="best-effort", scheduler=scheduler
    )
    assert memory.cat(f"{root}/out/birch.parquet") == read_contents(tmp_path / "out")["birch"]
    memory.rm(root, recursive=True)


def test_no_input_is_ever_replaced(homes, hidden, scheduler, tmp_path):
    before = read_contents(homes)
    (tmp_path / "alias").symlink_to(homes)
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "alder.parquet").symlink_to(homes / "alder.parquet")
    for source, output in [
        (homes, homes),
        (homes, tmp_path / "alias"),
        (tmp_path / "links", homes),
    ]:
        with pytest.raises(InputError, match="holds the input"):
            hide_fleet(source, output, scheduler=scheduler)
    for _ in range(2):
        inside = hide_fleet(homes, homes / "out", method="best-effort", scheduler=scheduler)
        assert (len(inside.rows), inside.failures) == (3, {})
    assert read_contents(homes) == before


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--workers", 2], "--workers or --scheduler, not both"),
        (["--also", "other.csv"], "its own directory"),
        (["--tariff", "cheap"], "unknown tariff"),
        (["--method", "magic"], "unknown controller"),
    ],
)
def test_bad_options_are_rejected_before_any_work(fleet, homes, tmp_path, options, complaint):
    status, _, message = fleet("hide", homes, "-o", tmp_path / "out", *options)
    assert (status, message.count("\n")) == (2, 1)
    assert complaint in message
    assert not (tmp_path / "out").exists()


def test_prices_that_tariff_names_are_not_replaced(fleet, homes, tmp_path):
    (tmp_path / "out").mkdir()
    (prices := tmp_path / "out" / "summary.csv").write_text("time,price\n")
    (tariff := tmp_path / "tariff.toml").write_text('prices = "out/summary.csv"')
    status, _, message = fleet("hide", homes, "-o", tmp_path / "out", "--tariff", tariff)
    assert (status, prices.read_text()) == (2, "time,price\n")
    assert "holds the input" in message


def test_fleets_result_makes_same_report_again(scheduler, homes, tmp_path):
    result = hide_fleet(homes, tmp_path / "out", method="nill", scheduler=scheduler)
    again = write_report(result, tmp_path / "again.html")
    assert again.read_bytes() == (tmp_path / "out" / "report.html").read_bytes()


def test_store_that_cannot_be_reached_is_named_in_one_line(fleet, monkeypatch, tmp_path):
    def refuse(*_):
        raise RuntimeError("no answer from /homes?signature=hunter2")

    monkeypatch.setattr("fsspec.implementations.memory.MemoryFileSystem.exists", refuse)
    status, _, message = fleet("hide", "memory://homes", "-o", tmp_path)
    assert (status, message.count("\n"), "hunter2" in message) == (2, 1, False)
    assert "memory://homes cannot be reached (RuntimeError)" in message
