"""A command replaces only the file that it was told to write, or its own."""

import os
import signal
import stat
import subprocess
import sys

import pytest
from live.rig import write_config

from loadveil import InputError, demo, simulate_home, write
from loadveil.live.service import run
from loadveil.outputs import write_atomically


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_input_is_protected_behind_missing_directory(cli, tmp_path):
    write(simulate_home(1, 1800, seed=0), source := tmp_path / "m.csv")
    before = read_tree(tmp_path)
    outcome = cli("hide", source, "-o", tmp_path / "new" / ".." / "m.csv")
    assert (outcome.status, read_tree(tmp_path)) == (2, before)
    assert "is an input" in outcome.err


def test_atomic_write_syncs_file_and_then_its_directory(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(stat.S_ISDIR(os.fstat(fd).st_mode)))
    with write_atomically(tmp_path / "out") as temporary:
        temporary.write_text("new")
    assert synced == [False, True]


def test_sigterm_leaves_no_partial_file(tmp_path):
    script = (
        "import os, signal, time; from loadveil.outputs import write_atomically\n"
        "with write_atomically('out') as file:\n"
        "    file.write_text('half'); os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)"
    )
    status = subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode
    assert (status, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_demo_does_not_replace_another_report(tmp_path):
    (tmp_path / "report.html").write_text("<title>My report</title>")
    with pytest.raises(InputError, match="not Loadveil's output"):
        demo(tmp_path)


HISTORY = "time,mains,export\n2026-06-15T12:00:00+02:00,400.0,0.0\n"
PRICES = "Time,Price\n2026-06-15T12:00:00Z,0.2\n2026-06-15T13:00:00Z,0.3\n"


@pytest.mark.parametrize(
    ("files", "old", "new"),
    [
        ({"history/simulated/load.csv": "date,kWh\n"}, "", ""),
        (
            {"history/simulated/meter.csv": "time,mains,export\n2026-06-15T12:00:00Z,1.25,0\n"},
            "",
            "",
        ),
        (
            {"history/simulated/load.csv": HISTORY},
            "control",
            'learn_from = "history/simulated/load.csv"\ncontrol',
        ),
        ({}, "state.json", "config.toml"),
        ({}, "state.json", "new/../config.toml"),
        ({}, "state.json", "history/simulated/load.csv"),
        ({"notes.txt": "mine"}, "state.json", "notes.txt"),
        ({"state.json": '{"mine": 1}'}, "", ""),
        ({"t.toml": 'prices = "state.json"', "state.json": PRICES}, "srp-2016", "t.toml"),
    ],
)
def test_service_rejects_file_that_is_not_its_own(tmp_path, files, old, new):
    write_config(tmp_path, 'kind = "simulated"\ndays = 0.01')
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match=r"is an input|not Loadveil's output|is a history file"):
        run(config)
    assert read_tree(tmp_path) == before


def test_simulation_replaces_its_own_history(tmp_path):
    config = write_config(tmp_path, 'kind = "simulated"\ndays = 0.05')
    for _ in range(2):
        rows = run(config).load_file.read_text().splitlines()
        config.state.unlink()
        assert len(rows) == 5
