import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from made_homes import make_daily_load, make_fridge, make_home, make_noisy_home

from loadveil import write_report
from loadveil.evaluation.findings import Finding
from loadveil.formats.writing import write
from loadveil.metrics.intervals import Estimate
from loadveil.papers.hybrid_gan import noise_baseline, paper_scores, samples
from loadveil.papers.hybrid_gan.claims import judge_claims
from loadveil.papers.hybrid_gan.denoising import (
    denoise_by_autoencoder,
    denoise_by_median,
    denoise_by_trees,
    denoise_out_of_fold,
)
from loadveil.papers.hybrid_gan.realism import compute_detection_accuracy
from loadveil.papers.hybrid_gan.reproduction import reproduce_hybrid_gan
from loadveil.papers.hybrid_gan.result import ATTACKERS
from loadveil.releases.gan import policy_search
from loadveil.releases.inventory import Inventory
from loadveil.releases.methods import release
from loadveil.releases.obfuscator import Obfuscator
from loadveil.report.papers.hybrid_gan import build_hybrid_gan_page
from loadveil.trace import Trace

HOSTILE = "<img src=x>"


@pytest.fixture(scope="module")
def result():
    home = make_noisy_home()
    home = replace(home, appliances={**home.appliances, HOSTILE: np.zeros(len(home))})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise_baseline, "_DRAW_COUNT", 1)
        return reproduce_hybrid_gan(home, steps=20, states=2, seed=0, seeds=2, modulated=False)


def test_papers_protocol_and_held_out_days_are_both_scored(result):
    assert result.always_active == ("fridge",)
    assert result.paper.readings == 4000
    assert result.held_out.trial.readings == 6000 - 4 * 1440
    attack = result.paper.attacks["paper"]
    assert attack.raw.mean > 0.95
    assert math.isnan(attack.raw.by_appliance[HOSTILE])
    assert list(attack.released) == ["noise", "obfuscate", "published", "hybrid-gan"]
    for score in attack.released["noise"].values():
        assert score.mean == (score.by_appliance["lamp"] + score.by_appliance["fan"]) / 2


def test_gan_misleads_papers_attacker_and_not_retrained_one(result):
    attacks = result.held_out.trial.attacks
    assert (
        attacks["paper"].compute_drop("hybrid-gan", 8)
        > attacks["paper"].compute_drop("noise", 8)
        > 0.3
    )
    assert attacks["retrained"].released["hybrid-gan"][8].mean > 0.9


def test_every_decoder_is_scored_on_every_seed(result):
    assert list(result.held_out.trial.attacks) == [key for key in ATTACKERS if key != "unaveraged"]
    runs = [run.held_out.attacks["paper"].released["noise"] for run in result.runs]
    assert [list(run) for run in runs] == [[2, 8], [8]]
    means = result.held_out.trial.attacks["paper"].released["noise"]
    assert runs[0][8].f1 != runs[1][8].f1
    assert (means[2], means[8].f1) == (runs[0][2], (runs[0][8].f1 + runs[1][8].f1) / 2)


def test_claims_quote_papers_own_values(result):
    values = {claim.statement: claim.paper_value for claim in result.claims}
    assert values["sparse Viterbi scores over 90% on every appliance"] == "93.7%"
    assert values["the GAN hides more than noise at 8%"] == "24.0%"  # 68.5 less 44.5
    assert values["accuracy falls by 4% to 18%, from the raw readings"] == "40.6%"
    means = [round(100 * score.mean) for score in paper_scores.TABLE_6["noise"].values()]
    assert means == [81, 78, 72, 69]


@pytest.mark.parametrize(
    ("homes", "verdict"),
    [
        ([[0.6, 0.61, 0.62]], "held"),
        ([[0.3, 0.31, 0.32]], "failed"),
        ([[0.4, 0.6, 0.8]], "unclear"),
        ([[0.6, 0.61, 0.62], [0.9, 0.91, 0.92]], "unclear"),
        ([[math.nan] * 2], "withheld"),
    ],
)
def test_verdict_follows_interval_over_seeds_or_homes(result, homes, verdict):
    runs = [[replace(result.runs[0], decoy_share=share) for share in home] for home in homes]
    assert [c.verdict for c in judge_claims(runs) if c.source == "Tables 3 to 5"] == [verdict]


def test_noise_variants_start_from_table_6_and_credit_off_readings(result):
    variants, scores = result.mean_run.noise_variants, result.paper.attacks["paper"].released
    assert variants["Our settings"][8] == pytest.approx(scores["noise"][8].mean, abs=0.03)
    # Each appliance is on for about a quarter of the window, and a miss costs a half.
    assert variants["MEC: off readings count"][8] == pytest.approx(1 - 0.25 / 2, abs=0.025)
    assert variants["Decoder: 100 W bins"][2] > 0.8 > variants["Our settings"][2]


def test_only_noise_may_spend_more_than_its_threshold(result):
    for method in ("obfuscate", "published", "hybrid-gan"):
        assert np.all(
            np.abs(result.released_w[method] - result.window.mains) <= 0.08 * result.window.mains
        )
    assert result.paper.costs["noise"][8].absolute_change == pytest.approx(0.08 * 0.798, rel=0.1)


