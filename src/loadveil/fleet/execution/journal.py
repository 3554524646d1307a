"""Record what a fleet command wrote, so that a rerun resumes and replaces only its own files."""

import hashlib
import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from dask.tokenize import normalize_token, tokenize

from loadveil import __version__, store
from loadveil.errors import InputError
from loadveil.fleet.execution.source_digest import hash_source
from loadveil.fleet.execution.tasks import Job, Task, TaskOutcome
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import RELEASED, SYNTHETIC_PART, hash_name
from loadveil.formats.readers.registry import create_readers
from loadveil.outputs import TEMPORARY_PREFIX, TEMPORARY_SUFFIX, require_own_file
from loadveil.report.page import has_report_notice
from loadveil.settings import Settings

RECORD_DIRECTORY, TABLE, REPORT = ".progress", "summary.csv", "report.html"
REPORT_NOTICE = "real homes' names and figures"
_RUN, _SUMMARIES, _KIND = "run", "summaries", "fleet record"
_PARQUET_MAGIC = b"PAR1"


@normalize_token.register(Settings)  # type: ignore[no-untyped-call, untyped-decorator]
def _tokenize_settings(settings: Settings) -> Any:
    """Tokenize by value: a pickle would depend on the order in which the fields were given."""
    return normalize_token((type(settings), dict(settings)))


