"""The tables of docs/results/hybrid-gan.md. Name parts to run only those.

reproduction  the paper's tables and claims, on three homes
steps         the published form after reduced and full training
halves        the conditioned form against noise on held-out days, for each decoder
"""

import sys
from itertools import starmap

import numpy as np
from harness import DATA, print_table

from loadveil.formats.reading import read
from loadveil.grid import DAY_S
from loadveil.papers.hybrid_gan import claims, samples
from loadveil.papers.hybrid_gan.protocols import measure_drawing_error
from loadveil.papers.hybrid_gan.realism import compute_detection_accuracy
from loadveil.papers.hybrid_gan.reproduction import reproduce_hybrid_gan
from loadveil.papers.hybrid_gan.result import DECODERS, FULL_STEPS
from loadveil.papers.hybrid_gan.scoring import Scorer
from loadveil.papers.hybrid_gan.trial import AttackSuite, Experiment
from loadveil.papers.seed_statistics import SeedStatistic
from loadveil.releases.gan.adversaries import (
    SubsampledClassifier,
    SubsampledFhmm,
    train_adversaries,
)
from loadveil.releases.gan.hybrid import HybridGan
from loadveil.releases.inventory import Inventory, find_always_active
from loadveil.releases.methods import release
from loadveil.report.papers import hybrid_gan_comparisons as comparisons
from loadveil.report.papers import hybrid_gan_tables as tables
from loadveil.report.papers.claims import tabulate_claims

PLUGS = "eco_house2_plugs_1s"
HOME_DAYS = {PLUGS: 14, "ukdale_house2": 42, "ideal_home65": 30}
HALF_DAYS = {PLUGS: 7, "ideal_home65": 15}
GAN = HybridGan(threshold=8, always_active=("fridge", "freezer"))
SEED_COUNT = 3


def read_home(name):
    home = samples.select_labelled_part(read(DATA / "homes" / f"{name}.parquet"))
    return home[: HOME_DAYS[name] * DAY_S // home.step_s]


def print_tables(*displayed):
    for table in displayed:
        print_table(table.headers, table.rows)


def reproduce_home(name):
    """Run the paper's protocol, which needs only its window of the home."""
    home = read_home(name)
    window, kept = samples.find_busiest_window(home), find_always_active(home)
    seeds = 1 if name == "ideal_home65" else SEED_COUNT
    return reproduce_hybrid_gan(window, seed=0, seeds=seeds, always_active=kept)


def print_home(name, result):
    print(f"\n{name}, from {result.window.start}\n{result!r}")
    print_tables(
        comparisons.tabulate_verdicts(result),
        comparisons.compare_table_1(result.mean_run.drawing_errors),
        comparisons.compare_table_2(result.paper),
        *tables.tabulate_sample(result.sample),
        comparisons.compare_table_6(result.paper.attacks["paper"]),
        comparisons.compare_noise_variants(result.mean_run.noise_variants),
        tables.tabulate_denoising(result.mean_run.denoising),
    )


def print_pooled(results):
    """The verdicts over homes, and then each home's over seeds."""
    pooled = claims.judge_claims([result.runs for result in results.values()])
    by_claim = zip(*(result.claims for result in results.values()), strict=True)
    print_tables(tabulate_claims(pooled, ""))
    print_table(
        ["The paper says", *(header for name in results for header in (name, "Verdict"))],
        (
            (homes[0].statement, *(cell for home in homes for cell in format_home(home)))
            for homes in by_claim
        ),
    )


def format_home(claim):
    value = format(claim.estimate.value, f"z{claim.rule.format_spec}")
    return "" if claim.verdict == "withheld" else value, claim.verdict


def measure_reproduction():
    results = {}
    for name in HOME_DAYS:
        results[name] = reproduce_home(name)
        print_home(name, results[name])
    print_pooled(results)


def measure_steps():
    window = samples.find_busiest_window(read_home(PLUGS))
    suite = AttackSuite(window, window, GAN)
    experiments = [Experiment(suite, np.random.default_rng(seed)) for seed in range(SEED_COUNT)]
    plan = suite.make_plan(window, "published", 8)

    def build_row(steps):
        drawn_w = [experiment.draw_published(steps=steps) for experiment in experiments]
        errors = (measure_drawing_error(experiment, steps=steps) for experiment in experiments)
        meters = (plan.build_release(watts).meter for watts in drawn_w)
        scores = (suite.scorer.score_attacker(suite.attackers["paper"], m).mean for m in meters)
        return steps, *(f"{SeedStatistic.from_values(item):.1%}" for item in (errors, scores))

    print_table(["Steps", "Error", "Mean MEC at 8%"], map(build_row, (GAN.steps, FULL_STEPS)))


def measure_halves():
    for name, day_count in HALF_DAYS.items():
        compare_halves(name, day_count)


def compare_halves(name, day_count):
    """Train on ``day_count`` days and release the next."""
    home = samples.select_labelled_part(read(DATA / "homes" / f"{name}.parquet"))
    size = day_count * DAY_S // home.step_s
    train, test = home[:size], home[size : 2 * size]
    gan, inventory = HybridGan(threshold=8), Inventory.learn(train, GAN.states)
    plan = gan.make_plan(test.unlabelled(), inventory)
    adversaries = train_adversaries(train, inventory, gan.states)
    scorer = Scorer(test, gan.states, inventory.always_active)
    noisy, released = [], []
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        model = gan.fit(train, inventory, rng)
        released.append(gan.render_conditioned(plan, model, rng, adversaries).meter)
        noisy.append(release(test, "noise", threshold=8, seed=seed).meter)

    def build_row(key, adversary):
        decoder = get_exact_decoder(adversary)
        raw, noise, hidden = (
            SeedStatistic.from_values(scorer.score_attacker(decoder, m).f1 for m in meters)
            for meters in ([test], noisy, released)
        )
        lead, means = noise - hidden, (f"{item.mean:.3f}" for item in (raw, noise, hidden))
        return DECODERS[key], *means, f"{lead:.3f}", sum(value > 0 for value in lead.values)

    print(f"\n{name}: {inventory.names}, of which {inventory.always_active} are kept")
    print("Change:", [scorer.compute_change(meter) for meter in released])
    print("Energy error:", [meter.import_kwh / test.import_kwh - 1 for meter in released])
    print("A classifier's accuracy:", compute_detection_accuracy(test, released[0], plan.replaced))
    headers = ["Decoder", "Raw", "Noise", "Conditioned GAN", "Lead", "Seeds ahead"]
    print_table(headers, starmap(build_row, adversaries.items()))


def get_exact_decoder(adversary):
    """The search samples the readings for two adversaries. An attacker decodes them all."""
    match adversary:
        case SubsampledFhmm(decoder) | SubsampledClassifier(decoder):
            return decoder
    return adversary


if __name__ == "__main__":
    parts = measure_reproduction, measure_steps, measure_halves
    by_name = {part.__name__.removeprefix("measure_"): part for part in parts}
    for chosen in sys.argv[1:] or by_name:
        by_name[chosen]()
