"""The public entry point of the reports."""

from pathlib import Path

from loadveil.evaluation.auditing import Audit
from loadveil.evaluation.comparison import Comparison
from loadveil.outputs import PathLike
from loadveil.papers.hybrid_gan.reproduction import HybridGanReproduction
from loadveil.papers.rl_blh.reproduction import RlBlhReproduction
from loadveil.report import comparison as comparison_page
from loadveil.report.auditing import page as audit_page
from loadveil.report.blocks import Page, build_page
from loadveil.report.page import write_page
from loadveil.report.papers import hybrid_gan as hybrid_gan_page
from loadveil.report.papers import rl_blh as rl_blh_page

build_page.register(Page, lambda page: page)
build_page.register(Audit, audit_page.build_audit_page)
build_page.register(Comparison, comparison_page.build_comparison_page)
build_page.register(HybridGanReproduction, hybrid_gan_page.build_hybrid_gan_page)
build_page.register(RlBlhReproduction, rl_blh_page.build_rl_blh_page)


def write_report(result: object, path: PathLike) -> Path:
    """Write an audit, a comparison, a reproduction, a fleet's result or a ``Page`` as HTML."""
    return write_page(build_page(result), path)
