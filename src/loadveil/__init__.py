"""See what a smart meter reveals, hide it, and measure how well that worked."""

# The imports are lazy, so that the command line starts quickly.
lazy from loadveil.attacks.nilm.methods import disaggregate, load_disaggregator, train_disaggregator
lazy from loadveil.battery.hiding import hide
lazy from loadveil.battery.plant import Battery
lazy from loadveil.battery.rl_blh import RlBlh
lazy from loadveil.battery.veil import Veil
lazy from loadveil.errors import AmbiguousInputError, InputError
lazy from loadveil.evaluation.auditing import audit
lazy from loadveil.evaluation.comparison import compare
lazy from loadveil.evaluation.offers import Offer
lazy from loadveil.formats.reading import inspect, read
lazy from loadveil.formats.tariffs.loading import load_tariff
lazy from loadveil.formats.writing import write
lazy from loadveil.grid import Grid
lazy from loadveil.household import simulate_home
lazy from loadveil.papers.hybrid_gan.reproduction import reproduce_hybrid_gan
lazy from loadveil.papers.rl_blh.reproduction import reproduce_rl_blh
lazy from loadveil.releases.methods import release
lazy from loadveil.report.demonstration import demo
lazy from loadveil.report.writing import write_report
lazy from loadveil.tariff import Band, PriceSeries, Schedule
lazy from loadveil.trace import Trace

__version__ = "0.3.0"
__all__ = [
    "AmbiguousInputError",
    "Band",
    "Battery",
    "Grid",
    "InputError",
    "Offer",
    "PriceSeries",
    "RlBlh",
    "Schedule",
    "Trace",
    "Veil",
    "audit",
    "compare",
    "demo",
    "disaggregate",
    "hide",
    "inspect",
    "load_disaggregator",
    "load_tariff",
    "read",
    "release",
    "reproduce_hybrid_gan",
    "reproduce_rl_blh",
    "simulate_home",
    "train_disaggregator",
    "write",
    "write_report",
]
