"""A trained Hybrid-GAN: everything that a release of another file from the same home needs."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from loadveil import store
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.errors import InputError
from loadveil.outputs import PathLike
from loadveil.releases.gan import network
from loadveil.releases.gan.modulation import PATTERNS, Policy, create_identity_policy
from loadveil.releases.gan.placement import OnProbabilities, place_decoys
from loadveil.releases.gan.texture import Scale, compute_ticks, encode_one_hot
from loadveil.releases.inventory import Inventory
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.trace import Watts

_KIND = "Hybrid-GAN"
_DECIMALS = (0, 1, 2)


@dataclass(frozen=True, eq=False, repr=False)
class GanModel:
    """The home's appliances and decoder, and the conditioned generator for steps of ``step_s``.

    ``policy`` is the shared modulation that the search found at training time. The
    model holds no readings, but it does show which appliances the home has and when it uses them.
    """

    inventory: Inventory
    generator: network.Weights
    scale: Scale
    on_probabilities: OnProbabilities
    step_s: int
    policy: Policy

    def __repr__(self) -> str:
        return f"GanModel({self.step_s} s readings of {', '.join(self.inventory.names)})"

    def render(self, plan: DecoyPlan, rng: np.random.Generator, evasive: bool = True) -> Watts:
        """The plan's flat decoys with a generated residual. This needs no JAX."""
        rows = np.flatnonzero(plan.replaced)
        span = np.searchsorted(plan.active.starts, rows, side="right") - 1
        channels = encode_one_hot(plan.decoys, self.inventory)
        output = network.generate_series(
            self.generator, channels, span, compute_ticks(plan.trace.grid, rows), rng
        )
        return self.apply_residual(plan, self.scale.decode(output), evasive)

    def apply_residual(self, plan: DecoyPlan, residual_w: Watts, evasive: bool = True) -> Watts:
        """The plan with ``residual_w`` added to its replaced readings, rounded like the meter's."""
        mains_w = plan.planned_w.copy()
        mains_w[plan.replaced] += residual_w
        on_probabilities = self.on_probabilities if evasive else None
        return round_like_meter(
            plan, place_decoys(plan, mains_w, self.scale.resolution_w, on_probabilities)
        )

    def save(self, path: PathLike) -> None:
        inventory = self.inventory
        fields = {
            "names": inventory.names,
            "always_active": inventory.always_active,
            "zone": inventory.zone,
            "scale": asdict(self.scale),
            "step_s": self.step_s,
        }
        arrays: store.Arrays = {
            **store.add_prefix("decoder", inventory.decoder.serialize()),
            **store.add_prefix("generator", dict(self.generator)),
            "surprise": inventory.surprise,
            "telltales": self.on_probabilities,
            "policy": self.policy,
        }
        store.save_arrays(path, _KIND, fields, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        fields, arrays = store.load_arrays(path, _KIND)
        try:
            decoder = SparseViterbi.restore(fields["names"], store.select_prefix("decoder", arrays))
            always_active = tuple(fields["always_active"])
            inventory = Inventory(decoder, always_active, arrays["surprise"], fields["zone"])
            scale = Scale(**fields["scale"])
            identity = create_identity_policy(len(inventory.names))
            policy = arrays.get("policy", identity)
            if policy.shape != identity.shape or not np.isin(policy, range(len(PATTERNS))).all():
                raise KeyError("policy")
            generator, step_s = store.select_prefix("generator", arrays), fields["step_s"]
            return cls(
                inventory, generator, scale, arrays["telltales"], step_s, policy.astype(np.uint8)
            )
        except KeyError, TypeError:
            raise InputError(f"{path} is damaged: train and save the model again") from None


def round_like_meter(plan: DecoyPlan, mains_w: Watts) -> Watts:
    """Changed readings get as many decimals as the true ones have, and stay in the threshold."""
    rows = plan.replaced | (np.abs(mains_w - plan.trace.mains) > 0)
    true_w = plan.trace.mains[rows]
    for per_watt in (10.0**decimals for decimals in _DECIMALS):
        if np.allclose(np.rint(true_w * per_watt) / per_watt, true_w, rtol=1e-6, atol=0):
            lower, upper = (bound_w[rows] * per_watt for bound_w in plan.compute_bounds_w())
            rounded = np.clip(np.rint(mains_w[rows] * per_watt), np.ceil(lower), np.floor(upper))
            mains_w[rows] = rounded / per_watt
            break
    return mains_w
