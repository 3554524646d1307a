"""The command that repeats a result."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadveil.errors import SettingFormatter
from loadveil.settings import Settings


@dataclass(frozen=True)
class Command:
    """``options`` are keyed by setting. A tuple repeats its option, and a path gives its name."""

    name: str
    file: Path
    options: Mapping[str, Any]

    def format_line(self, format_option: SettingFormatter) -> str:
        words = ["loadveil", self.name, self.file.name]
        for setting, value in self.options.items():
            option = format_option(setting, None)
            for text in map(_format_value, value if isinstance(value, tuple) else [value]):
                words += [f"{option}={text}"] if text.startswith("-") else [option, text]
        return shlex.join(words)


def list_options(*settings: Settings) -> dict[str, Any]:
    """Return the values that differ from the defaults, by the name of their option."""
    return {
        field.alias or name: value
        for item in settings
        for name, field in type(item).model_fields.items()
        if (value := getattr(item, name)) != field.default
    }


def _format_value(value: object) -> str:
    if isinstance(value, Path):
        return value.name
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
