"""Assign each series of a table its role: import, export, solar or appliance."""

import re
from dataclasses import replace

from loadveil.formats.layouts import PLAIN, Layout
from loadveil.formats.normalisation.flows import is_exclusive
from loadveil.formats.readers.channels import UNRESOLVED, Role
from loadveil.formats.tables import overlap
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.native_columns import replace_unprintable
from loadveil.formats.tables.series import SeriesValues, TableSeries, format_names, list_names
from loadveil.formats.tables.vocabulary import find_unit, normalise_words, strip_unit
from loadveil.trace import RESERVED_NAMES

_SETTINGS: dict[Role, str] = {"mains": "column", "export": "export_column"}
_IMPORT_TERMS = (terms.MAINS, terms.IMPORT, terms.USE, terms.NET, terms.TOTAL, terms.AMOUNT)
_NAMED_RANKS = 4  # the terms before this one say what flowed; the rest say only "a reading"


def find_direction(text: str) -> Role | None:
    """Return the direction that a label names, if any."""
    name = normalise_words(text)
    if terms.EXPORT.search(name) and not re.search(r"\bimport", name):
        return "export"
    if terms.GENERATION.search(name) and not terms.IMPORT.search(name):
        return "generation"
    return "mains" if _rank_import_term(name) < _NAMED_RANKS else None


def _rank_import_term(name: str) -> int:
    found = (rank for rank, pattern in enumerate(_IMPORT_TERMS) if pattern.search(name))
    return next(found, len(_IMPORT_TERMS))


def is_gross_consumption(chosen: list[TableSeries]) -> bool:
    """Whether the mains is labelled as the home's own use, and solar output stands beside it."""
    labels = [normalise_words(series.label) for series in chosen if series.role == "mains"]
    return any(series.role in ("solar", "generation") for series in chosen) and all(
        _rank_import_term(label) == _IMPORT_TERMS.index(terms.USE) and not terms.NET.search(label)
        for label in labels or [""]
    )


def is_other_quantity(series: TableSeries) -> bool:
    if terms.OTHER_QUANTITY.search(normalise_words(series.label)):
        return True
    name = normalise_words(series.key if series.heading.lower() == "state" else series.heading)
    named = (
        find_unit(name)
        or _rank_import_term(name) < len(_IMPORT_TERMS) - 1
        or re.search("power|energy|electricity(?! (rate|tariff)$)", name)
    )
    return not named and bool(terms.NOT_A_READING.search(name) or terms.METER.fullmatch(name))


def assign_roles(
    found: list[TableSeries], layout: Layout, cells: SeriesValues
) -> list[TableSeries]:
    """Return the series to read, each with its role."""
    chosen = list(
        dict.fromkeys(
            replace(series, role=role)
            for role, setting in _SETTINGS.items()
            for name in getattr(cells.context.options, setting)
            for series in _find_named(name, role, found, cells)
        )
    )
    indices = {series.index for series in chosen}
    rest = [series for series in found if series.index not in indices]
    assigned = {series.role for series in chosen}
    if layout.has_circuits:
        named = [item for series in rest if (item := _assign_circuit_role(series, layout))]
        return chosen + [series for series in named if series.role not in assigned]
    candidates = _group_by_direction(rest, chosen)
    is_unlabelled = not (chosen or candidates["export"])
    if is_unlabelled and (pair := overlap.find_directions(candidates["mains"], cells)):
        cells.context.add_note("One series is the difference of two, which are import and export.")
        return [replace(pair[0], role="mains"), replace(pair[1], role="export")]
    for role, group in candidates.items():
        if group and role not in assigned:
            best = group if layout.has_disjoint_rows else _select_flow(group, role, cells)
            best = _add_routes(best, role, rest)
            actual = _classify_generation(best, found, cells) if role == "generation" else role
            chosen += [replace(item, role=actual) for item in best]
    if not any(series.role != "mains" for series in chosen):
        chosen += _find_unlabelled_export(chosen, candidates["mains"], cells)
    if not any(series.role == "mains" and find_direction(series.label) for series in chosen):
        return chosen
    return chosen + [
        series
        for series in candidates["mains"]
        if series.unit and not series.key and _is_appliance(series, chosen)
    ]


