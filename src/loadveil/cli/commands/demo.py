"""``loadveil demo``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from loadveil.cli.options import AsJson, Seed
from loadveil.cli.output import print_json, print_lines, show_progress
from loadveil.report import demonstration
from loadveil.report.auditing import summary as audit_summary


def run_demo(
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("loadveil-demo"),
    seed: Seed = None,
    json: AsJson = False,
) -> None:
    """Hide and attack a simulated home, and write the report.

    Parameters
    ----------
    output
        The directory in which to write report.html.
    """
    with show_progress():
        result = demonstration.demo(output, seed=seed)
    if json:
        print_json(result.summary())
        return
    print_lines(
        "This is a simulated home, with a simulated battery.",
        *audit_summary.summarise_audit(result),
    )
    print_lines(f"Open {output / demonstration.REPORT} in a browser.")
