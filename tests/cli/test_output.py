import pytest
from rich.console import Console

from loadveil.cli import output

HEADERS = ["Size", "Controller", "Saved a year", "Price", "Pays back in", "Hourly leak"]
HEADERS += ["Daily leak", "Saving", "Of the limit", "Wear a year", "Cycles a year", "Exposed a day"]
ROW = ["10 kWh", "self-consumption", "1,014", "5,000", "18.8 years", "31%", "88%", "40%", "88%"]
ROW += ["120", "370", "297 min"]


@pytest.mark.parametrize("width", [40, 80, 100, 120, 160, 200])
def test_table_keeps_every_word_at_any_width(width, capsys, monkeypatch):
    monkeypatch.setattr(output, "_create_console", lambda: Console(width=width))
    output.print_table(HEADERS, [ROW], key_columns=2)
    text = capsys.readouterr().out
    assert set(text.replace("─", "").split()) == set(" ".join(HEADERS + ROW).split())
    assert max(map(len, text.splitlines())) <= width
