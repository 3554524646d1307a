"""The names and numbers that a written file carries in place of the input's."""

import re
from typing import Annotated

from pydantic import AfterValidator

from loadveil.settings import Settings


def _check_text(text: str) -> str:
    if not text.isprintable() or text.lstrip().startswith(("=", "+", "-", "@")):
        raise ValueError("must be one line that does not start like a formula, with = + - or @")
    return text


_Text = Annotated[str, AfterValidator(_check_text)]


class Identifiers(Settings):
    """Each is written where the layout has a field for it. A number left out is masked."""

    customer_name: _Text = "SAMPLE CUSTOMER"
    """The name to write."""
    address: _Text = "1 SAMPLE ST SAMPLE XX 00000"
    """The address to write."""
    account_number: _Text | None = None
    """The account number to write."""
    meter_number: _Text | None = None
    """The meter or supply point to write: its NMI, ESIID, MPRN, PRM or EAN."""
    serial_number: _Text | None = None
    """The meter's serial number to write."""


def mask_identifier(text: str) -> str:
    """Return a placeholder of the same shape: 0 for each digit, and X for each letter."""
    return re.sub(r"[^0 ./-]", "X", re.sub(r"\d", "0", text))
