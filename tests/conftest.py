"""Fixtures for every test, and the rule that nothing may skip in CI."""

import os

# Test processes run side by side, and idle OpenMP threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from loadveil.cli import main

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def measured():
    """The directory of measured homes, exports and prices."""
    directory = Path(os.environ.get("LOADVEIL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (directory / "homes").is_dir():
        pytest.skip("no measured data: set LOADVEIL_DATA to its directory")
    return directory


class CliResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return CliResult(status, *capsys.readouterr())

    return run


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