class Journal:
    """One record for each finished home, in ``directory``, and its file among ``outputs``, if any.

    A result is reused only for the same settings, code, seed and input, and an intact output. The
    constructor rejects any existing output or summary that the records do not account for.
    """

    def __init__(
        self,
        command: str,
        job: Job,
        directory: Location,
        outputs: Mapping[str, Location],
        summaries: Collection[str] = (TABLE, REPORT),
    ) -> None:
        self._summaries = summaries
        self.directory = directory
        self._records = directory / RECORD_DIRECTORY
        self._outputs = outputs
        plugins = [*job.list_plugins(), *create_readers(job.reading.reader)]
        sources = [hash_source(plugin) for plugin in plugins]
        self._run = {"command": command, "settings": tokenize(job, sources, __version__)}
        self._lock, self._begun = threading.Lock(), False
        self._earlier = self._load_fields(_RUN)
        directory.reject_file("the outputs")
        if (other := self._earlier.get("command", command)) != command:
            raise InputError(
                f"{directory} holds the results of fleet {other}: choose another directory"
            )
        for location in (directory, *([directory.parent] if directory.is_local else [])):
            if _is_release(location):
                raise InputError(
                    f"{location} holds a release, which must name no home: write elsewhere"
                )
        if not self._earlier:
            require_own_file(self._records / _RUN, not (self._records / _RUN).exists())
        for name in self._summaries:
            require_own_file(directory / name, self._is_own_summary(name))
        self._digests = {
            name: self._check_output(name, output)
            for name, output in outputs.items()
            if output.exists()
        }

    def hash_inputs(self, task: Task) -> str:
        """Hash a task's inputs. The seed is mixed with the readings, so it cannot be guessed."""
        inputs = b"".join(home_files.compute_digest() for home_files in task.inputs)
        return _compute_digest(f"{self._run['settings']}/{task.seed}/".encode() + inputs)

    def load_outcome(self, name: str, input_hash: str) -> TaskOutcome | None:
        if self._earlier != self._run or (record := self._load(hash_name(name))) is None:
            return None
        fields, arrays = record
        is_intact = name not in self._outputs or self._digests.get(name) == fields["output"]
        is_current = fields["stamp"] == input_hash and is_intact
        return TaskOutcome(fields["row"], arrays=arrays) if is_current else None

    def save_outcome(self, name: str, input_hash: str, outcome: TaskOutcome) -> TaskOutcome:
        """Write the home's record and then its output, and return the outcome without the content.

        The record also lists the file that is being replaced, so a crash leaves neither unproven.
        """
        self._begin_run()
        fields = {
            "stamp": input_hash,
            "row": outcome.row,
            "output": _compute_digest(outcome.content or b""),
        }
        self._save(hash_name(name), fields | {"replaces": self._digests.get(name)}, outcome.arrays)
        if outcome.content is not None:
            self._outputs[name].write(outcome.content)
            self._get_backup(name).remove()
        return replace(outcome, content=None)

    def write_summaries(self, contents: Mapping[str, bytes]) -> None:
        """Write the tables and the report, after a record of their digests."""
        self._begin_run()
        self._save(
            _SUMMARIES, {name: _compute_digest(content) for name, content in contents.items()}, {}
        )
        for name, content in contents.items():
            (self.directory / name).write(content)

    def restore_outputs(self, names: Collection[str]) -> None:
        """Move back the outputs that these homes had before the settings changed."""
        for name in names:
            if (backup := self._get_backup(name)).exists():
                backup.move(self._outputs[name])

    def describe_old_outputs(self, failed: Collection[str]) -> list[str]:
        """Return notes on where the failed homes' outputs from earlier runs are."""
        notes = []
        if count := sum(self._outputs[name].exists() for name in failed):
            notes.append(f"{count:,} of the homes that failed keep their file from an earlier run.")
        if count := sum(self._get_backup(name).exists() for name in failed):
            notes.append(
                f"{count:,} of the homes that failed had a file made with other settings, "
                f"which is now in {self._records}."
            )
        return notes

    def _get_backup(self, name: str) -> Location:
        return self._records / f"{hash_name(name)}.parquet"

    def _check_output(self, name: str, output: Location) -> str:
        """Return the digest of an existing output, which must match its record or be damaged."""
        record = self._load_fields(hash_name(name))
        require_own_file(output, bool(record) and not output.is_directory())
        digest = _compute_digest(content := output.read())
        is_damaged = not (content.startswith(_PARQUET_MAGIC) and content.endswith(_PARQUET_MAGIC))
        require_own_file(output, is_damaged or digest in (record["output"], record.get("replaces")))
        return digest

    def _is_own_summary(self, name: str) -> bool:
        if not (file := self.directory / name).exists():
            return True
        if not self._earlier or file.is_directory():
            return False
        content = file.read()
        if digests := self._load_fields(_SUMMARIES):
            return bool(_compute_digest(content) == digests.get(name))
        header = content.partition(b"\n")[0]  # journals of format version 1 may lack the digests
        is_table = header.startswith(b"home,") and header.endswith(b",error")
        return is_table if name == TABLE else has_report_notice(content, REPORT_NOTICE)

    def _begin_run(self) -> None:
        """Retire what is out of date, but only once a home has shown that the new settings work.

        Otherwise an interruption could leave the files of two methods side by side.
        """
        with self._lock:
            if self._begun:
                return
            for name in self._summaries:
                (self.directory / name).remove()
            for directory in (self.directory, self._records):
                remove_temporary_files(directory)
            if self._earlier != self._run:
                for name in self._digests:
                    self._outputs[name].move(self._get_backup(name))
                self._save(_RUN, self._run, {})
            self._begun = True

    def _load(self, name: str) -> tuple[dict[str, Any], store.Arrays] | None:
        try:
            with (self._records / name).open_for_reading() as path:
                return store.load_arrays(path, _KIND)
        except FileNotFoundError, NotADirectoryError, InputError:
            return None

    def _load_fields(self, name: str) -> dict[str, Any]:
        return (self._load(name) or ({}, {}))[0]

    def _save(self, name: str, fields: Mapping[str, Any], arrays: store.Arrays) -> None:
        with (self._records / name).open_for_writing() as path:
            store.save_arrays(path, _KIND, fields, arrays)


def _is_release(directory: Location) -> bool:
    try:
        return RECORD_DIRECTORY not in (names := directory.list_names()) and any(
            RELEASED.fullmatch(name) or SYNTHETIC_PART.fullmatch(name) for name in names
        )
    except PermissionError:  # a directory on the way to the output need not be readable
        return False


def remove_temporary_files(directory: Location) -> None:
    """Remove the temporary files that a killed run left."""
    for name in directory.list_names():
        if name.startswith(TEMPORARY_PREFIX) and name.endswith(TEMPORARY_SUFFIX):
            (directory / name).remove()


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
