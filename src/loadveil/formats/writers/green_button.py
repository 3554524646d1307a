"""Write a Green Button (NAESB ESPI) feed: one usage point, and one block for each local day."""

import calendar
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from html import escape
from typing import NamedTuple, Self

import numpy as np

from loadveil.formats.writers.identifiers import Identifiers
from loadveil.formats.writers.number_format import NumberFormat
from loadveil.grid import DAY_S, HOUR_S, QUARTER_S, Grid, to_local_datetime
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts

_NAMESPACES = frozendict(atom="http://www.w3.org/2005/Atom", espi="http://naesb.org/espi")
_FLOWS = frozendict(mains=(1, "Energy Delivered"), export=(19, "Energy Received"))
_USAGE_POINT = "RetailCustomer/1/UsagePoint/1"
_CLOCK = "LocalTimeParameters/1"
_TITLE = "Rewritten by Loadveil: not the meter's own readings"
_NO_RULE = "FFFFFFFF"
_COST_UNITS = 100_000  # ESPI counts money in hundred-thousandths
_ISO_CURRENCIES = frozendict({"$": 840, "€": 978, "£": 826})


class _Resource(NamedTuple):
    """One entry of the feed. ``related`` holds the paths that it links to."""

    tag: str
    path: str
    title: str
    elements: str
    related: Sequence[str] = ()


