"""Real processes on loopback. Each wait is for an event, so a busy machine only slows them."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask.config
import pytest
import s3fs
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer

from loadveil import InputError, write
from loadveil.fleet.execution import cluster
from loadveil.fleet.releasing import release_fleet
from loadveil.progress import listening
from loadveil.releases.noise import Noise

TIMEOUT_S = 600
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
QUIET = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def read_contents(directory):
    return {path.read_bytes() for path in directory.iterdir()}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def start(tmp_path):
    """Start one of Dask's programs, to be killed when the test ends."""
    started = []
    environment = os.environ | {
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": f"{TIMEOUT_S}s",
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
    }

    def run(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
        started.append(subprocess.Popen(command, env=environment, cwd=tmp_path))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def test_worker_killed_midway_changes_nothing(start, homes, made_home, scheduler, tmp_path):
    for number in range(3, 10):
        write(made_home(number), homes / f"home{number}.parquet")
    victim, out, trap_w = tmp_path / "victim", tmp_path / "out", made_home(6).mains.sum()

    class Stalling:
        """Noise, but the first worker to reach one home says who it is, and never finishes."""

        def rewrite(self, trace, request):
            if trace.mains.sum() == trap_w and not victim.exists():
                victim.with_suffix(".new").write_text(str(os.getpid()))
                victim.with_suffix(".new").rename(victim)
                time.sleep(TIMEOUT_S)
            return Noise().rewrite(trace, request)

    contact = ("--scheduler-file", tmp_path / "scheduler.json")
    start("scheduler", "--port", "0", *contact)
    options = (*contact, "--no-nanny", "--nthreads", "1", "--memory-limit", "0")
    workers = {worker.pid: worker for worker in (start("worker", *options) for _ in range(2))}
    wait_until(contact[1].exists)
    with (
        ThreadPoolExecutor(1) as background,
        Client(scheduler_file=contact[1], timeout=TIMEOUT_S, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=TIMEOUT_S)
        run = background.submit(release_fleet, homes, out, Stalling(), seed=4, scheduler=client)
        wait_until(lambda: run.done() or (victim.exists() and any(out.glob("*.parquet"))))
        assert not run.done(), run.result()
        workers[int(victim.read_text())].kill()
        result = run.result(TIMEOUT_S)
        assert len(client.nthreads()) == 1
    assert (len(result.rows), result.failures) == (10, {})
    release_fleet(homes, tmp_path / "calm", "noise", seed=4, scheduler=scheduler)
    assert read_contents(out) == read_contents(tmp_path / "calm")


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The URL of a bucket on a loopback S3 server, with none of this machine's AWS settings."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), tmp_path / "absent"),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    s3fs.S3FileSystem().mkdir("meters")
    yield "s3://meters"
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_compare_on_s3_and_separate_scheduler_matches_local_run(
    start, cli, fleet, homes, tmp_path, request
):
    contact = tmp_path / "scheduler.json"
    start("scheduler", "--port", "0", "--scheduler-file", contact)
    start("worker", "--scheduler-file", contact, "--no-nanny", "--nthreads", "1")
    bucket = request.getfixturevalue("bucket")  # later, so that the worker gets no credentials
    store = s3fs.S3FileSystem()
    store.put(f"{homes}/", f"{bucket}/homes", recursive=True)
    store.pipe(f"{bucket}/tariff.toml", tariff := b"name = 'Own'\nprice = 0.2")
    (tmp_path / "tariff.toml").write_bytes(tariff)
    options = "--methods", "best-effort", "--warm-up-days", 1, "--seeds", 1, "--json"
    wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
    remote = f"{bucket}/homes", "-o", f"{bucket}/out", "--tariff", f"{bucket}/tariff.toml"
    address = json.loads(contact.read_text())["address"]
    for resumed in (0, 3):
        status, output, errors = cli("fleet", "compare", *remote, *options, "--scheduler", address)
        assert status == 0, errors
        assert (json.loads(output)["done"], json.loads(output)["resumed"]) == (3, resumed)
    fleet("compare", homes, "-o", tmp_path / "out", "--tariff", tmp_path / "tariff.toml", *options)
    for name in ("trials.csv", "summary.csv", "table.tex", "report.html"):
        assert store.cat(f"{bucket}/out/{name}") == (tmp_path / "out" / name).read_bytes()
    status, _, errors = fleet("compare", f"{bucket}/homes", "-o", "s3://absent/out")
    assert (status, "no such bucket" in errors, store.exists("absent")) == (2, True, False)


SCRIPT = """
import json, os, sys
import psutil
from loadveil.fleet.releasing import release_fleet
from loadveil.releases.noise import Noise
from loadveil.releases.protocol import Rewritten

caller, before = os.getpid(), dict(os.environ)

class Listening:
    def rewrite(self, trace, request):
        family = [psutil.Process(caller), *psutil.Process(caller).children()]
        hosts = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
        facts = {"hosts": " ".join(hosts), "apart": os.getpid() != caller}
        return Rewritten(Noise().rewrite(trace, request).meter, facts)

rows = release_fleet(*sys.argv[1:], Listening(), seed=4, workers=2).rows
assert dict(os.environ) == before
print(json.dumps(rows))
"""


def test_default_cluster_is_on_loopback_and_needs_no_main_guard(homes, scheduler, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, script, homes, tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert done.returncode == 0, done.stderr
    facts = [(row["hosts"], row["apart"]) for row in json.loads(done.stdout).values()]
    assert facts == [("127.0.0.1", True)] * 3
    release_fleet(homes, tmp_path / "alone", "noise", seed=4, scheduler=scheduler)
    assert read_contents(tmp_path / "out") == read_contents(tmp_path / "alone")


def test_cluster_without_workers_does_not_hang(homes, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_S", 0.1)
    with (
        LocalCluster(n_workers=0, **QUIET) as empty,
        pytest.raises(InputError, match="has no workers"),
    ):
        release_fleet(homes, tmp_path / "out", "noise", scheduler=empty.scheduler_address)


def test_lost_scheduler_stops_run(homes, made_home, tmp_path):
    for number in range(3, 9):
        write(made_home(number, days=1), homes / f"home{number}.parquet")
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **QUIET) as frail,
        listening(lambda label, done, total: done == 1 and frail.close()),
        pytest.raises(InputError, match="scheduler was lost: run the command again"),
    ):
        release_fleet(homes, tmp_path / "out", "noise", scheduler=frail.scheduler_address)
    assert 1 <= len(read_contents(tmp_path / "out")) < 9


def test_scheduler_that_does_not_answer_is_named(cli, homes, tmp_path):
    with socket.socket() as own, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        status, _, message = cli(
            "fleet", "hide", homes, "-o", tmp_path / "out", "--scheduler", address
        )
    assert status == 2
    assert f"no Dask scheduler answers at {address}" in message
