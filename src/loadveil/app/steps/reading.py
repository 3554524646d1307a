"""Step 1: read the file, say what was read, and show the first findings."""

import tempfile
from dataclasses import replace
from pathlib import Path

from loadveil.app.steps.protocol import Download, Home, Step, StepInputs, StepResult, export_summary
from loadveil.app.steps.reading_form import build_reading_form, parse_read_options, reword_question
from loadveil.errors import AmbiguousInputError, InputError
from loadveil.evaluation.observer import observe_meter
from loadveil.formats.inspection import Inspection
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import inspect, read
from loadveil.formats.writers.output_format import OutputFormat
from loadveil.formats.writing import write
from loadveil.household import simulate_home
from loadveil.report import formatting
from loadveil.report.auditing.summary import describe_observation
from loadveil.report.blocks import Block, Details, Note, Page, Section, Table, Tile
from loadveil.trace import Trace

SAMPLE_NAME = "sample-home.parquet"


def simulate_sample(days: int = 365) -> Trace:
    return simulate_home(days, 1800, seed=1).unlabelled()


def warm_up_readers(directory: Path) -> None:
    """Import and compile what the first findings need, while the user is choosing a file."""
    with tempfile.TemporaryDirectory(dir=directory) as temporary:
        write(simulate_sample(28), path := Path(temporary) / "meter.csv")
        observe_meter(read(path, tz="Europe/London"))


def _read_home(inputs: StepInputs) -> StepResult:
    upload = inputs.upload
    upload.write_generated_file()
    name, options = parse_read_options(inputs)
    inspection = inspect(file := upload.directory / name, options)
    if (trace := inspection.trace).zone is None:  # every later step follows the local clock
        raise AmbiguousInputError(f"{name}: it does not say in which time zone the home is", "tz")
    trace.require_readings()
    inspection = replace(
        inspection,
        notes=tuple(map(upload.remove_directory_name, inspection.notes)),
        assumptions=tuple(map(upload.remove_directory_name, inspection.assumptions)),
    )
    home = Home(file, options, trace, inspection.assumptions, _has_source_layout(file, options))
    downloads = [export_summary("readings", inspection.summary())]
    if upload.generate_trace:
        downloads.append(Download(f"Download {name}", name, file.read_bytes))
    return StepResult(_build_page(inspection), home.build_command("inspect"), downloads, home)


def _has_source_layout(file: Path, options: ReadOptions) -> bool:
    try:
        OutputFormat.create("source", file, options)
    except InputError:
        return False
    return True


def _build_page(inspection: Inspection) -> Page:
    trace, summary = inspection.trace, inspection.summary()
    missing_share = summary["missing_intervals"] / len(trace)
    tiles = [
        Tile(
            "Readings",
            formatting.format_duration(trace.grid.end_s - trace.grid.start_s),
            f"{100 * missing_share:.2g}% missing" if missing_share else "with no gaps",
        ),
        Tile("Imported", _format_energy(trace.import_kwh), "check this against a bill"),
        *(
            Tile(label, _format_energy(summary[key]), detail)
            for label, key, detail in (
                ("Exported", "export_kwh", "sent to the grid"),
                ("Solar", "solar_kwh", "generated"),
            )
            if summary[key]
        ),
        Tile("Peak", f"{summary['peak_kw']:,.1f} kW", "the highest reading"),
    ]
    details: list[Block] = [f"Format: {summary['format']}.", *inspection.notes]
    if appliances := summary["appliances_kwh"].items():
        rows = [[name, _format_energy(kwh)] for name, kwh in appliances]
        details.append(Table(["Appliance column", "Energy"], rows))
    if repairs := inspection.repairs.items():
        details.append(Table(["Repair", "Count"], [[what, f"{n:,}"] for what, n in repairs]))
    sections = [
        Section("First findings", describe_observation(observe_meter(trace))),
        Section("", [*map(Note, inspection.assumptions), Details("How it was read", details)]),
    ]
    return Page(
        STEP.title, [], sections, subtitle=formatting.format_extent(trace.grid), tiles=tiles
    )


def _format_energy(kwh: float) -> str:
    return f"{kwh:,.{0 if kwh >= 100 else 1}f} kWh"


STEP = Step(
    "read",
    "Your file",
    "What was read",
    "",
    "Reading the file",
    build_reading_form,
    _read_home,
    edit_label="Not right? Change how it is read",
    reword_error=reword_question,
)
