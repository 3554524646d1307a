"""A Dask cluster on this machine's cores: on loopback, with a new TLS key and no web pages."""

import json
import logging
import os
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from distributed import LocalCluster, Security

_THREAD_POOLS = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "POLARS_MAX")
_CONFIG = {
    # This also drops Dask's eager heap trimming, which slows NumPy's allocations.
    "distributed.nanny.pre-spawn-environ": {f"{pool}_THREADS": 1 for pool in _THREAD_POOLS}
    | {"MALLOC_TRIM_THRESHOLD_": None},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # a compiled kernel can delay the heartbeat
    "distributed.comm.timeouts.connect": "120s",
    "distributed.admin.tick.interval": "500ms",
    "logging.distributed": "critical",
}
_START_TIMEOUT_S = 120
_EXIT_TIMEOUT_S = 30


class _LoopbackSecurity(Security):
    """TLS that accepts a peer's exit without ``close_notify``, which Dask never sends.

    OpenSSL otherwise writes an alert to the closed socket. The resulting error stays in the
    thread's error queue and fails the next read on another connection.
    """

    def get_listen_args(self, role: str) -> dict[str, Any]:
        arguments: dict[str, Any] = super().get_listen_args(role)  # type: ignore[no-untyped-call]
        arguments["ssl_context"].options |= ssl.OP_IGNORE_UNEXPECTED_EOF
        return arguments


@contextmanager
def start_local_cluster(worker_count: int) -> Iterator[LocalCluster]:
    """Run the scheduler in this process, and the workers under Dask's own worker command.

    Workers spawned from this process would run the caller's script again unless it had a main
    guard, and Dask would set their environment variables here.
    """
    with (
        TemporaryDirectory() as directory,
        dask.config.set(_CONFIG, temporary_directory=directory),
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=0,
            host="127.0.0.1",
            # Without TLS, any user of this machine could run code through the scheduler.
            security=_LoopbackSecurity.temporary(),  # type: ignore[no-untyped-call]
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # the default is port 8787
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        workers = _start_workers(cluster, worker_count, Path(directory))
        try:
            cluster.wait_for_workers(worker_count, _START_TIMEOUT_S)
            yield cluster
        finally:
            workers.terminate()
            workers.wait(_EXIT_TIMEOUT_S)


def _start_workers(cluster: LocalCluster, count: int, directory: Path) -> subprocess.Popen[bytes]:
    security: Any = cluster.security
    config_file, key_file = directory / "dask.json", directory / "worker.pem"
    config_file.write_text(json.dumps(dask.config.config, default=str))
    key_file.write_text(security.tls_worker_key + security.tls_worker_cert)
    options = {
        **{"nworkers": count, "nthreads": 1, "memory-limit": 0, "death-timeout": _EXIT_TIMEOUT_S},
        **{"host": "127.0.0.1", "dashboard-address": "127.0.0.1:0"},
        **dict.fromkeys(("tls-ca-file", "tls-cert", "tls-key"), key_file),
    }
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--no-dashboard", *(f"--{name}={value}" for name, value in options.items())]
    environment = {"DASK_CONFIG": str(config_file), "PYTHONPATH": os.pathsep.join(sys.path)}
    # In a session of their own, the workers do not each print a traceback on Ctrl-C.
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True)
