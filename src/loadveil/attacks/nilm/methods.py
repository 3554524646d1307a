"""The registry of disaggregators, and the public ``disaggregate`` function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.appliances import get_appliance_columns
from loadveil.attacks.nilm.boosted import Boosted
from loadveil.attacks.nilm.co import CombinatorialOptimisation
from loadveil.attacks.nilm.fhmm import FactorialHmm
from loadveil.attacks.nilm.model import Disaggregator, Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.attacks.nilm.trained import DisaggregationModel
from loadveil.errors import InputError
from loadveil.formats.arguments import TraceLike, as_trace
from loadveil.grid import Grid, regrid
from loadveil.metrics.scores import Scorecard, score_appliance
from loadveil.outputs import PathLike
from loadveil.parallel import map_threaded
from loadveil.plugins import load_plugin_class
from loadveil.trace import Trace, Watts

type DisaggregatorFactory = Callable[[Trace, Training], Disaggregator]
"""Trains on a labelled trace. A user's own class or function works wherever a name does."""


DISAGGREGATORS: frozendict[str, DisaggregatorFactory] = frozendict(
    {
        "boosted": Boosted,
        "sparse-viterbi": SparseViterbi,
        "fhmm": FactorialHmm,
        "co": CombinatorialOptimisation,
    }
)


@dataclass(frozen=True, eq=False, repr=False)
class Disaggregation:
    """Each appliance's estimated power on ``grid``.

    ``scores`` has the appliances whose true power the trace also holds. ``seen_share`` is the part
    of its readings that training held too: scores on those are optimistic. It is NaN where a
    ``model`` was given, which keeps no readings.
    """

    method: str
    grid: Grid
    appliances: Mapping[str, Watts]
    scores: Mapping[str, Scorecard]
    seen_share: float
    model: DisaggregationModel

    def summary(self) -> dict[str, Any]:
        appliances = {
            name: {
                "kwh": self.grid.sum_kwh(watts),
                "scores": self.scores[name].summary() if name in self.scores else None,
            }
            for name, watts in self.appliances.items()
        }
        return {"method": self.method, "seen_share": self.seen_share, "appliances": appliances}

    def __repr__(self) -> str:
        totals = (f"{name} {self.grid.sum_kwh(w):.1f} kWh" for name, w in self.appliances.items())
        return f"Disaggregation({self.method}: {', '.join(totals)})"


def train_disaggregator(
    train: TraceLike,
    method: str | DisaggregatorFactory | None = None,
    training: Training | None = None,
    **settings: Any,
) -> DisaggregationModel:
    """Learn the appliances of ``train`` at its own step, by default with ``boosted``.

    ``settings`` are fields of ``Training``, as in ``states=3``.
    """
    training = Training(**dict(training or Training()) | settings)
    name, learn = _resolve_method(method or "boosted")
    if training.published and name in DISAGGREGATORS.keys() - {"sparse-viterbi"}:
        raise InputError("`published` is a setting of `method=sparse-viterbi`")
    labelled = as_trace(train)
    disaggregator = learn(labelled, training)
    names = tuple(get_appliance_columns(labelled)) if labelled.appliances else ()
    return DisaggregationModel(name, labelled.step_s, training, names, disaggregator)


def load_disaggregator(
    path: PathLike, method: str | DisaggregatorFactory | None = None
) -> DisaggregationModel:
    """Open a saved model. One of a user's own class needs that class as ``method``."""
    if method is None:
        return DisaggregationModel.load(path, DISAGGREGATORS)
    name, factory = _resolve_method(method)
    if not hasattr(factory, "restore"):
        raise InputError(f"{name} cannot be loaded: give a class with `restore` as `method`")
    return DisaggregationModel.load(path, {name: factory})


def _resolve_method(method: str | DisaggregatorFactory) -> tuple[str, DisaggregatorFactory]:
    """Return the registered name, or else the factory's own, and the factory."""
    if isinstance(method, str):
        method = load_plugin_class(method, DISAGGREGATORS, "method")
    names = (name for name, factory in DISAGGREGATORS.items() if factory is method)
    return next(names, getattr(method, "__name__", "custom")), method


def disaggregate(
    trace: TraceLike,
    train: TraceLike | None = None,
    method: str | DisaggregatorFactory | None = None,
    training: Training | None = None,
    *,
    model: DisaggregationModel | PathLike | None = None,
    **settings: Any,
) -> Disaggregation:
    """Estimate each appliance from the meter readings of ``trace``.

    Give either ``train``, with the arguments of ``train_disaggregator``, or a trained ``model`` or
    its file. Where the steps of ``trace`` and ``train`` differ, the work is done at the longer one,
    and the result is still on the grid of ``trace``.
    """
    trace = as_trace(trace)
    if train is not None and model is None:
        train = as_trace(train)
        train = train.resample(trace.step_s) if train.step_s < trace.step_s else train
        return _apply_model(train_disaggregator(train, method, training, **settings), trace, train)
    if train is not None or model is None:
        raise InputError("give either `train`, a submetered file, or `model`, a saved one")
    if settings or training not in (None, Training()):
        raise InputError("`model` is already trained: leave out the training settings")
    if not isinstance(model, DisaggregationModel):
        model = load_disaggregator(model, method)
    if model.step_s < trace.step_s:
        raise InputError(
            f"`model` needs a reading every {model.step_s} s, and these are {trace.step_s} s "
            "apart: give `train` instead"
        )
    return _apply_model(model, trace, None)


def _apply_model(model: DisaggregationModel, trace: Trace, train: Trace | None) -> Disaggregation:
    meter = trace.unlabelled()  # remove the ground truth
    if model.step_s > trace.step_s:
        meter = meter.resample(model.step_s)
    estimates = {}
    for appliance, watts in model.disaggregator.estimate(meter).items():
        if np.shape(watts) != (len(meter),):
            raise InputError(
                f"{model.method} gave {np.size(watts)} readings of {appliance} for {len(meter)}"
            )
        if meter.grid != trace.grid:
            watts = regrid(watts, meter.grid, trace.grid)
        estimates[appliance] = np.where(trace.present, watts, np.nan)
    names = [name for name in estimates if name in trace.appliances]
    cards = map_threaded(
        lambda name: score_appliance(
            trace.appliances[name], estimates[name], model.training.states
        ),
        names,
        "Scoring",
    )
    scores = dict(zip(names, cards, strict=True))
    seen_share = math.nan
    if train is not None:
        seen = np.isclose(regrid(train.mains, train.grid, meter.grid), meter.mains)
        seen_share = float(seen.sum() / max(meter.present.sum(), 1))
    return Disaggregation(model.method, trace.grid, estimates, scores, seen_share, model)
