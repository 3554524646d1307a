import pytest

from loadveil import load_tariff, read
from loadveil.formats.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["Kühlschrank", "Zähler;Prix (€/kWh)\n1;2", "£0.28", "öre", "a", "", "€"]
)
def test_text_survives_each_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_appliance_and_currency_keep_their_letters(save_file, encoding):
    table = "Zeit;Bezug (W);Kühlschrank (W)\n2025-01-13T00:00Z;90;50\n2025-01-13T01:00Z;80;0\n"
    assert list(read(save_file(table.encode(encoding))).appliances) == ["kuhlschrank"]
    tariff = save_file('price = 0.3\ncurrency = "€"'.encode(encoding), "mine.toml")
    assert load_tariff(tariff).currency == "€"
