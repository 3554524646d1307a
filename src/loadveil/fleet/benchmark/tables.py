"""A benchmark's tables, which the terminal, the report and the LaTeX file share."""

from loadveil.fleet.benchmark.result import BenchmarkResult
from loadveil.fleet.benchmark.scoreboard import TIMING, YEARLY, Scoreboard
from loadveil.fleet.benchmark.trials import BenchmarkJob
from loadveil.fleet.results import FleetMetric
from loadveil.report.blocks import Table
from loadveil.report.formatting import format_count

_STATISTICS = {"median": "median", "least": "worst", "p90": "ninth decile", "most": "worst"}
_MISSING = "n/a"


def describe_protocol(job: BenchmarkJob) -> str:
    attacker = (
        "The timing leak is the adaptive attacker's."
        if job.adaptive_attack
        else "The leaks are the default attacker's, and the adaptive attacker may recover more."
    )
    return (
        f"Each home's first {format_count(job.warm_up_days, 'day')} of readings are not scored, "
        f"and its score is the mean over {format_count(len(job.seeds), 'seed')}. "
        "The limit is perfect foresight's saving after wear. "
        f"A leak is 1 for a bare meter and 0 for a constant one. {attacker}"
    )


def list_caveats(board: Scoreboard, home_count: int) -> list[str]:
    """Return why any controller has no rank, and which metrics some homes lack."""
    caveats = [f"{method} is not ranked: it {why}." for method, why in board.unranked.items()]
    for metric in (board.saving_metric, *board.leak_metrics):
        distributions = {method: board.get_distribution(method, metric) for method in board.ranks}
        missing = {
            method: format_count(count, "home")
            for method, scores in distributions.items()
            if (count := home_count - len(scores.homes if scores else ()))
        }
        counts = [f"{count} for {method}" for method, count in missing.items()]
        if len(missing) == len(board.ranks) and len(set(missing.values())) == 1:
            counts = [*missing.values()][:1]
        if counts:
            caveats.append(
                f"{metric.label} leaves out {'; '.join(counts)}, where it is undefined or "
                "inconclusive."
            )
    return caveats


def build_score_table(result: BenchmarkResult, board: Scoreboard) -> Table:
    """Return the median and the worst saving and leak, and the other attacks' medians."""
    saving, others = board.saving_metric, board.leak_metrics[1:]
    columns = [(saving, "median"), (saving, "least")]
    columns += [(TIMING, "median"), (TIMING, "p90"), (TIMING, "most")]
    columns += [(metric, "median") for metric in others]

    def format_cell(method: str, metric: FleetMetric, statistic: str) -> str:
        distribution = board.get_distribution(method, metric)
        return metric.format_value(distribution.quantiles[statistic]) if distribution else _MISSING

    headers = [f"{metric.label}: {_STATISTICS[statistic]}" for metric, statistic in columns]
    rows = [
        [method, str(board.ranks.get(method, "none")), *(format_cell(method, *x) for x in columns)]
        for method in board.methods
    ]
    caption = (
        f"{format_count(len(result.homes), 'home')}, {board.title}. Rank 1 is the frontier: no "
        "other controller is as good in both median saving and median timing leak, and better in "
        "one. Rank 2 is the frontier of the others, and so on."
    )
    return Table(["Controller", "Rank", *headers], rows, caption, range(len(board.frontier)))


def build_difference_table(board: Scoreboard) -> Table | None:
    """Return each ranked controller minus the reference, or None if fewer than two are ranked."""
    if (reference := board.reference) is None or len(board.ranks) < 2:
        return None
    metrics = list(dict.fromkeys([board.saving_metric, *board.leak_metrics, YEARLY]))

    def format_cell(method: str, metric: FleetMetric) -> str:
        difference = board.compute_difference(method, reference, metric)
        return f"{difference.mean:{metric.spec}}" if difference else _MISSING

    rows = [
        [method, *(format_cell(method, metric) for metric in metrics)]
        for method in board.ranks
        if method != reference
    ]
    caption = (
        f"Each controller minus {reference} in the same home, {board.title}: the mean over homes, "
        "and with three or more homes its 95% interval from resampling them."
    )
    return Table([f"Minus {reference}", *(metric.label for metric in metrics)], rows, caption)
