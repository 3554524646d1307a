"""Forms as data: their fields, the conversion of values to settings, and errors by field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from starlette.datastructures import QueryParams

from loadveil.errors import InputError
from loadveil.settings import Settings

type FormValues = QueryParams
type FieldKind = Literal[
    "text", "entity", "number", "date", "time", "select", "radio", "checkbox", "zone", "tariff_file"
]

_MESSAGES = frozendict(
    missing="fill this in",
    float_parsing="enter a number, such as 2.5",
    finite_number="enter a number, such as 2.5",
    int_parsing="enter a whole number",
    greater_than="enter more than {gt:,g}",
    greater_than_equal="enter {ge:,g} or more",
    less_than="enter less than {lt:,g}",
    less_than_equal="enter {le:,g} or less",
)


@dataclass(frozen=True)
class FormField:
    """``name`` is that of the library's setting, where there is one.

    ``choices`` maps values to labels; a text field offers them as suggestions. A label's second
    line, if any, is shown as its explanation.
    """

    name: str
    label: str
    kind: FieldKind = "text"
    hint: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    default: str = ""
    placeholder: str = ""


@dataclass(frozen=True)
class FieldRows:
    """Rows of the same fields. An empty row is hidden until the user adds it."""

    noun: str
    rows: Sequence[Sequence[FormField]]


@dataclass(frozen=True)
class FieldGroup:
    """With ``shown_if``, the group is displayed only while that field has one of those values."""

    title: str
    items: Sequence[FormField | FieldRows]
    hint: str = ""
    is_collapsed: bool = False
    shown_if: tuple[str, Sequence[str]] | None = None

    @property
    def fields(self) -> list[FormField]:
        rows = (
            row
            for item in self.items
            for row in (item.rows if isinstance(item, FieldRows) else [[item]])
        )
        return [item for row in rows for item in row]


@dataclass(frozen=True)
class Form:
    groups: Sequence[FieldGroup]
    submit_label: str

    @property
    def fields(self) -> dict[str, FormField]:
        return {item.name: item for group in self.groups for item in group.fields}


class FieldError(InputError):
    """An error that is shown beside the field called ``name``, and any ``other_names``."""

    def __init__(self, name: str, message: str, *other_names: str) -> None:
        super().__init__(message)
        self.names = name, *other_names


@contextmanager
def attribute_errors(name: str) -> Iterator[None]:
    """Show any ``InputError`` of the block beside the field called ``name``."""
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        raise FieldError(name, str(error)) from None


def get_value(values: FormValues, item: FormField) -> str:
    """Return the submitted text, or the default. Reject a choice that was not offered."""
    text = values.get(item.name, item.default).strip()
    if text and item.kind in ("select", "radio", "tariff_file") and text not in item.choices:
        raise FieldError(item.name, "choose one of the options")
    if item.kind == "number" and re.fullmatch(r"-?\d+,\d{1,2}", text):
        return text.replace(",", ".")
    return text


def collect_values(values: FormValues, fields: Sequence[FormField]) -> dict[str, Any]:
    """Return the values of ``fields`` that are not empty. Any other submitted key is ignored."""
    return {
        item.name: value
        for item in fields
        if (
            value := tuple(values.getlist(item.name))
            if item.kind == "checkbox"
            else get_value(values, item)
        )
    }


def create_settings[Kind: Settings](
    kind: type[Kind], values: FormValues, fields: Sequence[FormField], **others: Any
) -> Kind:
    """Validate those of ``fields`` that are settings of ``kind``. ``others`` override them."""
    known = [item for item in fields if item.name in kind.model_fields]
    return kind(**collect_values(values, known) | others)


def locate_errors(error: InputError | ValidationError, form: Form | None) -> dict[str, str]:
    """Return a message by field name. The key "" holds one that belongs to no field."""
    names = form.fields.keys() if form else set[str]()
    if isinstance(error, ValidationError):
        return {
            next((str(part) for part in reversed(fault["loc"]) if part in names), ""): (
                _describe_fault(fault)
            )
            for fault in error.errors()
        }
    if isinstance(error, FieldError) and names >= set(error.names):
        return dict.fromkeys(error.names, str(error))
    mentioned = re.findall(r"`([a-z_]+)", str(error))
    return {next((name for name in mentioned if name in names), ""): str(error)}


def _describe_fault(fault: ErrorDetails) -> str:
    context = fault.get("ctx", {})
    if 0 < context.get("ge", 0) < 1e-3:  # a positive minimum that only prevents division by zero
        return "enter more than 0"
    if template := _MESSAGES.get(fault["type"]):
        return template.format(**context)
    return fault["msg"].removeprefix("Value error, ")