def _group_by_direction(
    rest: list[TableSeries], chosen: list[TableSeries]
) -> dict[Role, list[TableSeries]]:
    """Return the candidates for each flow. A label without a direction may be the import."""
    rest = [series for series in rest if not is_other_quantity(series)]
    candidates: dict[Role, list[TableSeries]] = {"mains": [], "export": [], "generation": []}
    has_key_directions = len({find_direction(series.key) for series in rest}) > 1
    for series in rest:
        directions = [find_direction(series.key), find_direction(series.heading)]
        if not has_key_directions and directions[0] == "mains":
            directions.reverse()  # every row is "Electric usage", whatever its columns
        candidates[directions[0] or directions[1] or "mains"].append(series)
    if any(item.role == "mains" and find_direction(item.label) == "export" for item in chosen):
        # The file names the directions from the grid's side.
        candidates["export"] = [item for item in candidates["mains"] if find_direction(item.label)]
    # Where the chosen column holds both directions, its other rows are the export.
    named_columns = {series.column for series in chosen}
    same_column = [series for series in candidates["export"] if series.column in named_columns]
    candidates["export"] = same_column or candidates["export"]
    return candidates


def _find_unlabelled_export(
    mains: list[TableSeries], candidates: list[TableSeries], cells: SeriesValues
) -> list[TableSeries]:
    """Return a series that is labelled like the import, but flows by day and stops the import."""
    headings = {series.heading for series in mains}
    for series in candidates:
        is_similar = find_direction(series.heading) or series.heading in headings
        if (
            mains
            and is_similar
            and all(item.index != series.index for item in mains)
            and not terms.REGISTER.search(strip_unit(series.label))
            and cells.is_daytime_only(series)
        ):
            exported, *imported = cells.align_series([series, *mains])
            if is_exclusive(exported, sum(imported[1:], imported[0])):
                cells.context.add_assumption(
                    f"The import stops while {series.position} flows, so that was read as export."
                )
                return [replace(series, role="export")]
    return []


def _classify_generation(
    best: list[TableSeries], found: list[TableSeries], cells: SeriesValues
) -> Role:
    """An inverter reports solar output beside its battery or load. A meter reports only export."""
    labels = [normalise_words(item.label) for item in found]
    ranks = {_rank_import_term(normalise_words(item.label)) for item in found if item.unit}
    if any(map(terms.BATTERY.search, labels)) or (
        _IMPORT_TERMS.index(terms.USE) in ranks
        and _IMPORT_TERMS.index(terms.IMPORT) in ranks
        and not any(item.key for item in best)
    ):
        return "solar"
    is_metered = all(find_direction(item.key) == "generation" for item in best)
    has_export = "export" in map(find_direction, labels)
    return "export" if is_metered and not (has_export or cells.has_sensors) else "generation"


def _is_appliance(series: TableSeries, chosen: list[TableSeries]) -> bool:
    words = terms.COUNTER.sub(" ", _get_base_label(series)).split()
    unknown_words = set(words) - set(terms.find_known_words(series.heading))
    is_unused = all(series.column != other.column for other in chosen)
    is_billed = terms.BILLED.search(normalise_words(series.heading))
    return is_unused and bool(unknown_words) and not (is_billed or find_direction(series.heading))


def _find_named(
    name: str, role: Role, found: list[TableSeries], cells: SeriesValues
) -> list[TableSeries]:
    """Return the series that ``name`` selects. Of several matches, only disjoint ones are added."""
    matches = [series for series in found if series.matches_name(name)]
    matches = matches or [series for series in found if name == str(series.column + 1)]
    if not matches:
        found = [series for series in found if not is_identifier(series, cells)] or found
        raise cells.context.make_question(
            f"it has no column of readings called {name!r}: it has {format_names(found)}",
            _SETTINGS[role],
            list_names(found),
        )
    matches = [series for series in matches if not is_other_quantity(series)] or matches
    # One column may hold both directions, in different rows.
    matches = [item for item in matches if find_direction(item.key) in (role, None)] or matches
    return _select_flow(matches, role, cells)


