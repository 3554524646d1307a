"""The whole reproduction: the paper's protocol, and then the same on held-out days."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from loadveil.appliances import ON_W
from loadveil.errors import InputError
from loadveil.formats.arguments import TraceLike, as_trace
from loadveil.household import simulate_home
from loadveil.papers.claims import Claim, format_verdict_counts
from loadveil.papers.hybrid_gan import protocols, samples
from loadveil.papers.hybrid_gan.claims import judge_claims
from loadveil.papers.hybrid_gan.paper_scores import WIDEST_PCT
from loadveil.papers.hybrid_gan.result import (
    FULL_STEPS,
    METHODS,
    HeldOut,
    SeedRun,
    Trial,
    average_results,
)
from loadveil.papers.hybrid_gan.trial import AttackSuite, Experiment
from loadveil.progress import track_progress
from loadveil.releases.gan.hybrid import HybridGan, require_jax
from loadveil.releases.inventory import find_always_active
from loadveil.settings import Settings
from loadveil.trace import Trace, Watts

_SIMULATED_DAYS = 7


class Repetition(Settings):
    seeds: int = Field(3, ge=1, le=100)


@dataclass(frozen=True, eq=False, repr=False)
class HybridGanReproduction:
    """``window`` is the paper's 4,000 readings. Figure 5 is ``released_w`` by method, and Figure 6
    is ``estimates_w``, the paper's attacker's view of the published form; both at 8%.

    The figures are from the first of ``runs``, and the tables are means over them. ``held_out`` is
    None where the file is too short, and ``notes`` then says so.
    """

    simulated: bool
    always_active: tuple[str, ...]
    steps: int
    window: Trace
    runs: tuple[SeedRun, ...]
    sample: list[samples.SampleRow]
    released_w: Mapping[str, Watts]
    estimates_w: Mapping[str, Watts]
    held_out: HeldOut | None
    notes: tuple[str, ...]

    @cached_property
    def mean_run(self) -> SeedRun:
        return average_results(self.runs)

    @property
    def paper(self) -> Trial:
        return self.mean_run.paper

    @cached_property
    def claims(self) -> list[Claim]:
        return judge_claims([self.runs])

    @property
    def training(self) -> str:
        """The GANs' training, labelled as reduced below ``FULL_STEPS``."""
        kind = "reduced" if self.steps < FULL_STEPS else "full"
        return f"{kind} training, {self.steps:,} step{'s' * (self.steps > 1)}"

    def summary(self) -> dict[str, Any]:
        return asdict(self.mean_run) | {
            "simulated": self.simulated,
            "always_active": list(self.always_active),
            "seeds": len(self.runs),
            "steps": self.steps,
            "reduced_training": self.steps < FULL_STEPS,
            "claims": [claim.summary() for claim in self.claims],
            "sample": [asdict(row) for row in self.sample],
            "held_out": None if self.held_out is None else self.held_out.summary(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        home = "the simulated home" if self.simulated else "the given home"
        lines = [
            f"Hybrid-GAN on {home} ({self.training}).",
            f"The paper's claims: {format_verdict_counts(self.claims)}.",
            f"Mean MEC of the obfuscated appliances at {WIDEST_PCT}%:",
        ]
        attacks = {"paper's protocol": self.paper.attacks["paper"]}
        if self.held_out is not None:
            attacks["held-out days"] = self.held_out.trial.attacks["paper"]
            attacks["held-out days, retrained"] = self.held_out.trial.attacks["retrained"]
        for name, attack in attacks.items():
            scores = (
                f"{METHODS[method]} {by_threshold[WIDEST_PCT].mean:.2f}"
                for method, by_threshold in attack.released.items()
            )
            lines.append(f"{name}: raw {attack.raw.mean:.2f}; {'; '.join(scores)}")
        findings = () if self.held_out is None else self.held_out.findings
        return "\n".join([*lines, *map(repr, findings), *self.notes])


def reproduce_hybrid_gan(
    trace: TraceLike | None = None, *, seed: int | None = None, seeds: int = 3, **settings: object
) -> HybridGanReproduction:
    """Desai et al. (2022) on a trace with appliance columns, or else on the simulated home.

    ``seeds`` is the number of runs behind each verdict. ``settings`` are those of ``HybridGan``,
    such as ``always_active``, ``states`` and ``steps``.
    """
    gan, seeds = HybridGan.model_validate(settings), Repetition(seeds=seeds).seeds
    require_jax()
    rng = np.random.default_rng(seed)
    complete = _simulate_paper_home(rng) if trace is None else as_trace(trace)
    home = samples.select_labelled_part(complete)
    kept = find_always_active(home) if gan.always_active is None else gan.always_active
    gan = gan.model_copy(update={"always_active": kept})
    window = samples.find_busiest_window(home)
    if not any((w >= ON_W).any() for name, w in window.appliances.items() if name not in kept):
        raise InputError(
            "no appliance runs that is not always active, so there is nothing to obfuscate: "
            "name fewer with `always_active`, or give another file"
        )
    suite, (paper_rng, held_out_rng) = AttackSuite(window, window, gan), rng.spawn(2)
    experiments = [Experiment(suite, child) for child in paper_rng.spawn(seeds)]
    runs = [protocols.run_paper_protocol(item) for item in track_progress(experiments, "Seeds")]
    released = {method: experiments[0].get_release(window, method) for method in METHODS}
    notes, held_out = suite.notes, None
    if trace is not None and len(home) < len(complete):
        notes.append(f"{home.grid.days:.4g} of the file's {complete.grid.days:.4g} days are used.")
    if seeds == 1:
        notes.append("One seed gives no interval, so every verdict is unclear.")
    if split := samples.split_train_test(home):
        later = AttackSuite(*split, gan)
        trials, held_out = protocols.run_held_out(later, home, held_out_rng.spawn(seeds))
        runs = [replace(run, held_out=trial) for run, trial in zip(runs, trials, strict=True)]
        notes += later.notes
    else:
        notes.append(f"The tests on held-out days need readings from {samples.MIN_DAYS} days.")
    return HybridGanReproduction(
        simulated=trace is None,
        always_active=kept,
        steps=gan.steps,
        window=window,
        runs=tuple(runs),
        sample=samples.sample_rows(suite.make_plan(window, "obfuscate", WIDEST_PCT)),
        released_w={method: meter.mains for method, meter in released.items()},
        estimates_w=suite.attackers["paper"].estimate(released["published"]),
        held_out=held_out,
        notes=tuple(notes),
    )


def _simulate_paper_home(rng: np.random.Generator) -> Trace:
    """1-second readings whose mains is the sum of the appliances, as in the paper."""
    home = simulate_home(_SIMULATED_DAYS, 1, seed=int(rng.integers(2**32)))
    return replace(home, mains=np.sum(list(home.appliances.values()), axis=0))