def test_report_holds_every_table_and_keeps_names_as_text(result, tmp_path):
    page = write_report(result, tmp_path / "report.html").read_text()
    for part in ("Table 2", "Table 3", "Table 5", "Figure 5", "Figure 6", "Table 6", "denoising?"):
        assert part in page
    for label in ("Published GAN", "Our conditioned GAN", "reduced training, 20 steps", "81.5%"):
        assert label in page
    assert "the smallest tried" in page
    assert not result.held_out.detection
    assert "This test needs 48 such windows" in page
    assert HOSTILE not in page
    assert "&lt;img src=x&gt;" in page


def test_summary_quotes_audits_attacker_only_where_it_was_measured(result):
    def get_summary(finding):
        held_out = replace(result.held_out, findings=(finding,))
        return " ".join(build_hybrid_gan_page(replace(result, held_out=held_out)).answer)

    measured = Finding("appliances", "F1", Estimate(0.87), Estimate(0.86), Estimate(0.1))
    assert "mean F1 of 0.86, against 0.87" in get_summary(measured)
    assert "F1" not in get_summary(Finding.from_missing_data("appliances", "F1", "7 days"))


def test_short_file_gives_papers_tables_and_says_what_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(noise_baseline, "_DRAW_COUNT", 1)
    monkeypatch.setattr(policy_search, "_ROUND_COUNT", 1)
    write(make_noisy_home(1200, step_s=1), tmp_path / "home.parquet")
    options = ("--steps", 1, "--states", 2, "--always-active", "fridge", "--seeds", 1, "--json")
    report = tmp_path / "report.html"
    done = cli("reproduce", "hybrid-gan", tmp_path / "home.parquet", *options, "-o", report)
    summary = json.loads(done.out)
    assert summary["held_out"] is None
    assert summary["paper"]["decoders"]["paper"]["mean"] > 0.95
    assert summary["reduced_training"]
    assert {claim["verdict"] for claim in summary["claims"]} <= {"unclear", "withheld"}
    assert "need readings from 3 days" in report.read_text()


def test_file_without_appliances_is_rejected(cli, tmp_path):
    home = make_noisy_home()
    write(Trace(home.grid, home.mains), tmp_path / "meter.csv")
    done = cli("reproduce", "hybrid-gan", tmp_path / "meter.csv", "--tz", "UTC")
    assert done.status == 2
    assert "needs appliance columns" in done.err


def test_window_is_where_most_appliances_switch_and_not_where_one_flickers():
    tick = np.arange(20_000)
    pulses = {
        name: 100.0 * (abs(tick - position) < 50)
        for name, position in (("a", 12_000), ("b", 15_000))
    }
    home = make_home({"flicker": 100.0 * (tick < 3000) * (tick % 2), **pulses}, step_s=1)
    window = samples.find_busiest_window(home)
    assert len(window) == 4000
    assert window.appliances["a"].sum() == window.appliances["b"].sum() == 9900


def test_remaining_power_is_that_of_papers_table_3():
    """Table 4's readings, with the fridge and the heater kept. Its last rows sum to 44 W, not the
    45 W that it gives, so 42 W remain there and not 43 W."""
    before = np.arange(200) < 100
    watts = {"fridge": 98.0 * before, "fan": np.full(200, 29.0), "laptop": np.full(200, 12.0)}
    watts |= {"heater": np.full(200, 2.0), "microwave": 1.0 * before, "socket": 1 + 6.0 * before}
    # Loadveil counts under 10 W as off, so the table is scaled tenfold.
    home = make_home({name: 10 * item for name, item in watts.items()})
    plan = Obfuscator(always_active=["fridge", "heater"]).make_plan(home, Inventory.learn(home, 4))
    rows = samples.sample_rows(plan)
    assert [row.remaining_w for row in rows] == pytest.approx([490] * 3 + [420] * 2)
    assert [row.changed for row in rows] == [False, False, False, True, False]


def test_denoisers_undo_noise_and_learned_ones_undo_rescaling():
    home = make_home({"fridge": 50 + make_fridge(), "tv": make_daily_load(500, 20)})

    def distance_w(meter):
        return np.abs(meter.mains - home.mains).mean()

    autoencoder = partial(denoise_by_autoencoder, max_steps=300)
    train, target = (release(home, "noise", threshold=8, seed=seed).meter for seed in (0, 1))
    for denoise in (denoise_by_median, denoise_by_trees, autoencoder):
        assert distance_w(denoise(home, train, target)) < 0.6 * distance_w(target)
    scaled = Trace(home.grid, 1.08 * home.mains)
    assert distance_w(denoise_by_trees(home, scaled, scaled)) < 0.01
    assert distance_w(autoencoder(home, scaled, scaled)) < 0.1 * distance_w(scaled)


def test_out_of_fold_denoiser_never_sees_truth_that_it_is_scored_on():
    home = make_noisy_home(1000)
    denoised = denoise_out_of_fold(lambda raw, *_: raw, home, Trace(home.grid, home.mains + 1))
    assert np.isnan(denoised.mains).all()


def test_classifier_spots_flat_readings_and_not_another_draw_of_same_home():
    home, twin = (make_noisy_home(30_000, seed=seed) for seed in (0, 1))
    everywhere = np.ones(len(home), dtype=bool)
    flat = Trace(home.grid, np.repeat(home.mains[::100], 100))
    assert compute_detection_accuracy(home, flat, everywhere).value > 0.95
    assert compute_detection_accuracy(home, twin, everywhere).value == pytest.approx(0.5, abs=0.08)