def _assign_circuit_role(series: TableSeries, layout: Layout) -> TableSeries | None:
    """In a table of circuits only an exact name gives a role: a ``solar_pump`` is an appliance."""
    name = strip_unit(series.heading)
    if re.fullmatch(r"mains( [1-3abc])?", name) or name == layout.mains_label:
        return replace(series, role="mains")
    if name in ("occupied", "occupancy"):
        return replace(series, role="occupied", unit=terms.WATT)
    if re.fullmatch("(grid )?export(ed)?", name):
        return replace(series, role="export")
    if series.heading in ("unresolved_mains", "unresolved_export"):
        return replace(
            series, role="mains" if name.endswith("mains") else "export", name=UNRESOLVED
        )
    if name in ("solar", "pv"):
        return replace(series, role="solar")
    other = terms.OTHER_QUANTITY.fullmatch(name) or terms.NOT_A_READING.fullmatch(name)
    reserved = series.heading in RESERVED_NAMES or re.match("unnamed|index level|stored$", name)
    if not name or other or reserved or terms.METER.fullmatch(name):
        return None
    return series if series.unit or layout.unit else None


def is_register(series: TableSeries) -> bool:
    """Whether a column is named for one rate or phase of the import, and for nothing else."""
    has_register = bool(terms.REGISTER.search(strip_unit(series.heading)))
    is_import = find_direction(series.label) in ("mains", None)
    return has_register and is_import and not _get_subject(series)


def _get_base_label(series: TableSeries) -> str:
    """A label's words without its unit and any register or phase."""
    return " ".join(terms.REGISTER.sub(" ", strip_unit(series.label)).split())


def _select_flow(group: list[TableSeries], role: Role, cells: SeriesValues) -> list[TableSeries]:
    """Return the series that add up to one flow, without any that overlaps them."""
    group = [item for item in group if not is_identifier(item, cells)] or group
    metered = [item for item in group if not terms.BILLED.search(normalise_words(item.label))]
    group = overlap.drop_coarser_series(metered or group, cells)
    controlled = [item for item in group if terms.CONTROLLED.search(normalise_words(item.label))]
    general = [item for item in group if item not in controlled]
    best = _select_best(general or controlled, role, cells)
    if controlled and general and not any(map(_is_total, best)):
        best = best + _select_best(controlled, role, cells)
    total = overlap.find_total(group, cells) if len(best) > 1 else None
    return [total] if total and total in best else best


def is_identifier(series: TableSeries, cells: SeriesValues) -> bool:
    """Whether a column without a unit is named as an identifier, or is a nonzero constant."""
    words = normalise_words(series.heading).split()
    is_reading = bool(words) and words == terms.find_known_words(series.heading)
    if is_reading or find_unit(series.heading) or is_register(series):
        return False
    texts = set(cells.table.samples[series.column])
    is_constant = len(texts) == 1 and re.search("[1-9]", texts.pop())
    return bool(is_constant or terms.IDENTIFIER.search(normalise_words(series.heading)))


def _is_total(series: TableSeries) -> bool:
    name = normalise_words(series.key if strip_unit(series.key) else series.heading)
    return bool(terms.TOTAL.search(name) or terms.MAINS.search(name))


def _add_routes(best: list[TableSeries], role: Role, found: list[TableSeries]) -> list[TableSeries]:
    """Every route of a flow, if the best series is only one of them."""
    routes = [
        series for series in found if terms.ROUTES[role].search(normalise_words(series.label))
    ]
    if not best or best[0] not in routes:
        return best
    # One route of the solar output is the export, and a column is read only once.
    return [] if role == "generation" else [item for item in routes if item.unit == best[0].unit]


def _get_subject(series: TableSeries) -> frozenset[str]:
    """Return the words of a label that are no unit, register or metering term."""
    return frozenset(_get_base_label(series).split()) - set(terms.find_known_words(series.label))


