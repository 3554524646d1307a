"""Write a meter as a utility's table.

Every row is generated from the meter. The input supplies only formats and the order of rows, so
its gaps, flags, notes and unknown lines cannot pass through.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.tables.vocabulary import KILOWATT, WATT, Unit
from loadveil.formats.writers.clock_changes import RowLabels, label_rows
from loadveil.formats.writers.dialects import NIGHT_REGISTERS, Choice, DirectionLabel, FieldRole
from loadveil.formats.writers.identifiers import Identifiers, mask_identifier
from loadveil.formats.writers.number_format import NumberFormat
from loadveil.formats.writers.template import TableTemplate, select_option
from loadveil.formats.writers.time_format import TimeFormat
from loadveil.formats.writers.titles import find_title_role, format_titles
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, Mask, is_weekend
from loadveil.tariff import Tariff
from loadveil.trace import Trace

_NOTICE = "Rewritten by Loadveil: these are not the meter's own readings."
_COST_ROLES = ("cost", "import_cost", "export_credit", "cost_pence", "standing_pence")
_DAY_REGISTER_HOURS = 15


class _TableRows(NamedTuple):
    """The rows to write. ``amounts`` holds the readings and costs, by role."""

    start_s: Ints
    wall_start_s: Ints
    wall_end_s: Ints
    is_export: Mask
    amounts: dict[FieldRole, Floats]


@dataclass(frozen=True)
class TableWriter:
    """Writes in the layout of ``template``. ``clock`` is the times' zone, if not the home's."""

    template: TableTemplate
    identifiers: Identifiers
    clock: str | None = None

    suffixes = (".csv", ".txt", ".tsv")

    def list_notes(self, meter: Trace, tariff: Tariff | None) -> list[str]:
        is_unpriced = tariff is None and any(role in _COST_ROLES for role in self.template.roles)
        notes = {
            "The cost columns are empty: add `tariff` to fill them.": is_unpriced,
            "This layout nets import against export in each row, so the totals within a month are "
            "approximate.": self.template.is_signed,
        }
        return [note for note, applies in notes.items() if applies]

    def format_meter(self, meter: Trace, tariff: Tariff | None) -> str:
        template = self.template
        if template.is_signed:
            meter = _net_flows(meter)
        elif meter.export_kwh and not template.has_export_field:
            raise InputError(
                f"this {template.dialect.name} layout has no field for export: leave out "
                "`export_file`, or choose another `format`"
            )
        grid = replace(meter.grid, zone=self.clock or meter.zone)
        rows = self._build_rows(meter, grid, tariff)
        columns = [
            [
                cell.replace_text(text, template.separator)
                for text in self._format_column(role, texts, rows, grid)
            ]
            for role, texts, cell in zip(
                template.roles, template.columns, template.prototype, strict=False
            )
        ]
        lines = list(map(template.separator.join, zip(*columns, strict=True)))
        return "\n".join([*self._add_headings(lines, rows, grid), ""])

    @cached_property
    def _unit(self) -> Unit:
        role = self.template.label_role
        labels = set(self.template.list_texts(role)) if role else set()
        is_power = role and select_option(role.mains, labels).lower().endswith("(kw)")
        return KILOWATT if is_power else self.template.dialect.unit

    @cached_property
    def _value_format(self) -> NumberFormat:
        cells = " ".join(self.template.list_texts("mains", "export", "value")).split()
        return NumberFormat.detect(cells, 0 if self._unit == WATT else 2)

    def _detect_time_format(self, texts: list[str]) -> TimeFormat:
        if time_format := TimeFormat.detect(texts, self.template.date_order):
            return time_format
        raise InputError("the input's times cannot be imitated: give the file as it was downloaded")

    def _label_rows(self, stamps: Grid) -> RowLabels:
        """Label the intervals of ``stamps`` in the way that the input's import rows are."""
        template = self.template
        series = np.flatnonzero(~template.is_export)[:: template.time_direction]
        stamp_texts = template.columns[template.roles.index(template.stamp_role)]
        if self._detect_time_format(stamp_texts).is_absolute:
            series = series[:0]  # offsets leave nothing to imitate at a clock change
        is_filled = np.array(template.list_texts("mains", "value")) != ""
        return label_rows(stamps, template.wall_s[series], is_filled[series])

    def _build_rows(self, meter: Trace, grid: Grid, tariff: Tariff | None) -> _TableRows:
        template, step_s, direction = self.template, grid.step_s, self.template.time_direction
        stamp_delay_s = step_s * (template.stamp_role == "end")
        wall_s, row = self._label_rows(replace(grid, start_s=grid.start_s + stamp_delay_s))

        def sum_by_row(values: Floats) -> Floats:
            is_known = np.bincount(row, ~np.isnan(values), len(wall_s)) > 0
            return np.where(is_known, np.bincount(row, np.nan_to_num(values), len(wall_s)), np.nan)

        amounts = {
            role: sum_by_row(values)
            for role, values in self._compute_amounts(meter, tariff).items()
        }
        interval = np.full(len(wall_s), -1)
        interval[row] = np.arange(grid.count)
        wall_start_s = wall_s - stamp_delay_s
        wall_end_s = wall_start_s + step_s
        if template.dialect.has_true_ends:
            wall_end_s = replace(grid, start_s=grid.start_s + step_s).local_s[interval]
        flows: list[FieldRole] = ["mains"]
        if "value" in template.roles and meter.export is not None:
            flows.append("export")
        is_written = [~np.isnan(amounts[flow]) | (interval < 0) for flow in flows]
        flow_index, index = np.argwhere(is_written).T
        order = np.lexsort(
            (
                direction * index,
                flow_index != template.is_export[0],
                direction * self._number_blocks(wall_start_s)[index],
            )
        )
        index, is_export = index[order], flow_index[order] == 1
        amounts = {role: values[index] for role, values in amounts.items()}
        amounts["value"] = np.where(is_export, amounts["export"], amounts["mains"])
        return _TableRows(
            grid.epoch_s[interval[index]],
            wall_start_s[index],
            wall_end_s[index],
            is_export,
            amounts,
        )

    def _number_blocks(self, wall_s: Ints) -> Ints:
        """Return each row's block. The directions alternate by row, by day, or only once."""
        template = self.template
        switch_count = np.count_nonzero(np.diff(template.is_export))
        if switch_count > np.count_nonzero(template.is_export) / 4:
            return np.arange(len(wall_s))
        return np.zeros_like(wall_s) if switch_count == 1 else wall_s // DAY_S

    def _compute_amounts(self, meter: Trace, tariff: Tariff | None) -> dict[FieldRole, Floats]:
        """Return each interval's rounded readings in the table's unit, and their costs."""
        missing = np.full(len(meter), np.nan)
        per_w = (meter.step_s if self._unit.is_energy else 1) / self._unit.scale
        mains, export = (
            self._value_format.round_values(per_w * (missing if watts is None else watts))
            for watts in (meter.mains, meter.export)
        )
        buy, sell = (
            tariff.prices(meter.grid, np.zeros(len(meter), bool)) if tariff else (missing, missing)
        )
        kwh_per_unit = meter.grid.kwh_per_w / per_w
        cost, credit = mains * buy * kwh_per_unit, np.nan_to_num(export) * sell * kwh_per_unit
        net = mains - np.nan_to_num(export)
        daily_charge = tariff.daily_charge if tariff else np.nan
        return {
            "mains": net if self.template.is_signed else mains,
            "export": export,
            "net": net,
            "import_cost": cost,
            "export_credit": credit,
            "cost": cost - credit,
            "cost_pence": 100 * cost,
            "standing_pence": np.full(len(meter), 100 * daily_charge * meter.step_s / DAY_S),
        }

    def _format_column(
        self, role: FieldRole, texts: list[str], rows: _TableRows, grid: Grid
    ) -> list[str]:
        if isinstance(role, DirectionLabel):
            return self._format_labels(role, texts, rows)
        if role in _COST_ROLES:
            return NumberFormat.detect(texts, 2).format_values(rows.amounts[role])
        if role in rows.amounts:
            return self._value_format.format_values(rows.amounts[role])
        if role not in ("start", "end", "revision"):
            return [self._format_constant(role, texts, grid)] * len(rows.start_s)
        time_format = self._detect_time_format(texts)
        start_s, end_s = rows.wall_start_s, rows.wall_end_s
        if time_format.is_absolute:
            start_s, end_s = rows.start_s, rows.start_s + grid.step_s
        if role == "revision":
            start_s = (start_s // DAY_S + 1) * DAY_S
        if role == "end":
            has_inclusive_ends = any(re.fullmatch(r"\d\d?:59(:00)?", text) for text in texts)
            start_s = end_s - 60 * has_inclusive_ends
        return time_format.format_times(grid.zone, start_s, end_s)

    def _format_constant(self, role: FieldRole, texts: list[str], grid: Grid) -> str:
        if isinstance(role, Choice):
            return select_option(role, set(texts))
        if role in Identifiers.model_fields:
            given: str | None = getattr(self.identifiers, str(role))
            return mask_identifier(texts[0]) if given is None else given
        if role == "minutes" and any(texts):
            return f"{grid.step_s / 60:g}"
        return _NOTICE if role == "notice" else ""

    def _format_labels(self, role: DirectionLabel, texts: list[str], rows: _TableRows) -> list[str]:
        """Label each row's direction and, where the meter has two registers, its day or night."""
        day_texts = texts
        for day, night in NIGHT_REGISTERS.items():
            day_texts = [re.sub(f"(?i){night}$", day, text) for text in day_texts]
        mains = select_option(role.mains, set(day_texts))
        export = role.export.options[
            [option.lower() for option in role.mains.options].index(mains.lower())
        ]
        register = mains.rpartition(" ")[2]
        labels = np.where(rows.is_export, export, mains)
        if register.title() not in NIGHT_REGISTERS:
            return list(map(str, labels))
        starts_early = (np.array(texts)[self.template.wall_s % DAY_S // HOUR_S == 6] == mains).any()
        date, second = np.divmod(rows.wall_start_s - (6 if starts_early else 7) * HOUR_S, DAY_S)
        is_night = (second >= _DAY_REGISTER_HOURS * HOUR_S) | is_weekend(date)
        night = NIGHT_REGISTERS[register.title()]
        return [
            f"{label.rpartition(' ')[0]} {night}" if is_night_row else str(label)
            for label, is_night_row in zip(labels, is_night, strict=True)
        ]

    def _add_headings(self, lines: list[str], rows: _TableRows, grid: Grid) -> list[str]:
        """Put the title and header before ``lines``, and before each section if there are any."""
        template, titles = self.template, self.template.titles
        times_s = {
            "start": rows.wall_start_s.min(),
            "last_start": rows.wall_start_s.max(),
            "end": rows.wall_end_s.max(),
        }
        net = np.nansum(rows.amounts["net"], keepdims=True)

        def format_value(role: FieldRole, text: str) -> str:
            if role == "net":
                number_format = NumberFormat.detect([text], self._value_format.decimals)
                return number_format.format_values(net)[0]
            if not isinstance(role, str) or role not in times_s:
                return self._format_constant(role, [text], grid)
            time_format = TimeFormat.detect([text], template.date_order)
            if time_format is None or time_format.is_absolute:
                return ""
            day_count = math.ceil((times_s["end"] - times_s["start"]) / DAY_S)
            return time_format.format_times(None, np.array([times_s[role]]), day_count=day_count)[0]

        has_sections = bool(titles) and find_title_role(template, titles[-1]) == "section"
        output = list(
            format_titles(template, titles[:-1] if has_sections else titles, format_value)
        )
        if not has_sections:
            return [*output, template.headers["mains"], *lines]
        section = 2 * (rows.wall_start_s // DAY_S) + rows.is_export
        edges = [0, *(np.flatnonzero(np.diff(section)) + 1), len(lines)]
        for first, last in pairwise(edges):
            times_s["section"] = section[first] // 2 * DAY_S
            output += format_titles(template, titles[-1:], format_value)
            output += [
                template.headers["export" if rows.is_export[first] else "mains"],
                *lines[first:last],
            ]
            output.append(template.separator * (len(titles[-1]) - 1))
        return output


def _net_flows(meter: Trace) -> Trace:
    """Return ``meter`` with one direction in each interval, and each month's totals unchanged."""
    month = meter.grid.month - meter.grid.month.min()
    flows = []
    for watts, signed_w in zip(
        meter.unlabelled().columns.values(), (meter.net_w, -meter.net_w), strict=False
    ):
        net_w = np.maximum(signed_w, 0)
        before_w, after_w = (np.bincount(month, np.nan_to_num(flow)) for flow in (watts, net_w))
        flows.append(net_w * (before_w / np.where(after_w > 0, after_w, 1))[month])
    return Trace(meter.grid, flows[0], None if meter.export is None else flows[1])
