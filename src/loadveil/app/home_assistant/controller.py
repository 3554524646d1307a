"""Start, watch and stop the worker process, and remember the set-up across restarts."""

import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field, ValidationError
from starlette.datastructures import QueryParams

from loadveil.app.forms import FormValues
from loadveil.app.home_assistant import worker
from loadveil.app.home_assistant.configuration import build_config_tables
from loadveil.app.home_assistant.supervisor import SupervisorSettings
from loadveil.errors import InputError
from loadveil.live.control.loop import Status
from loadveil.live.drivers.device import CheckResult
from loadveil.outputs import write_atomically
from loadveil.settings import Settings

log = logging.getLogger(__name__)
type Mode = Literal["stopped", "watching", "controlling"]
STOP_TIMEOUT_S = 20
"""Until the worker is killed. The timeout in the app's config.yaml must be longer."""
_RESTART_S = 20


class SavedSetup(Settings):
    """setup.json. It holds no readings, and is backed up."""

    format_version: Literal[1] = 1
    answers: dict[str, str] = Field(default_factory=dict)
    mode: Mode = "stopped"
    is_checked: bool = False
    has_watched: bool = False


class LiveController:
    """Enforces the order: a set-up, its checks, a dry run, and then a probe and control."""

    def __init__(self, settings: SupervisorSettings) -> None:
        self._settings, self._path = settings, settings.data_directory / "setup.json"
        self.private_directory = settings.prepare_private_directory()
        self.setup, self.tables = SavedSetup(), dict[str, Any]()
        self.check_results: list[CheckResult] = []
        self.status: Status | None = None
        self.currency = self.error = ""
        self.is_checking = False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._command_lock, self._process_lock = threading.RLock(), threading.Lock()

    def resume(self) -> None:
        """Load the saved set-up, and continue in its mode."""
        try:
            self.setup = SavedSetup.model_validate_json(self._path.read_bytes())
            self.tables = build_config_tables(QueryParams(self.setup.answers), self._settings.core)
        except FileNotFoundError:
            return
        except InputError, ValidationError:
            self.setup = SavedSetup(answers=self.setup.answers)
            self.error = "the saved set-up is not valid for this version: review and save it"
        if self.setup.mode != "stopped":
            self._start_worker(self.setup.mode, should_check=False)

    def save_setup(self, values: FormValues) -> None:
        tables = build_config_tables(values, self._settings.core)
        with self._command_lock:
            self.stop_worker()
            self.tables, self.setup = tables, SavedSetup(answers=dict(values))
            self.run_checks()

    def run_checks(self) -> None:
        with self._command_lock:
            if not self.tables:
                raise InputError("there is nothing to check: save the set-up first")
            self.stop_worker()
            self._update_setup(mode="stopped", is_checked=False)
            self._start_worker("stopped", should_check=True)

    def set_mode(self, mode: Mode) -> None:
        with self._command_lock:
            if mode != "stopped" and not self.setup.is_checked:
                raise InputError("the checks have not passed: run them first")
            if mode == "controlling" and not self.setup.has_watched:
                raise InputError("there has been no dry run of this set-up: start one first")
            self.stop_worker()
            # Control is saved only once its probe has passed, so that a restart cannot skip it.
            self._update_setup(mode="watching" if mode == "watching" else "stopped")
            if mode != "stopped":
                self._start_worker(mode, should_check=mode == "controlling")

    def set_away(self, is_away: bool) -> None:
        with self._process_lock:
            if not (self.status and self._process):
                raise InputError("the away switch needs a running controller: start it first")
            self._send_line(is_away)

    def stop_worker(self) -> None:
        """Return once the worker has relinquished control and exited. The mode stays saved."""
        with self._command_lock:
            with self._process_lock:
                self._stop.set()
                process = self._process
            if process:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_TIMEOUT_S)
                process.kill()
            if self._thread:
                self._thread.join()

    def _update_setup(self, **changes: Any) -> None:
        self.setup = self.setup.model_copy(update=changes)
        with write_atomically(self._path) as temporary:
            temporary.write_text(self.setup.model_dump_json(indent=2), "utf-8")

    def _start_worker(self, mode: Mode, should_check: bool) -> None:
        self._stop.clear()
        self.is_checking, self.error = should_check, ""
        self.check_results = []
        self._thread = threading.Thread(target=self._supervise_worker, args=(mode, should_check))
        self._thread.start()

    def _supervise_worker(self, mode: Mode, should_check: bool) -> None:
        """Run the worker, and restart it if it exits, as it does while the core is starting."""
        try:
            self._run_worker(mode, should_check)
            while self.setup.mode != "stopped" and not self._stop.wait(_RESTART_S):
                self._run_worker(mode, should_check=False)
        finally:
            self.is_checking = False

    def _build_config(self, mode: Mode, broker: dict[str, Any] | None) -> dict[str, Any]:
        is_controlling = mode == "controlling"
        return self.tables | {
            "control": is_controlling,
            # Without control nothing is written, so a missing watchdog is only noted.
            "device": self.tables["device"] | {"allow_no_watchdog": not is_controlling},
            "state": str(self.private_directory / "state.json"),
            "history": str(self.private_directory),
            "status": broker,
        }

    def _run_worker(self, mode: Mode, should_check: bool) -> None:
        broker, environment = self._settings.fetch_broker()
        task = worker.WorkerTask(self._build_config(mode, broker), should_check, mode != "stopped")
        with self._process_lock:
            if self._stop.is_set():
                return
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | environment,
            )
            self._send_line(task)
        try:
            with suppress(BrokenPipeError), process:
                for line in process.stdout or ():
                    self._handle_event(json.loads(line), mode)
        finally:
            with self._process_lock:
                self._process, self.status, self.is_checking = None, None, False
        if process.returncode and not self._stop.is_set():
            self.error = "the controller stopped unexpectedly: the app's log has details"

    def _send_line(self, message: object) -> None:
        if self._process and (pipe := self._process.stdin):
            with suppress(BrokenPipeError, ValueError):  # the worker has just exited
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _handle_event(self, event: dict[str, Any], mode: Mode) -> None:
        if "status" in event:
            if not self.setup.has_watched and event["status"]["target_w"] is not None:
                self._update_setup(has_watched=True)
            self.status = Status(**event["status"])
            self.currency = event["currency"]
            self.error = ""
        elif "checks" in event:
            self.check_results = [CheckResult(*result) for result in event["checks"]]
            if event["passed"]:
                self._update_setup(mode=mode, is_checked=True)
            self.is_checking = False
        else:
            log.warning("%s", event["error"])
            self.error = event["error"]