def _has_one_subject(group: list[TableSeries]) -> bool:
    return len(set(map(_get_subject, group))) == 1


def _is_one_column(group: list[TableSeries]) -> bool:
    return len({(series.column, series.unit) for series in group}) == 1


def _keep_best_ranked(
    group: list[TableSeries], role: Role, cells: SeriesValues
) -> list[TableSeries]:
    """Return the series with the best label and then, if they have one subject, the best form."""
    given = terms.UNITS.get((cells.context.options.unit or "").lower())

    def rank_label(series: TableSeries) -> tuple[object, ...]:
        name = normalise_words(series.label)
        rank = _rank_import_term(name) if role == "mains" else 0
        has_term = _rank_import_term(normalise_words(series.heading)) < len(_IMPORT_TERMS)
        is_vague = not (has_term or find_unit(series.heading))
        is_total = rank < _NAMED_RANKS and terms.TOTAL.search(name) and not cells.is_counter(series)
        return min(rank, _NAMED_RANKS), series.unit is None, is_vague, not is_total

    def rank_form(series: TableSeries) -> tuple[bool, bool, bool]:
        """The same flow may come as energy, power and a counter. Energy is what was billed."""
        unit = series.unit or given
        is_idle = any(map(cells.is_counter, group)) and cells.never_falls(series)
        is_cumulative = cells.is_counter(series) or is_idle
        is_mismatch = given is not None and (
            series.unit != given if series.unit else is_cumulative != given.is_energy
        )
        return is_mismatch, is_cumulative, not (unit and unit.is_energy)

    for get_rank in (rank_label, rank_form):
        if len(group) > 1 and (get_rank is rank_label or _has_one_subject(group)):
            best_rank = min(map(get_rank, group))
            group = [series for series in group if get_rank(series) == best_rank]
    return group


def _select_best(
    candidates: list[TableSeries], role: Role, cells: SeriesValues
) -> list[TableSeries]:
    """Return the one series of a role, or its registers or phases, which are to be added."""
    if len(candidates) == 1 or (_is_one_column(candidates) and cells.is_interleaved(candidates)):
        return candidates
    group = _keep_best_ranked(candidates, role, cells)
    if not (cells.has_sensors or all(_is_total(series) and series.key for series in group)):
        # Rows of the same column under a name that is not understood may be part of the flow.
        group = group + [
            series
            for series in candidates
            if series not in group and not find_direction(series.key)
            if series.column == group[0].column and series.unit in (group[0].unit, None)
        ]
    rates = [item for item in candidates if _is_one_column([item, group[0]])]
    if len(rates) > 1 and _is_one_column(group) and cells.is_interleaved(rates):
        return rates
    undivided = [series for series in group if _get_base_label(series) == strip_unit(series.label)]
    if _has_one_subject(group) and len(undivided) == 1:
        return undivided
    registers = {strip_unit(series.label) for series in group}
    if len(set(map(_get_base_label, group))) == 1 and len(registers) == len(group):
        return group
    if total := overlap.find_total(group, cells):
        cells.context.add_note(f"Other series add up to {total.position}, so only that was read.")
        return [total]
    if dropped := set(group) - set(overlap.drop_uninformative_series(group, cells)):
        return _select_best([item for item in candidates if item not in dropped], role, cells)
    if role == "generation":
        return []
    flow = "import" if role == "mains" else "export"
    hint = "; name any export with `export_column`" * (role == "mains")
    raise cells.context.make_question(
        f"the {flow} could be {format_names(group)}: choose with `{_SETTINGS[role]}`, "
        f"repeated to add several{hint}",
        _SETTINGS[role],
        list_names(group),
    )


def make_appliance_name(series: TableSeries, layout: Layout) -> str:
    if series.name is not None:
        return series.name
    if layout is PLAIN and find_unit(series.heading) in (None, terms.WATT):
        return replace_unprintable(series.heading)
    name = re.sub(r"\d{5,}", "", strip_unit(series.heading)).strip().replace(" ", "_")
    return name if name and name not in RESERVED_NAMES else f"circuit_{series.column + 1}"
