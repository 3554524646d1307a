"""Tariffs from a name, a short inline form or a file."""

import re
from pathlib import Path

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.outputs import PathLike, parse_path
from loadveil.tariff import PRESETS, Tariff
lazy from loadveil.formats.documents import load_json
lazy from loadveil.formats.tariffs.price_series import read_prices
lazy from loadveil.formats.tariffs.price_units import parse_price
lazy from loadveil.formats.tariffs.schedules import parse_inline_tariff
lazy from loadveil.formats.tariffs.toml_form import list_price_files, load_toml_tariff
lazy from loadveil.formats.tariffs.urdb import parse_urdb_tariff

_PRICE_LIST_KEYS = ("results", "records", "data")  # Octopus, Energi Data Service and aWATTar


def load_tariff(spec: Tariff | PathLike | float, zone: str | None = None) -> Tariff:
    """The tariff that ``spec`` names. ``zone`` is the home's, for a price file in local time.

    ``spec`` is a preset's name, a price, bands such as ``0.10,17-21=0.35``, or a file: TOML,
    OpenEI URDB JSON, or dynamic prices.
    """
    if isinstance(spec, Tariff):
        return spec
    text = str(spec).strip()
    if not isinstance(spec, Path) and text.lower() in PRESETS:
        return PRESETS[text.lower()]
    if isinstance(spec, Path) or re.search(r"(?i)/(?!kwh\b)|\\|\.[a-z]{2,}$", text):
        return _load_file(parse_path(text), zone)
    if re.match(r"[$£€]?-?[\d.]", text) or parse_price(text.partition(",")[0]):
        return parse_inline_tariff(text)
    raise InputError(
        f"unknown tariff {text!r}: give {', '.join(PRESETS)}, a price such as 0.25, "
        "bands such as 0.10,17-21=0.35, or a file"
    )


def list_tariff_inputs(spec: str | Path | None) -> list[Path]:
    """Every file that loading ``spec`` may open, for ``outputs.check_output``."""
    if spec is None:
        return []
    if (path := parse_path(str(spec).strip())).suffix.lower() != ".toml":
        return [path]
    _check_file(path)
    return [path, *list_price_files(path)]


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such tariff file")
    if path.stat().st_size > limits.MAX_TARIFF_BYTES:
        raise InputError(f"{path} is over 100 MB: give the prices of a shorter period")


def _load_file(path: Path, zone: str | None) -> Tariff:
    _check_file(path)
    if path.suffix.lower() == ".toml":
        return load_toml_tariff(path, zone)
    if path.suffix.lower() == ".json":
        document = load_json(path)
        if not isinstance(document, dict) or document.keys().isdisjoint(_PRICE_LIST_KEYS):
            return parse_urdb_tariff(document, path)
    return read_prices(path, zone)
