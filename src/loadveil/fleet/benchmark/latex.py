"""Write a benchmark's tables as LaTeX. They need only the booktabs and graphicx packages."""

import re
from collections.abc import Sequence

from loadveil.errors import format_settings
from loadveil.fleet.benchmark.result import BenchmarkResult
from loadveil.fleet.benchmark.tables import (
    build_difference_table,
    build_score_table,
    describe_protocol,
    list_caveats,
)
from loadveil.report.blocks import Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # \\ would take them as its argument
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def render_latex(result: BenchmarkResult) -> str:
    """Return two table environments for each tariff and battery: scores and paired differences."""
    parts = ["% Needs \\usepackage{booktabs,graphicx}"]
    for board in result.scoreboards:
        notes = describe_protocol(result.job), *list_caveats(board, len(result.homes))
        parts.append(_render_table(build_score_table(result, board), notes))
        if differences := build_difference_table(board):
            parts.append(_render_table(differences, ()))
    return "\n\n".join(parts) + "\n"


def escape_latex(text: str) -> str:
    """Return ``text`` on one line, in a form that LaTeX prints literally."""
    printable = "".join(c if c.isprintable() else " " for c in format_settings(text))
    return printable.translate(_ESCAPES)


def _render_table(table: Table, notes: Sequence[str]) -> str:
    def render_header(text: str) -> str:
        return r"\shortstack[r]{" + r"\\".join(map(escape_latex, text.split(": "))) + "}"

    def render_row(cells: Sequence[str]) -> str:
        numbers = (re.sub(r"-(?=\d)", "$-$", escape_latex(cell)) for cell in cells[1:])
        return " & ".join([escape_latex(cells[0]), *numbers]) + r" \\"

    first, *others = table.headers
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(' '.join([table.caption, *notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(others)}}}",
        r"\toprule",
        " & ".join([escape_latex(first), *map(render_header, others)]) + r" \\",
        r"\midrule",
        *map(render_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
