"""The registry of releases, and the public ``release`` function."""

from typing import Any

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.arguments import TariffLike, TraceLike, as_tariff, as_trace
from loadveil.plugins import Registry, create_plugin, get_plugin_name, load_plugin_class
from loadveil.releases.decoy import Decoy
from loadveil.releases.gan.hybrid import HybridGan
from loadveil.releases.noise import Noise
from loadveil.releases.obfuscator import Obfuscator
from loadveil.releases.protocol import Release, Request
from loadveil.releases.released import Released, measure_fidelity
from loadveil.trace import Trace

RELEASES: Registry[Release] = frozendict(
    {"decoy": Decoy, "hybrid-gan": HybridGan, "obfuscate": Obfuscator, "noise": Noise}
)
DEFAULT_RELEASE = "decoy"


def release(
    trace: TraceLike,
    method: str | Release = DEFAULT_RELEASE,
    *,
    tariff: TariffLike | None = None,
    train: TraceLike | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Released:
    """A copy of ``trace`` that is made to be shared, with only ``mains`` and ``export``.

    ``method`` is a name in ``RELEASES``, whose ``settings`` follow (``keep="profile"``,
    ``threshold=5``), or any object with the ``Release`` protocol. ``train`` holds appliance
    columns, for the methods that need them.
    """
    chosen = create_release(method, **settings)
    check_training(chosen, train)
    trace, train = as_trace(trace), None if train is None else as_trace(train)
    if not trace.present.any():
        raise InputError("there are no readings to release: check the file and its columns")
    prices = as_tariff(tariff, trace)
    if prices is not None:
        prices.prices(trace.grid, trace.present)  # refuse a series that falls short before the work
    rewritten = chosen.rewrite(trace, Request(np.random.default_rng(seed), prices, train))
    name = get_plugin_name(RELEASES, chosen)
    meter = _validate_meter(rewritten.meter, trace, name)
    fidelity = measure_fidelity(trace, meter, prices)
    return Released(name, meter, fidelity, rewritten.facts, rewritten.notes, rewritten.model)


def create_release(method: str | Release, **settings: Any) -> Release:
    """The named method with those settings; a method object is returned as it is."""
    kind = load_plugin_class(method, RELEASES, "method") if isinstance(method, str) else None
    for setting in settings:
        takers = [name for name, other in RELEASES.items() if _has_setting(other, setting)]
        if takers and hasattr(kind, "model_fields") and not _has_setting(kind, setting):
            raise InputError(
                f"{method} has no {setting.removesuffix('_pct').replace('_', ' ')} setting: "
                f"leave it out, or set `method` to {' or '.join(takers)}"
            )
    return create_plugin(method, RELEASES, Release, **settings)


def check_training(method: Release, train: object | None) -> None:
    """Reject training data for a method that declares ``uses_train = False``."""
    if train is not None and not getattr(method, "uses_train", True):
        name = get_plugin_name(RELEASES, method)
        raise InputError(f"{name} needs no `train`: leave it out, or choose another `method`")


def _has_setting(kind: object, setting: str) -> bool:
    fields = getattr(kind, "model_fields", {})
    return any(setting in (name, field.alias) for name, field in fields.items())


def _validate_meter(meter: Trace, trace: Trace, name: str) -> Trace:
    """``meter`` as a meter would show it. A breach of the protocol is the method's fault."""
    if meter.grid != trace.grid:
        raise InputError(f"{name} returned readings on another time grid")
    if (meter.export is None) != (trace.export is None):
        raise InputError(f"{name} must return export if, and only if, the trace has it")
    released = meter.unlabelled()
    for channel, watts in released.columns.items():
        if np.isinf(watts).any() or (watts < 0).any():
            raise InputError(f"{name} returned negative or infinite {channel}")
    if (trace.present & ~released.present).any():
        raise InputError(f"{name} returned a gap where the trace has a reading")
    return released
