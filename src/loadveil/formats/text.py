"""Decode bytes to text. Every file that a user supplies goes through here."""

from json import detect_encoding
from math import inf
from pathlib import Path

lazy from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def decode_text(data: bytes) -> str:
    """Return ``data`` in the first encoding that decodes it, without any byte order mark.

    The library's statistical ranking is reduced to a one-byte sample, because a table has too few
    letters for it: it takes a UTF-8 pound sign among numbers for cp1252.
    UTF-16 without a byte order mark is valid in the other encodings too, so they are excluded.
    """
    unmarked: str = detect_encoding(data)
    if unmarked == "utf-8" and data.isascii():  # the same in every other candidate encoding
        return data.decode()
    encodings = [unmarked] if unmarked in ("utf-16-le", "utf-16-be") else _ENCODINGS
    match = from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=encodings).best()
    return "" if match is None else str(match)


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes())
