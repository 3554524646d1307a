"""The state, the history and the write budget, on disks that fail."""

import json
import resource
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from live.rig import ManualClock

from loadveil import InputError
from loadveil.live.control.planner import Checkpoint
from loadveil.live.drivers.device import Fault
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget
from loadveil.live.persistence.history import HistoryFile
from loadveil.live.persistence.state_file import SavedState, StateFile

ARRAYS = {"history": np.array([[1.5, np.nan]]), "plan": np.arange(3, dtype=np.int32)}
SAVED = SavedState(Checkpoint(ARRAYS, 600, 750.0), 2.5, (20000, 0.25))
NOON = datetime(2026, 6, 15, 12, tzinfo=UTC)


@pytest.fixture
def path(tmp_path):
    StateFile(tmp_path / "state.json", {"capacity": 5}, False).save(SAVED)
    return tmp_path / "state.json"


def test_state_is_private_json_and_round_trips(path):
    loaded = StateFile(path, {"capacity": 5}, False).load()
    np.testing.assert_equal(loaded, SAVED)
    assert loaded.checkpoint.state["plan"].dtype == np.int32
    assert (json.loads(path.read_text())["version"], path.stat().st_mode & 0o777) == (1, 0o600)


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: b"",
        lambda good: good[:-9],
        lambda good: b"\0\xff" * 99,
        lambda good: b"[]",
        lambda good: good.replace(b"750.0", b"950.0"),
    ],
)
def test_damaged_state_is_backed_up_and_reported(path, caplog, damage):
    damaged = damage(path.read_bytes())
    for number in (1, 2):
        path.write_bytes(damaged)
        assert StateFile(path, {"capacity": 5}, False).load().checkpoint.state == {}
        assert f"state.json.damaged-{number}" in caplog.text
    assert [kept.read_bytes() for kept in path.parent.iterdir()] == [damaged] * 2


def test_state_from_newer_version_is_left_alone(path):
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="newer"):
        StateFile(path, {}, False).load()
    assert path.exists()


def test_new_settings_keep_routine_and_copy_of_rest(path):
    before = path.read_bytes()
    for _ in range(2):
        assert list(StateFile(path, {"capacity": 9}, False).load().checkpoint.state) == ["history"]
    assert [kept.read_bytes() for kept in path.parent.glob("*.earlier-*")] == [before]


def test_simulated_and_real_state_never_mix(path):
    with pytest.raises(InputError, match="real battery"):
        StateFile(path, {"capacity": 5}, True).load()
    StateFile(path, {"capacity": 5}, True).save(SAVED)
    assert StateFile(path, {"capacity": 5}, False).load().checkpoint.state == {}
    assert path.with_name("state.json.simulated-1").exists()


def add_row(path, *minutes):
    history = HistoryFile(path)
    for minute in minutes:
        history.add(NOON + timedelta(minutes=minute), minute, 0)
    history.flush()
    return history


def read_values(path):
    return [float(row.split(",")[1]) for row in path.read_text().splitlines()[1:]]


def test_history_drops_partial_row_and_any_that_repeat(tmp_path):
    add_row(path := tmp_path / "meter.csv", 0, 15)
    path.write_bytes(path.read_bytes() + b"2026-06-15T12:30:00+00:00,9" + b"\0" * 80)
    add_row(path, 0, 15, 30)
    assert read_values(path) == [0, 15, 30]
    assert path.stat().st_mode & 0o777 == 0o600


def test_history_buffers_rows_while_disk_is_full(tmp_path):
    history = add_row(path := tmp_path / "meter.csv", 0)
    history.add(NOON + timedelta(minutes=15), 15, 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="No space"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 28, limits[1]))
            history.flush()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_values(path) == [0]
    history.flush()
    assert read_values(path) == [0, 15]


def test_history_dated_far_ahead_is_backed_up(tmp_path):
    add_row(path := tmp_path / "meter.csv", 0, 90_000)
    add_row(path, 15)
    assert (read_values(path), read_values(tmp_path / "meter.csv.earlier-1")) == ([15], [0, 90_000])


def test_history_never_writes_into_unrelated_file(tmp_path):
    (tmp_path / "meter.csv").write_text("date,kWh\n")
    with pytest.raises(InputError, match="not Loadveil's"):
        HistoryFile(tmp_path / "meter.csv")


def test_clock_set_back_does_not_refill_write_budget(tmp_path):
    budget = WriteBudget(tmp_path / "writes", 4, "Europe/Amsterdam", clock := ManualClock())
    budget.spend(reserved=1)
    clock.wall_s -= 86400
    assert budget.remaining == 3


def test_damaged_write_budget_counts_as_spent(tmp_path):
    (tmp_path / "writes").write_text("{")
    for _ in range(2):
        budget = WriteBudget(tmp_path / "writes", 4, "Europe/Amsterdam", ManualClock())
        with pytest.raises(Fault, match="spent"):
            budget.spend(reserved=1)
        assert budget.is_held


def test_state_survives_new_controller_setting_that_is_unset(tmp_path):
    StateFile(path := tmp_path / "state.json", {"settings": {"levels": 8}}, False).save(SAVED)
    loaded = StateFile(path, {"settings": {"levels": 8, "skip_validation": False}}, False).load()
    assert loaded.checkpoint.state.keys() == SAVED.checkpoint.state.keys()
    assert list(tmp_path.glob("*.earlier-*")) == []
