"""The utilities' tables that can be written: what each column and title line holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from loadveil.formats.tables.vocabulary import KILOWATT_HOUR, WATT, Unit, normalise_words


class Choice(NamedTuple):
    """Fixed text: the first of ``options`` that the input uses, or else the first."""

    options: tuple[str, ...]


class DirectionLabel(NamedTuple):
    """The labels of import rows and of export rows, in a table that has a row for each."""

    mains: Choice
    export: Choice


def _make_choice(*options: str) -> Choice:
    return Choice(options)


type FieldRole = (
    Literal["start", "end", "revision", "minutes", "mains", "export", "net", "value"]
    | Literal["cost", "import_cost", "export_credit", "cost_pence", "standing_pence"]
    | Literal["customer_name", "address", "account_number", "meter_number", "serial_number"]
    | Literal["last_start", "section", "notice", "blank"]
    | Choice
    | DirectionLabel
)
"""``value`` is the reading in a row's own direction. A ``section`` line opens each day."""


@dataclass(frozen=True)
class TableDialect:
    """Patterns match whole names, as ``normalise_words`` spells them. The first is required."""

    name: str
    columns: Mapping[str, FieldRole]
    titles: Mapping[str, FieldRole] = field(default_factory=dict)
    dates: str = "mdy"
    unit: Unit = KILOWATT_HOUR
    has_true_ends: bool = False
    """Whether an end time shows a clock change, and is not just the start plus the step."""

    def match_header(self, names: list[str]) -> list[FieldRole] | None:
        """Return each column's role, or None unless every named column is known."""
        required = next(iter(self.columns))
        if not any(re.fullmatch(required, normalise_words(name)) for name in names):
            return None
        roles = [find_role(self.columns, name) if name else "blank" for name in names]
        known = [role for role in roles if role is not None]
        has_time, has_value = {"start", "end"} & {*known}, {"mains", "export", "value"} & {*known}
        return known if len(known) == len(roles) and has_time and has_value else None


def find_role(roles: Mapping[str, FieldRole], name: str) -> FieldRole | None:
    words = normalise_words(name)
    return next((role for pattern, role in roles.items() if re.fullmatch(pattern, words)), None)


_KWH = _make_choice("kWh")
_CUSTOMER: Mapping[str, FieldRole] = {
    "name": "customer_name",
    "address": "address",
    "account number": "account_number",
    "meter number": "meter_number",
}
_SCE_TITLES: Mapping[str, FieldRole] = {
    "for location": "address",
    "type of readings": _make_choice("Electricity"),
    "(energy usage|meter reading|summary of electric power usage) information": "blank",
    "detailed usage": "blank",
    "your download will contain .*": "notice",
    "start date": "start",
    "data for period starting": "section",
}
NIGHT_REGISTERS = frozendict(Day="Night", Dag="Nacht")
"""A label that ends in a key ends in its value at night and at weekends."""

DIALECTS = (
    TableDialect(
        "PG&E",
        {
            "type": _make_choice("Electric usage"),
            "date|start time": "start",
            "end time": "end",
            "(usage|import)( kwh)?": "mains",
            "export( kwh)?": "export",
            "units": _KWH,
            "(total )?cost": "cost",
            "(total )?import cost": "import_cost",
            "(total )?export credit": "export_credit",
            "notes": "blank",
        },
        {**_CUSTOMER, "service": _make_choice("Service 1")},
    ),
    TableDialect(
        "SCE",
        {
            "energy (consumption|delivered|received) time period( start)?|date": "start",
            "energy consumption time period end": "end",
            "(usage )?(delivered ?)?(real energy in kwh ?)+|delivered": "mains",
            "(usage )?received ?(real energy in kwh ?)*": "export",
            "reading quality": "blank",
        },
        _SCE_TITLES,
    ),
    TableDialect(
        "SDG&E",
        {
            "meter number": "meter_number",
            "date|start time": "start",
            "duration": "minutes",
            "consumption": "mains",
            "generation": "export",
            "net": "net",
        },
        {
            **_CUSTOMER,
            "disclaimer": "notice",
            "title": _make_choice("CSV Export Electric Meter(s)"),
            "resource": _make_choice("Electric"),
            "interval uom": _make_choice("Minute(s)"),
            "reading start|total duration": "start",
            "reading end": "last_start",
            "total usage": "net",
            "uom": _KWH,
        },
    ),
    TableDialect(
        "Smart Meter Texas",
        {
            "esiid": "meter_number",
            "usage date|usage start time": "start",
            "usage end time": "end",
            "revision date": "revision",
            "usage kwh": "value",
            "estimated actual": _make_choice("A"),
            "consumption surplus ?generation": DirectionLabel(
                _make_choice("Consumption"), _make_choice("Surplus Generation")
            ),
        },
    ),
    TableDialect(
        "ESB Networks",
        {
            "mprn": "meter_number",
            "meter serial number": "serial_number",
            "read value": "value",
            "read type": DirectionLabel(
                _make_choice("Active Import Interval (kWh)", "Active Import Interval (kW)"),
                _make_choice("Active Export Interval (kWh)", "Active Export Interval (kW)"),
            ),
            "read date and end time": "end",
        },
        dates="dmy",
    ),
    TableDialect(
        "Octopus",
        {
            "consumption kwh": "mains",
            "estimated cost inc tax p": "cost_pence",
            "standing charge inc tax p": "standing_pence",
            "start": "start",
            "end": "end",
        },
        dates="dmy",
    ),
    TableDialect(
        "Enedis",
        {"horodate": "end", "valeur": "mains"},
        {
            "identifiant prm": "meter_number",
            "type de donnees": _make_choice("Courbe de charge"),
            "date de debut": "start",
            "date de fin": "end",
            "grandeur physique": _make_choice("Energie active"),
            "grandeur metier": _make_choice("Consommation"),
            "etape metier": _make_choice("Comptage Brut"),
            "unite": _make_choice("W"),
            "pas en minutes": "minutes",
        },
        dates="dmy",
        unit=WATT,
    ),
    TableDialect(
        "Fluvius",
        {
            "register": DirectionLabel(
                _make_choice("Afname Dag", "Offtake Day", "Afname Actief"),
                _make_choice("Injectie Dag", "Injection Day", "Injectie Actief"),
            ),
            "(from|van) (date|datum|time|tijdstip)": "start",
            "(until|tot) (date|datum|time|tijdstip)": "end",
            "ean( code)?": "meter_number",
            "meter": "serial_number",
            "meter ?type": _make_choice("Digitale meter", "Digital meter", "AMR-meter"),
            "volume": "value",
            "unit|eenheid": _KWH,
            "validation status": _make_choice("Read", "Validated"),
            "validatiestatus": _make_choice("Uitgelezen", "Gevalideerd"),
            "description|omschrijving": "blank",
        },
        dates="dmy",
        has_true_ends=True,
    ),
)
