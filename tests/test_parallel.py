import threading

import pytest

from loadveil.parallel import get_thread_count, map_threaded, run_serially
from loadveil.progress import listening


def test_work_runs_in_parallel_unless_serial(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both, steps = threading.Barrier(2, timeout=60), []

    def meet(item):
        both.wait()
        return item, get_thread_count()

    with listening(lambda *step: steps.append(step)):
        assert map_threaded(meet, "ab", "Work") == [("a", 1), ("b", 1)]
    assert steps == [("Work", 0, 2), ("Work", 1, 2), ("Work", 2, 2)]
    with run_serially():
        assert set(map_threaded(lambda _: threading.get_ident(), "ab")) == {threading.get_ident()}


def test_failure_drops_work_that_has_not_begun(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    begun = []

    def work(item):
        begun.append(item)
        threading.Event().wait(0.01 * bool(item))
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        map_threaded(work, range(3000))
    assert len(begun) < 3000