@dataclass(frozen=True)
class GreenButtonWriter:
    """The fields after ``identifiers`` are an input's layout. A prefix is empty or ends in ":"."""

    identifiers: Identifiers
    atom_prefix: str = ""
    espi_prefix: str = ""
    power_of_ten: int = 0
    has_cost: bool = False
    has_quality: bool = False
    has_local_epoch: bool = False
    """Whether times count from 1970 on the wall clock, as SDG&E's do against the standard."""

    suffixes = (".xml",)

    @classmethod
    def parse(cls, text: str, identifiers: Identifiers) -> Self | None:
        """Return a writer with the layout of ``text``, or None if that is not a feed."""
        atom, espi = (
            re.search(rf"<(\w+:)?{tag}[\s>]", text) for tag in ("feed", "IntervalReading")
        )
        if not (atom and espi):
            return None

        def find_value(tag: str) -> str:
            found = re.search(rf"<(?:\w+:)?{tag}>\s*([\w-]*)", text)
            return found[1] if found else ""

        def select_prefix(found: re.Match[str], conventional: str) -> str:
            return found[1] if re.fullmatch(rf"(ns\d\d?|{conventional}):", found[1] or "") else ""

        power = find_value("powerOfTenMultiplier")
        return cls(
            identifiers,
            select_prefix(atom, "atom"),
            select_prefix(espi, "espi"),
            int(power) if power in ("-1", "-2", "-3") else 0,
            bool(find_value("cost")),
            bool(find_value("quality")),
            (find_value("tzOffset"), find_value("dstStartRule").upper()) == ("0", "360E2000")
            and find_value("start").isdecimal()
            and int(find_value("start")) % DAY_S == 0,
        )

    def list_notes(self, meter: Trace, tariff: Tariff | None) -> list[str]:
        return ["The costs are left out: add `tariff` to include them."] * (
            self.has_cost and not tariff
        )

    def format_meter(self, meter: Trace, tariff: Tariff | None) -> str:
        updated = f"{to_local_datetime(meter.grid.end_s, None):%Y-%m-%dT%H:%M:%SZ}"
        atom, espi, entries = self.atom_prefix, self.espi_prefix, ""
        resources = self._generate_resources(meter, tariff if self.has_cost else None)
        for tag, path, title, elements, related in resources:
            content = f"<{espi}{tag} {_declare_namespace(espi, 'espi')}>{elements}</{espi}{tag}>"
            entry = self._format_metadata(path, title, updated, related)
            entry += _format_elements(atom, content=content)
            entries += _format_elements(atom, entry=entry) + "\n"
        metadata = self._format_metadata("Batch/1", _TITLE, updated, [])
        feed = f"<{atom}feed {_declare_namespace(atom, 'atom')}>{metadata}\n{entries}</{atom}feed>"
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{feed}\n'

    def _format_metadata(self, path: str, title: str, updated: str, related: Sequence[str]) -> str:
        links = [
            ("self", path),
            ("up", path.rpartition("/")[0]),
            *(("related", item) for item in related),
        ]
        identifier = uuid.uuid5(uuid.NAMESPACE_URL, f"{path}/{updated}").urn
        return "".join(
            f'<{self.atom_prefix}link rel="{relation}" href="/espi/1_1/resource/{target}"/>'
            for relation, target in links
        ) + _format_elements(
            self.atom_prefix,
            id=identifier,
            title=escape(title, quote=False),
            published=updated,
            updated=updated,
        )

    def _format_espi(self, **elements: object) -> str:
        return _format_elements(self.espi_prefix, **elements)

    def _generate_resources(self, meter: Trace, tariff: Tariff | None) -> Iterator[_Resource]:
        grid = meter.grid
        category = self._format_espi(ServiceCategory=self._format_espi(kind=0))
        related = [f"{_USAGE_POINT}/MeterReading", *[_CLOCK] * bool(grid.zone)]
        yield _Resource("UsagePoint", _USAGE_POINT, self.identifiers.address, category, related)
        if grid.zone:
            yield _Resource("LocalTimeParameters", _CLOCK, "Local time", self._format_clock(grid))
        prices = tariff.prices(grid, np.zeros(grid.count, bool)) if tariff else (None, None)
        channels = meter.unlabelled().columns.items()
        for (channel, watts), price in zip(channels, prices, strict=False):
            flow, title = _FLOWS[channel]
            path, kind = f"{_USAGE_POINT}/MeterReading/{flow}", f"ReadingType/{flow}"
            yield _Resource("MeterReading", path, title, "", [f"{path}/IntervalBlock", kind])
            reading_type = self._format_espi(
                accumulationBehaviour=4,  # energy per interval
                commodity=1,  # electricity
                currency=_ISO_CURRENCIES.get(tariff.currency) if tariff else None,
                dataQualifier=12,  # normal
                flowDirection=flow,
                intervalLength=grid.step_s,
                kind=12,  # energy
                powerOfTenMultiplier=self.power_of_ten,
                uom=72,  # Wh
            )
            yield _Resource("ReadingType", kind, title, reading_type)
            for number, block in enumerate(self._format_blocks(grid, watts, price), start=1):
                yield _Resource("IntervalBlock", f"{path}/IntervalBlock/{number}", title, block)

    def _format_blocks(self, grid: Grid, watts: Watts, price: Watts | None) -> Iterator[str]:
        scale = 10**-self.power_of_ten
        values = NumberFormat(0).round_values(watts * grid.step_s / HOUR_S * scale)
        costs = values / scale / 1000 * _COST_UNITS * (np.nan if price is None else price)
        start_s = grid.local_s if self.has_local_epoch else grid.epoch_s
        rows = np.flatnonzero(~np.isnan(values))
        for day in np.split(rows, np.flatnonzero(np.diff(grid.day[rows])) + 1) if len(rows) else ():
            first_s = start_s[day[0]] - self.has_local_epoch * (start_s[day[0]] % DAY_S)
            lines = [
                self._format_espi(
                    interval=self._format_espi(
                        duration=start_s[day[-1]] + grid.step_s - first_s, start=first_s
                    )
                )
            ]
            for row in day:
                reading = self._format_espi(
                    cost=None if np.isnan(costs[row]) else round(costs[row]),
                    ReadingQuality=self._format_espi(quality=0)
                    if self.has_quality
                    else None,  # valid
                    timePeriod=self._format_espi(duration=grid.step_s, start=start_s[row]),
                    value=int(values[row]),
                )
                lines.append(self._format_espi(IntervalReading=reading))
            yield "\n".join(lines)

    def _format_clock(self, grid: Grid) -> str:
        """Return the zone's rules, from its clock changes in the year before the grid's end."""
        year = replace(grid, start_s=grid.end_s - 371 * DAY_S, step_s=DAY_S, count=371).with_step(
            QUARTER_S
        )
        offsets_s = year.local_s - year.epoch_s
        rules = {
            bool(offsets_s[index + 1] > offsets_s[index]): _encode_rule(
                to_local_datetime(year.local_s[index] + QUARTER_S, None)
            )
            for index in np.flatnonzero(np.diff(offsets_s))
        }
        if len(rules) < 2:
            rules, offsets_s = {True: _NO_RULE, False: _NO_RULE}, offsets_s[-1:]
        return self._format_espi(
            dstEndRule=rules[False],
            dstOffset=np.ptp(offsets_s),
            dstStartRule=rules[True],
            tzOffset=0 if self.has_local_epoch else offsets_s.min(),
        )


def _encode_rule(change: datetime) -> str:
    """Return ESPI's bit field for "the nth, or last, such weekday of this month at this time"."""
    is_last = change.day + 7 > calendar.monthrange(change.year, change.month)[1]
    operator = 7 if is_last else 2 + (change.day - 1) // 7
    fields = change.month << 28 | operator << 25 | change.isoweekday() << 17 | change.hour << 12
    return f"{fields | change.minute * 60:08X}"


def _declare_namespace(prefix: str, name: str) -> str:
    return f'xmlns{prefix and ":" + prefix[:-1]}="{_NAMESPACES[name]}"'


def _format_elements(prefix: str, /, **elements: object) -> str:
    """Return an element for each value but None, in the order given, which the schema fixes."""
    return "".join(
        f"<{prefix}{tag}>{value}</{prefix}{tag}>"
        for tag, value in elements.items()
        if value is not None
    )
