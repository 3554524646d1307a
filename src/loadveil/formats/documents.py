"""Parse JSON, TOML and XML files. A damaged one raises ``InputError``."""

import json
from pathlib import Path
from typing import Any
lazy import tomllib
lazy from xml.etree import ElementTree

from pydantic import ValidationError

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.formats.text import read_text
from loadveil.settings import Settings, describe_validation_error


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}): download it again") from None


def load_toml[Model: Settings](path: Path, model: type[Model], context: object = None) -> Model:
    """Return the file as ``model``, whose validators receive ``context``."""
    try:
        return model.model_validate(tomllib.loads(read_text(path)), context=context)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe_validation_error(error)}") from None


def parse_xml(text: str, name: str) -> ElementTree.Element:
    """Return the root element. ``name`` is the file's, for error messages."""
    if len(text) > limits.MAX_MARKUP_BYTES or "<!ENTITY" in text:
        raise InputError(
            f"{name}: the XML is over 500 MB or declares entities: give a plain download"
        )
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name}: the XML is damaged ({error}): download it again") from None
