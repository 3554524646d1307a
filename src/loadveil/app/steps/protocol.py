"""What a step receives and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from loadveil.app.commands import Command, list_options
from loadveil.app.forms import Form, FormValues
from loadveil.app.uploads import Upload
from loadveil.errors import InputError
from loadveil.formats.options import ReadOptions
from loadveil.report.blocks import Page
from loadveil.report.page import render_page
from loadveil.trace import Trace

type StepError = InputError | ValidationError


@dataclass(frozen=True)
class Home:
    """The first step's outcome. ``has_source_layout`` is whether a decoy can take the file's."""

    file: Path
    reading: ReadOptions
    trace: Trace
    assumptions: Sequence[str]
    has_source_layout: bool

    def build_command(self, name: str, **options: Any) -> Command:
        given = {key: value for key, value in options.items() if value is not None}
        return Command(name, self.file, list_options(self.reading) | given)


@dataclass(frozen=True)
class StepInputs:
    """``error`` is that of the previous run with these ``values``, for a form to respond to."""

    upload: Upload
    values: FormValues
    loaded_home: Home | None = None
    error: StepError | None = None

    @property
    def home(self) -> Home:
        assert self.loaded_home, "only the first step runs without a home"
        return self.loaded_home


@dataclass(frozen=True)
class Download:
    label: str
    name: str
    load: Callable[[], bytes]
    is_primary: bool = False


@dataclass(frozen=True)
class StepResult:
    page: Page
    command: Command
    downloads: Sequence[Download]
    home: Home | None = None


@dataclass(frozen=True)
class Step:
    """``label`` is for the navigation. Without ``has_inputs``, a visit starts the work."""

    name: str
    label: str
    title: str
    introduction: str
    activity: str
    build_form: Callable[[StepInputs], Form]
    run: Callable[[StepInputs], StepResult]
    edit_label: str = "Change your answers"
    has_inputs: bool = True
    reword_error: Callable[[StepError], StepError] = lambda error: error


def export_report(name: str, page: Page, inputs: StepInputs) -> Download:
    page = replace(page, simulated=inputs.upload.is_simulated)
    return Download(
        "Download the report", f"{name}.html", lambda: render_page(page).encode(errors="replace")
    )


def export_summary(name: str, summary: Mapping[str, Any]) -> Download:
    def serialise_summary() -> bytes:
        return to_json(summary, indent=2, inf_nan_mode="null", fallback=lambda x: x.tolist())

    return Download("Download the figures (JSON)", f"{name}.json", serialise_summary)
