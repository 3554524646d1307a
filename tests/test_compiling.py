import subprocess
import sys
from types import SimpleNamespace

import numpy as np
from numba import config, njit

import loadveil
from loadveil import Battery
from loadveil.battery.plant import grant
from loadveil.compiling import compile_concurrently, kernel, subroutine
from loadveil.progress import listening


def test_subroutine_gives_same_result_interpreted_and_in_users_compiled_loop():
    def run_steps(plant, net_w):
        stored_kwh = 0.0
        for watts in net_w:
            meter_w, stored_kwh = grant(plant, stored_kwh, watts, 1000.0)
        return meter_w, stored_kwh

    plant, net_w = Battery(efficiency=1).build_plant(3600), np.array([0.0, 500.0, 4000.0])
    assert run_steps(plant, net_w) == njit(run_steps)(plant, net_w) == (2500.0, 0.0)


def test_subroutine_keeps_exact_arithmetic_when_first_caller_has_fastmath():
    @subroutine
    def is_nan(number):
        return number != number

    njit(lambda number: is_nan(number), fastmath=True)(0.0)
    assert njit(lambda number: is_nan(number))(np.nan)


def add_one(number):
    return number + 1


def test_second_process_and_progress_start_only_with_compilation(tmp_path, monkeypatch):
    (tmp_path / "warming.py").write_text(
        f"def warm_up():\n    open({str(tmp_path / 'runs')!r}, 'a').write('x')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(add_one, "__module__", "loadveil.compiling")
    warm_up, compiled = SimpleNamespace(__module__="warming", __name__="warm_up"), kernel(add_one)
    steps = []
    for _ in range(2):
        with listening(lambda _, done, total: steps.append(done)), compile_concurrently(warm_up):
            assert (compiled(1), compiled(0.5)) == (2, 1.5)
        assert (steps, (tmp_path / "runs").read_text()) == ([0, 1, 0, 1], "x")


def test_cached_kernel_follows_change_to_imported_subroutine(tmp_path):
    """Numba would keep the old code, since the kernel's own file is unchanged."""
    (package := tmp_path / "loadveil").mkdir()
    (package / "__init__.py").write_text(f"__path__.append({loadveil.__path__[0]!r})")
    header = "from loadveil.compiling import kernel, subroutine\n"
    outer = "from loadveil.inner import get_number\n@kernel\ndef run(): return get_number()"
    (package / "outer.py").write_text(header + outer)
    for number in (1, 22):
        (package / "inner.py").write_text(f"{header}@subroutine\ndef get_number(): return {number}")
        command = [sys.executable, "-c", "from loadveil.outer import run; print(run())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == number
