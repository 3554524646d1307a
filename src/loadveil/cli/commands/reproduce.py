"""``loadveil reproduce rl-blh`` and ``hybrid-gan``."""

from pathlib import Path
from typing import Annotated

from loadveil.cli.options import AsJson, Reading, ReportPath, Seed, flatten_options
from loadveil.cli.output import print_json, print_lines, print_table, show_progress
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read
from loadveil.outputs import check_output
from loadveil.papers.rl_blh.reproduction import reproduce_rl_blh
from loadveil.papers.rl_blh.setting import Effort
from loadveil.report.papers.rl_blh import build_claims_table, describe_verdict
lazy from loadveil.papers.hybrid_gan.reproduction import reproduce_hybrid_gan
lazy from loadveil.report.papers import hybrid_gan_comparisons as comparisons
lazy from loadveil.report.papers import hybrid_gan_tables as tables
lazy from loadveil.report.writing import write_report


def run_rl_blh(
    file: Path | None = None,
    /,
    *,
    output: ReportPath = None,
    seed: Seed = None,
    json: AsJson = False,
    effort: Annotated[Effort, flatten_options("Effort")] = Effort(),
    reading: Reading = ReadOptions(),
) -> None:
    """Repeat the experiments of Koo, Lin and Bagchi (2017), and test each of their claims.

    Parameters
    ----------
    file
        A home's readings. By default, the simulated home at the paper's scale.
    """
    check_output(output, *([] if file is None else reading.list_inputs(file)))
    with show_progress():
        trace = None if file is None else read(file, reading)
        result = reproduce_rl_blh(trace, effort, seed=seed)
    if output is not None:
        write_report(result, output)
    if json:
        print_json(result.summary())
        return
    table = build_claims_table(result)
    print_table(table.headers, table.rows)
    print_lines(table.caption, *result.notes, describe_verdict(result))
    if output is not None:
        print_lines(f"Wrote {output}")


def run_hybrid_gan(
    file: Path | None = None,
    /,
    *,
    output: ReportPath = None,
    always_active: tuple[str, ...] | None = None,
    states: int | None = None,
    steps: int | None = None,
    seeds: int = 3,
    seed: Seed = None,
    json: AsJson = False,
    reading: Reading = ReadOptions(),
) -> None:
    """Repeat the experiments of Desai et al. (2022), and test each of their claims.

    Parameters
    ----------
    file
        Readings with a column for each appliance. By default, a week of the simulated home.
    always_active
        The appliances to leave alone. By default, those that run around the clock.
    states
        The most states an appliance may have, off included.
    steps
        Training steps for each GAN. Fewer than 20,000 is labelled as reduced training.
    seeds
        Runs behind each verdict. Each trains eleven GANs.
    """
    check_output(output, *([] if file is None else reading.list_inputs(file)))
    given = {"always_active": always_active, "states": states, "steps": steps}
    settings = {name: value for name, value in given.items() if value is not None}
    with show_progress():
        trace = None if file is None else read(file, reading)
        result = reproduce_hybrid_gan(trace, seed=seed, seeds=seeds, **settings)
    if output is not None:
        write_report(result, output)
    if json:
        print_json(result.summary())
        return
    displayed = {
        "The paper's claims, for the published form": comparisons.tabulate_verdicts(result),
        "Table 2: mean MEC on the raw readings": comparisons.compare_table_2(result.paper),
        "Table 6: mean MEC of the obfuscated appliances": comparisons.compare_table_6(
            result.paper.attacks["paper"]
        ),
    }
    if (held_out := result.held_out) is not None:
        displayed |= {
            "Held-out days: mean F1 at 8%": comparisons.compare_with_noise(
                held_out.trial, [result.runs]
            ),
            "Held-out days: denoising at 8%": tables.tabulate_denoising(held_out.denoising),
            "Held-out days: a classifier's accuracy": tables.tabulate_detection(held_out),
        }
    for title, table in displayed.items():
        if table.rows:
            print_lines(title)
            print_table(table.headers, table.rows)
    print_lines(repr(result), *([] if output is None else [f"Wrote {output}"]))
