"""Fleet commands replace only what their journal proves that they wrote."""

import importlib
import shutil
import sys

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from loadveil import InputError, write
from loadveil.fleet.hiding import hide_fleet

COMMANDS = {
    "hide": ("--method", "best-effort"),
    "audit": (),
    "release": ("--method", "noise"),
}


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("hide", "out/alder.parquet"),
        ("hide", "out/summary.csv"),
        ("audit", "out/summary.csv"),
        ("audit", "out/report.html"),
        ("release", "out-private/report.html"),
    ],
)
def test_users_file_is_never_replaced(
    fleet, homes, made_home, tmp_path, command, name, after_a_run
):
    arguments = command, homes, "-o", tmp_path / "out", *COMMANDS[command]
    if after_a_run:
        assert fleet(*arguments).status == 0
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        write(made_home(9), path)
    else:
        path.write_text("home,mine,error\n")
    before = read_tree(tmp_path)
    outcome = fleet(*arguments, "--seed", 1)
    assert (outcome.status, read_tree(tmp_path)) == (2, before)
    assert f"{path} is not Loadveil's output" in outcome.err


def test_summaries_without_recorded_digests_are_recognised_by_their_headers(fleet, homes, tmp_path):
    arguments = "hide", homes, "-o", tmp_path / "out", *COMMANDS["hide"]
    fleet(*arguments)
    (tmp_path / "out" / ".progress" / "summaries").unlink()
    assert fleet(*arguments, "--capacity", 3).status == 0


@pytest.mark.parametrize("options", [(), ("--capacity", 3)])
def test_failed_home_keeps_its_hidden_file(fleet, homes, tmp_path, options):
    arguments = "hide", homes, "-o", tmp_path / "out", *COMMANDS["hide"]
    fleet(*arguments)
    before = (output := tmp_path / "out" / "cedar.parquet").read_bytes()
    shutil.move(homes / "cedar.parquet", tmp_path)
    (homes / "cedar.parquet").write_text("unreadable")
    assert "1 of the homes that failed keep their file" in fleet(*arguments, *options).out
    assert output.read_bytes() == before
    shutil.move(tmp_path / "cedar.parquet", homes / "cedar.parquet")
    assert fleet(*arguments, *options).status == 0


def test_release_made_with_other_settings_is_kept_but_not_shared(fleet, homes, tmp_path):
    fleet("release", homes, "-o", tmp_path / "out", "--method", "noise")
    noisy = set(read_tree(tmp_path / "out").values())
    (homes / "cedar.parquet").write_text("unreadable")
    assert (
        fleet("release", homes, "-o", tmp_path / "out", "--method", "decoy", "--tariff", 0.2).status
        == 1
    )
    assert not noisy & set(read_tree(tmp_path / "out").values())
    assert len(noisy & set(read_tree(tmp_path / "out-private").values())) == 1


def test_missing_bucket_is_not_created(homes, scheduler):
    class ObjectStore(MemoryFileSystem):
        protocol, root_marker = "objects", ""

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("objects://").strip("/")

    fsspec.register_implementation("objects", ObjectStore, clobber=True)
    with pytest.raises(InputError, match="no such bucket"):
        hide_fleet(homes, "objects://mistyped/out", method="nill", scheduler=scheduler)
    assert not ObjectStore().exists("mistyped")


@pytest.mark.parametrize("edited", ["my_controller", "my_level"])
def test_editing_users_controller_invalidates_results(
    homes, scheduler, tmp_path, monkeypatch, edited
):
    (tmp_path / "my_level.py").write_text("LEVEL_W = 100")
    (tmp_path / "my_controller.py").write_text(
        "from my_level import LEVEL_W\n"
        "class Flat:\n"
        "    def advance(self, state, chunk):\n"
        "        return 0 * chunk.net_w + LEVEL_W + 100"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def count_resumed():
        for name in ("my_level", "my_controller"):
            sys.modules.pop(name, None)
        controller = importlib.import_module("my_controller").Flat()
        return hide_fleet(homes, tmp_path / "out", method=controller, scheduler=scheduler).resumed

    assert (count_resumed(), count_resumed()) == (0, 3)
    (path := tmp_path / f"{edited}.py").write_text(path.read_text().replace("100", "2000"))
    assert count_resumed() == 0
