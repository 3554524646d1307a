"""Resolve a home's gridded flows to import, export and solar, with the usual signs."""

import numpy as np

from loadveil.formats.readers.channels import ReadContext, Role
from loadveil.grid import DAY_S, Floats, Grid
from loadveil.trace import Trace

type Columns = dict[tuple[Role, str], Floats]
_MAX_PLAUSIBLE_W = 1e6


def build_trace(grid: Grid, columns: Columns, is_gross: bool, context: ReadContext) -> Trace:
    flows = {role: watts for (role, _), watts in columns.items() if role != "appliance"}
    appliances = {name: watts for (role, name), watts in columns.items() if role == "appliance"}
    if "mains" not in flows:
        raise context.make_error(
            "it holds no import from the grid: give the import's file, "
            "or name its column with `column`"
        )
    if np.isnan(np.fmax.reduce(flows["mains"])):
        raise context.make_error("every reading is empty: download a period that has readings")
    flows = {role: _drop_implausible(watts, context) for role, watts in flows.items()}
    mains, export, solar = flows["mains"], flows.get("export"), flows.get("solar")
    if export is not None and np.fmax.reduce(export) <= 0 > np.fmin.reduce(export):
        context.add_note("The export is written as negative numbers.")
        export = np.abs(export)
    generation = np.abs(flows["generation"]) if "generation" in flows else None
    if solar is not None and np.fmax.reduce(solar) <= 0:
        solar = np.abs(solar)
    if is_net := np.fmin.reduce(mains) < 0:
        mains = mains * _find_import_sign(
            grid, mains, generation if solar is None else solar, context
        )
    if generation is not None:
        if export is None and not is_net and is_exclusive(generation, mains):
            context.add_note(
                "The import stops while the generation flows, so that was read as export."
            )
            export = generation
        else:
            context.add_note("The generation was read as solar output (see `export_column`).")
            solar = generation
    if is_gross and solar is not None and not (is_net or _is_import(mains, export)):
        mains, export = _derive_flows(mains, solar, export, context)
    if is_net:
        context.add_note("The readings are a net flow: what is below zero was read as export.")
        reverse_w = np.maximum(-mains, 0.0) + 0.0
        mains = np.maximum(mains, 0.0)
        export = reverse_w if export is None else np.fmax(export, reverse_w)
    return Trace(grid, mains, export, solar, flows.get("occupied"), appliances)


def _find_import_sign(
    grid: Grid, net_w: Floats, solar_w: Floats | None, context: ReadContext
) -> int:
    """Return -1 if a signed flow is positive for export, as many inverters write it, or else 1."""
    if context.options.positive:
        return 1 if context.options.positive == "import" else -1
    if grid.days > 1 and np.fmax.reduce(net_w) <= 0:
        reason = "no reading is above zero"
    else:
        rows = slice(30 * DAY_S // grid.step_s)
        hour, net_w = grid[rows].hour, net_w[rows]
        night_w, noon_w = net_w[hour < 4], net_w[(hour >= 10) & (hour < 15)]
        is_inverted = (night_w < 0).sum() > 0.9 * np.isfinite(night_w).sum()
        if not (grid.zone and is_inverted and (noon_w > 0).any()):
            return 1
        if solar_w is not None:
            is_sunny = solar_w[rows] > np.fmax.reduce(solar_w[rows]) / 2
            if (net_w[is_sunny] > 0).sum() > 0.9 * is_sunny.sum():
                context.add_assumption(
                    "The flow is positive in sunshine and negative at night, so positive values "
                    "were read as export (see `positive`)."
                )
                return -1
        reason = "the readings are negative at night"
    raise context.make_question(
        f"{reason}: add `positive=export` if the import is written as negative numbers, or else "
        "`positive=import`",
        "positive",
        ("export", "import"),
    )


def _is_import(consumption_w: Floats, export_w: Floats | None) -> bool:
    return export_w is not None and is_exclusive(export_w, consumption_w)


def _derive_flows(
    consumption_w: Floats, solar_w: Floats, export_w: Floats | None, context: ReadContext
) -> tuple[Floats, Floats]:
    """Return the import and export of a home whose file gives its gross consumption."""
    net_w = consumption_w - np.nan_to_num(solar_w)
    if export_w is None:
        export_w = np.maximum(-net_w, 0.0) + 0.0
        formula = "Import and export were derived from consumption minus solar in each interval"
    else:
        formula = "The import was derived as consumption minus solar plus export"
    context.add_assumption(f"{formula}. If the consumption is the import, name it with `column`.")
    return np.maximum(net_w + np.nan_to_num(export_w), 0.0), export_w


def _drop_implausible(watts: Floats, context: ReadContext) -> Floats:
    maximum = np.fmax(np.fmax.reduce(watts), -np.fmin.reduce(watts))
    if not maximum > _MAX_PLAUSIBLE_W:
        return watts
    is_implausible = np.abs(watts) > _MAX_PLAUSIBLE_W
    if is_implausible.sum() > max((~np.isnan(watts)).sum() // 100, 1):
        raise context.make_question(
            f"the readings reach {maximum / 1000:,.0f} kW, too much for a home: check the unit "
            "(`unit`) and whether they are a running total (`values`)",
            "unit",
            ("Wh", "W", "kWh", "kW"),
        )
    context.count_repair("readings above 1,000 kW were left as gaps", is_implausible.sum())
    return np.where(is_implausible, np.nan, watts)


def is_exclusive(generation: Floats, mains: Floats) -> bool:
    """Whether ``mains`` stops during strong generation, as an import does and a load does not.

    Over a long interval some import remains, but far less than the home's standby load.
    """
    is_strong = generation > np.fmax.reduce(generation) / 2
    is_idle = (generation == 0) & (mains >= 0)
    standby = np.quantile(mains[is_idle], 0.1) if is_idle.any() else 0
    limit = np.maximum(0.005 * generation[is_strong], standby / 2)
    return bool(2 * (mains[is_strong] < limit).sum() > is_strong.sum())
