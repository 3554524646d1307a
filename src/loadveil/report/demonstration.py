"""The whole job on a simulated home: hide its load, attack it, compare batteries, and report."""

import secrets
from dataclasses import replace
from pathlib import Path

from loadveil.attacks.learners.boosting import Boosting
from loadveil.battery.hiding import hide
from loadveil.compiling import compile_concurrently
from loadveil.evaluation.auditing import Audit, audit
from loadveil.evaluation.comparison import compare
from loadveil.evaluation.offers import Offer
from loadveil.household import simulate_home
from loadveil.outputs import PathLike, check_output
from loadveil.report.auditing import page as audit_page
from loadveil.report.page import REPORT_HEAD_BYTES, has_report_notice, write_page

REPORT = "report.html"
_DAYS, _HOME_SEED, _TARIFF = 91, 1, "srp-2016"
_METHODS = ("veil", "rl-blh", "best-effort", "cost-only")


def _is_demo_report(path: Path) -> bool:
    with path.open("rb") as file:
        return has_report_notice(file.read(REPORT_HEAD_BYTES), "This is an invented home")


def _warm_up() -> None:
    """Call the kernels that the demo needs after Veil's."""
    compare(home := simulate_home(2), tariff=_TARIFF, methods=_METHODS[1:])
    features = home.mains[:, None]
    Boosting().fit(features, home.mains, home.grid.hour == 0).predict(features)


def demo(folder: PathLike = "loadveil-demo", *, seed: int | None = None) -> Audit:
    """Write ``report.html`` in ``folder``. The home never changes; ``seed`` is the battery's."""
    check_output(path := Path(folder) / REPORT, is_own=_is_demo_report)
    seed = secrets.randbits(128) if seed is None else seed  # so that both runs of Veil agree
    home = simulate_home(_DAYS, seed=_HOME_SEED)
    with compile_concurrently(_warm_up):
        run = hide(home, tariff=_TARIFF, seed=seed)
    choice = compare(
        home, tariff=_TARIFF, methods=_METHODS, offer=Offer(sizes_kwh=(5, 10)), seed=seed
    )
    result = replace(audit(home, run), simulated=True, comparison=choice)
    write_page(audit_page.build_audit_page(result), path)
    return result
