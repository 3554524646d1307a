"""Rewrite the lines above a utility's table. A line that is not known to be layout is emptied."""

from collections.abc import Callable, Iterator

from loadveil.formats.writers.dialects import FieldRole, find_role
from loadveil.formats.writers.template import TableTemplate, TextCell


def find_title_role(template: TableTemplate, cells: list[TextCell]) -> FieldRole | None:
    """Return the role of a line whose label is its first cell, up to any colon."""
    return find_role(template.dialect.titles, cells[0].text.partition(":")[0])


def format_titles(
    template: TableTemplate,
    lines: list[list[TextCell]],
    format_value: Callable[[FieldRole, str], str],
) -> Iterator[str]:
    """Yield ``lines`` with their labels kept, and each value replaced by ``format_value``."""
    roles_above: list[FieldRole] = []
    for cells in lines:
        first, role = cells[0].text, find_title_role(template, cells)
        roles = [
            found for cell in cells if (found := find_role(template.dialect.titles, cell.text))
        ]
        is_label_row = len(roles) == len(cells) > 2 and not roles_above
        if roles_above:
            texts = [
                format_value(above, cell.text)
                for above, cell in zip(roles_above, cells, strict=False)
            ]
        elif is_label_row:
            texts = [cell.text for cell in cells]
        elif role is None:
            texts = []
        elif role == "notice" and " " in first:  # a paragraph, which has no label
            texts = [format_value(role, first)]
        elif ":" in first:
            label, _, value = first.partition(":")
            texts = [f"{label}: {format_value(role, value.strip())}"]
        else:
            texts = [first, *(format_value(role, cell.text) for cell in cells[1:2])]
        roles_above = roles if is_label_row else []
        texts += [""] * (len(cells) - len(texts))
        yield template.separator.join(
            cell.replace_text(text, template.separator)
            for cell, text in zip(cells, texts, strict=True)
        )
