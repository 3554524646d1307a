"""Compare controllers and battery sizes by saving and leak."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import batched, product
from typing import Any

from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.battery.controller import Controller
from loadveil.battery.foresight import foresight
from loadveil.battery.methods import CONTROLLERS, create_controller, get_controller_name
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.battery.run import Run
from loadveil.battery.simulator import check_trace, simulate_battery
from loadveil.errors import InputError
from loadveil.evaluation.leaks import Leaks
from loadveil.evaluation.offers import Offer, Option
from loadveil.evaluation.recommendation import (
    PrivacyCost,
    PrivacyUpgrade,
    compute_privacy_cost,
    find_privacy_upgrade,
    recommend_option,
)
from loadveil.evaluation.scoring.away_mode import AwayAudit, audit_away_mode
from loadveil.formats.arguments import TariffLike, TraceLike, as_tariff, as_trace
from loadveil.grid import YEAR_DAYS
from loadveil.parallel import get_thread_count, map_threaded
from loadveil.plugins import get_description
from loadveil.progress import track_progress
from loadveil.tariff import Tariff
from loadveil.tariff.periods import DAY_MINUTES
from loadveil.trace import Trace

DEFAULT_SIZES_KWH = (5.0, 10.0, 13.5)
_MAX_BATCH_READINGS = 2_200_000  # four years of minutes; longer steps save little memory
_PROGRESS_LABEL = "Comparing batteries"


@dataclass(frozen=True, repr=False)
class Comparison:
    """``limits`` is the perfect-foresight saving by size. ``left_out`` says what could not run."""

    home: Trace
    battery: Battery
    tariff: Tariff | None
    days: float
    options: tuple[Option, ...]
    limits: dict[float, float | None]
    left_out: tuple[str, ...]
    offer: Offer = Offer()
    descriptions: Mapping[str, str] = frozendict()
    pass_through: tuple[str, ...] = ()
    away: AwayAudit | None = None

    @property
    def recommendation(self) -> Option | None:
        """The option to buy, or None for "buy nothing"."""
        return recommend_option(self.options)

    @property
    def more_privacy(self) -> PrivacyUpgrade | None:
        """The cheapest way to leak clearly less than the recommendation does."""
        return find_privacy_upgrade(self.options, self.recommendation)

    @property
    def privacy_cost(self) -> PrivacyCost | None:
        """What Veil costs a year against the best mode that an inverter has by itself."""
        return compute_privacy_cost(self.options, self.recommendation)

    def __repr__(self) -> str:
        return f"Comparison({len(self.options)} options over {self.days:.4g} days)"

    def summary(self) -> dict[str, Any]:
        best, upgrade, cost = self.recommendation, self.more_privacy, self.privacy_cost
        return {
            "tariff": self.tariff.name if self.tariff else None,
            "days": self.days,
            "options": [option.summary() for option in self.options],
            "limits": [{"capacity_kwh": size, "saving": x} for size, x in self.limits.items()],
            "left_out": self.left_out,
            "life_years": self.offer.life_years,
            "pass_through": list(self.pass_through),
            "away": self.away and self.away.summary(),
            "privacy_cost": cost and cost.summary(),
            "recommendation": best and best.summary(),
            "more_privacy": upgrade
            and upgrade.option.summary() | {"yearly_cost": upgrade.yearly_cost},
        }


def compare(
    trace: TraceLike,
    battery: Battery = Battery(),
    tariff: TariffLike | None = None,
    *,
    methods: Sequence[str | Controller] = (),
    offer: Offer = Offer(),
    seed: int | None = None,
    adaptive_attack: bool = False,
    **settings: Any,
) -> Comparison:
    """Run each controller (by default, all) on each size of ``battery``, and attack each meter.

    ``settings`` are the fields of ``HomeOptions``. ``adaptive_attack`` adds the slow attacker that
    simulates the defence, for the options that the recommendation rests on. Days away are
    hidden only in a further run of the recommended option.
    """
    home_options = (away_options := HomeOptions(**settings)).drop_away()
    methods = [methods] if isinstance(methods, str) else methods or list(CONTROLLERS)
    controllers = [create_controller(method) for method in methods]
    loaded_tariff = as_tariff(tariff, trace := as_trace(trace))
    check_trace(trace, loaded_tariff)
    pass_through = trace.find_pass_through(home_options.pass_through)
    is_ever_away = away_options.find_away_readings(trace).any()
    is_sized = "capacity_kwh" in battery.model_fields_set
    sizes = sorted(
        set(offer.sizes_kwh or ([battery.capacity_kwh] if is_sized else DEFAULT_SIZES_KWH))
    )
    batteries = [battery.model_copy(update={"capacity_kwh": size}) for size in sizes]
    leaks, limits = Leaks(trace, pass_through=pass_through), {}
    max_saved: dict[Battery, float | None] = {}
    if loaded_tariff:
        for sized in batteries:
            limit = foresight(trace, sized, loaded_tariff, pass_through)
            limits[sized.capacity_kwh], max_saved[sized] = limit.saving, limit.saved_after_wear
    left_out: list[str] = []
    simulated: list[tuple[Controller, Battery]] = []

    def simulate(controller: Controller, sized: Battery, home: HomeOptions = home_options) -> Run:
        return simulate_battery(trace, sized, loaded_tariff, controller, seed, home)

    def evaluate(run: Run, attacker: AdaptiveAttacker | None = None) -> Option:
        return _evaluate_option(run, leaks, max_saved.get(run.battery), offer, attacker)

    def iterate_runs() -> Iterator[Run]:
        for controller, sized in track_progress(
            [*product(controllers, batteries)], _PROGRESS_LABEL
        ):
            try:
                yield simulate(controller, sized)
                simulated.append((controller, sized))
            except InputError as error:
                name = get_controller_name(controller)
                left_out.append(f"{name} at {sized.capacity_kwh:g} kWh: {error}")

    options = _evaluate_in_batches(evaluate, iterate_runs(), trace, leaks)
    if not options:
        raise InputError(left_out[0])
    attacked: set[int] = set()
    while adaptive_attack and (pending := _find_decisive_options(options) - attacked):
        attacked.add(index := min(pending))
        controller, sized = simulated[index]
        attacker = build_battery_attacker(sized, loaded_tariff, controller, home_options)
        options[index] = evaluate(simulate(controller, sized), attacker)
    descriptions = {get_controller_name(each): get_description(each) for each in controllers}
    results = trace.measured_days, tuple(options), limits, tuple(left_out)
    away = None
    if is_ever_away:
        recommended = simulated[options.index(recommend_option(options) or options[0])]
        away = audit_away_mode(simulate(*recommended, away_options), leaks)
    return Comparison(
        trace, battery, loaded_tariff, *results, offer, descriptions, pass_through, away
    )


def _evaluate_in_batches(
    evaluate: Callable[[Run], Option], runs: Iterable[Run], trace: Trace, leaks: Leaks
) -> list[Option]:
    """Attack one run on each thread, as far as memory allows. Controllers need no thread safety."""
    size = max(len(trace), int(trace.grid.days * DAY_MINUTES))
    batch_size = min(get_thread_count(), max(_MAX_BATCH_READINGS // size, 1))
    leaks.fit_controls()  # or every thread would
    batches = batched(runs, batch_size, strict=False)
    return [option for batch in batches for option in map_threaded(evaluate, batch)]


def build_battery_attacker(
    battery: Battery, tariff: Tariff | None, controller: Controller, options: HomeOptions
) -> AdaptiveAttacker:
    """Return the attacker that simulates this defence. Each surrogate's readings are its seed."""

    def simulate_meter(home: Trace) -> Trace:
        seed = zlib.crc32(home.mains.data)
        return simulate_battery(home, battery, tariff, deepcopy(controller), seed, options).meter

    return AdaptiveAttacker(simulate_meter)


