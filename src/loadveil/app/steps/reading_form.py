"""The read options as a form, with the reader's question first."""

from dataclasses import replace

from loadveil.app.forms import FieldError, FieldGroup, Form, FormField, create_settings
from loadveil.app.steps.protocol import StepError, StepInputs
from loadveil.errors import AmbiguousInputError
from loadveil.formats.options import ReadOptions


def _build_select(name: str, label: str, choices: dict[str, str]) -> FormField:
    return FormField(name, label, "select", choices={"": "Detect"} | choices)


_FIELDS = (
    FormField("tz", "Time zone", "zone", "The home's, such as Europe/London."),
    FormField("from_date", "First day", "date"),
    FormField("to_date", "Last day", "date"),
    _build_select("unit", "Unit", {unit: unit for unit in ("kWh", "Wh", "MWh", "kW", "W")}),
    FormField("column", "Import column", hint="Its name or number."),
    FormField("export_column", "Export column", hint="Its name or number."),
    _build_select(
        "values",
        "Each value is",
        {"interval": "The use in one interval", "counter": "A running total"},
    ),
    _build_select(
        "stamps",
        "Each time marks",
        {"start": "The start of its interval", "end": "The end of its interval"},
    ),
    _build_select(
        "positive",
        "Positive values are",
        {"import": "Taken from the grid", "export": "Sent to the grid"},
    ),
    _build_select(
        "dates",
        "Order of dates",
        {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"},
    ),
    _build_select("decimal", "Decimal mark", {"point": "Point: 1.5", "comma": "Comma: 1,5"}),
    FormField("clock", "The file's clock", hint="Only if it is not the home's, such as UTC."),
    FormField("meter", "Meter", hint="If the file has several: 1 for the first."),
    FormField("step", "Interval in seconds", "number", "To average finer readings."),
)


def _list_fields(inputs: StepInputs) -> list[FormField]:
    fields = []
    for item in _FIELDS:
        if len(answers := inputs.values.getlist(item.name)) > 1 and item.name.endswith("column"):
            item = replace(item, kind="checkbox", hint="", choices={x: x for x in answers})
        fields.append(item)
    if len(names := inputs.upload.names["meter"]) > 1:
        choices = {"": "None"} | {name: name for name in names}
        hint = "If the export is a separate download."
        fields.append(FormField("export_file", "Export file", "select", hint, choices))
    return fields


def build_reading_form(inputs: StepInputs) -> Form:
    fields, question = {item.name: item for item in _list_fields(inputs)}, inputs.error
    if not isinstance(question, AmbiguousInputError) or question.setting not in fields:
        return Form([FieldGroup("Reading options", list(fields.values()))], "Read again")
    asked = fields.pop(question.setting)
    if question.choices and asked.kind != "zone":
        choices = {value: asked.choices.get(value, value) for value in question.choices}
        kind = "checkbox" if question.is_repeatable else "radio"
        hint = "If you tick several, they are added up." * question.is_repeatable
        asked = replace(asked, kind=kind, hint=hint, choices=choices)  # type: ignore[arg-type]
    groups = [
        FieldGroup("One question about this file", [asked]),
        FieldGroup("Other reading options", list(fields.values()), is_collapsed=True),
    ]
    return Form(groups, "Continue")


def reword_question(error: StepError) -> StepError:
    """Keep a question's reason and drop its remedy, which the field replaces."""
    if not isinstance(error, AmbiguousInputError):
        return error
    reason = str(error).rpartition(": add ")[0] or str(error)
    if "`" in reason:
        reason = reason.partition("`")[0].rpartition(": ")[0] or reason
    return FieldError(error.setting, reason)


def parse_read_options(inputs: StepInputs) -> tuple[str, ReadOptions]:
    """Return the main file's name, and the options, which name the upload's other files."""
    fields = _list_fields(inputs)
    options = create_settings(ReadOptions, inputs.values, fields)
    exports = [str(name) for name in options.export_file]
    first, *others = (name for name in inputs.upload.names["meter"] if name not in exports)
    files = {
        key: tuple(inputs.upload.directory / name for name in names)
        for key, names in (("also", others), ("export_file", exports))
    }
    return first, options.model_copy(update=files)
