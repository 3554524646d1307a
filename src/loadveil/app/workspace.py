"""The server's state: uploads, and every submitted form with its job.

A submission never changes and has its own URL, so back, reload and other tabs lose nothing.
"""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
lazy import fcntl

from starlette.datastructures import QueryParams

from loadveil.app.forms import FormValues
from loadveil.app.jobs import BackgroundJob
from loadveil.app.steps.protocol import Home, Step, StepInputs, StepResult
from loadveil.app.uploads import Upload, create_id
from loadveil.errors import InputError

MAX_UPLOADS, MAX_SUBMISSIONS = 20, 60
_PREFIX = "loadveil-app-"
_MARKER = ".locked-while-in-use"


@dataclass(frozen=True, eq=False)
class Submission:
    """``parent`` is the first step's submission, whose home this one works on."""

    id: str
    step: Step
    inputs: StepInputs
    job: BackgroundJob[StepResult]
    parent: Submission | None

    @property
    def reading(self) -> Submission:
        return self.parent or self

    @property
    def home(self) -> Home | None:
        return result.home if (result := self.reading.job.result) else None


class Workspace:
    """Only the event loop's thread may change it."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        self.directory = Path(self._resources.enter_context(temporary))
        if sys.platform != "win32":
            with suppress(OSError):  # a file system may have no locks
                _lock_directory(self.directory, self._resources)
                (self.directory / _MARKER).touch()
            _remove_abandoned_directories(self.directory.parent)
        self.uploads: dict[str, Upload] = {}
        self.submissions: dict[str, Submission] = {}

    def create_upload(self) -> Upload:
        if len(self.uploads) >= MAX_UPLOADS:
            raise InputError(f"{MAX_UPLOADS} uploads are loaded: delete one first")
        upload = Upload(self.directory)
        self.uploads[upload.id] = upload
        return upload

    def submit(
        self, step: Step, upload: Upload, values: FormValues, parent: Submission | None = None
    ) -> Submission:
        inputs = StepInputs(upload, values, parent.home if parent else None)
        submission = Submission(
            create_id(), step, inputs, BackgroundJob(partial(step.run, inputs)), parent
        )
        self.submissions[submission.id] = submission
        if len(submissions := self.list_submissions(upload)) > MAX_SUBMISSIONS:
            self._remove(next(item for item in submissions if item is not parent))
        return submission

    def list_submissions(self, upload: Upload) -> list[Submission]:
        """Return the upload's submissions, oldest first."""
        return [item for item in self.submissions.values() if item.inputs.upload is upload]

    def find_latest(self, step: Step, reading: Submission) -> Submission | None:
        found = (x for x in reversed(self.submissions.values()) if x.reading is reading)
        return next((item for item in found if item.step is step), None)

    def get_latest_values(self, upload: Upload) -> FormValues:
        """Return each field's latest value, so that a tariff is typed only once."""
        submissions = (item for item in self.list_submissions(upload) if item.parent)
        return QueryParams({k: v for item in submissions for k, v in item.inputs.values.items()})

    def delete_upload(self, upload: Upload) -> None:
        for submission in self.list_submissions(upload):
            self._remove(submission)
        self.uploads.pop(upload.id).delete()

    def close(self) -> None:
        for upload in list(self.uploads.values()):
            self.delete_upload(upload)
        self._resources.close()

    def _remove(self, submission: Submission) -> None:
        self.submissions.pop(submission.id).job.cancel()


def _lock_directory(directory: Path, resources: ExitStack) -> None:
    """Lock ``directory`` until ``resources`` closes, or raise ``OSError`` if it is in use."""
    resources.callback(os.close, descriptor := os.open(directory, os.O_RDONLY | os.O_NOFOLLOW))
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned_directories(parent: Path) -> None:
    """Delete the uploads that this user's killed servers left in ``parent``."""
    for marker in parent.glob(f"{_PREFIX}*/{_MARKER}"):
        with suppress(OSError), ExitStack() as resources:
            if marker.parent.stat().st_uid == os.getuid():
                _lock_directory(marker.parent, resources)
                shutil.rmtree(marker.parent)