def _find_decisive_options(options: Sequence[Option]) -> set[int]:
    """Return the indices of the recommendation and its more private rival, or else the first."""
    upgrade = find_privacy_upgrade(options, best := recommend_option(options))
    chosen = best, upgrade and upgrade.option
    return {index for index, item in enumerate(options) if any(item is x for x in chosen)} or {0}


def _compute_stored_value(run: Run, tariff: Tariff) -> float:
    """Return the least that the energy in the battery at the end of ``run`` can have cost.

    It is bought once, so a yearly figure from a few weeks must not multiply its cost.
    """
    is_measured = run.home.present
    prices = tariff.prices(run.home.grid, is_measured)
    sources = prices if run.home.export_kwh else [prices.buy]
    lowest_price = min(source[is_measured].min() for source in sources)
    return float(run.stored_kwh[-1] * max(lowest_price, 0))


def _evaluate_option(
    run: Run,
    leaks: Leaks,
    max_saved: float | None,
    offer: Offer,
    attacker: AdaptiveAttacker | None = None,
) -> Option:
    years, capacity_kwh = run.days / YEAR_DAYS, run.battery.capacity_kwh
    saving = yearly_saving = yearly_wear = share_of_limit = payback_years = yearly_gain = None
    price = offer.compute_price(capacity_kwh)
    if run.tariff and run.saved is not None and run.wear_cost is not None:
        saved = run.saved + _compute_stored_value(run, run.tariff)
        saving = run.compute_bill_share(saved)
        yearly_saving, yearly_wear = saved / years, run.wear_cost / years
        if max_saved and max_saved > 1e-6:
            share_of_limit = (saved - run.wear_cost) / max_saved
        yearly_gain = yearly_saving - (yearly_wear if price is None else price / offer.life_years)
        if price is not None:
            payback_years = price / yearly_saving if yearly_saving > 0 else math.inf
    return Option(
        run.method,
        capacity_kwh,
        saving,
        yearly_saving,
        yearly_wear,
        share_of_limit,
        payback_years,
        run.cycles / years,
        run.exposed_minutes / run.days,
        leaks.timing(run.meter, attacker),
        leaks.daily(run.meter),
        price,
        yearly_gain,
    )
