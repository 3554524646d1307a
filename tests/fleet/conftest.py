import numpy as np
import pytest
from distributed import LocalCluster

from loadveil import Grid, Trace, write

MONDAY_S = 1_704_067_200


def make_home(number, days=7):
    """Half-hours with a level and an evening of their own."""
    rng = np.random.default_rng(number)
    grid = Grid(MONDAY_S, 1800, 48 * days, "Europe/London")
    routine_w = 100 + 60 * number + 900 * (grid.hour == 15 + number % 8)
    return Trace(grid, np.round(routine_w * rng.lognormal(0, 0.3, grid.count)))


@pytest.fixture(name="made_home")
def made_home_fixture():
    return make_home


@pytest.fixture(scope="module")
def scheduler():
    """The address of a cluster whose one worker lives in this process, and so starts at once."""
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def homes(tmp_path):
    for number, name in enumerate(("alder", "birch", "cedar")):
        write(make_home(number), tmp_path / "homes" / f"{name}.parquet")
    return tmp_path / "homes"


@pytest.fixture
def fleet(cli, scheduler):
    return lambda *arguments: cli("fleet", *arguments, "--scheduler", scheduler)
