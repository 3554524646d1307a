"""Input size limits. Each is well above what a home's meter produces."""

MAX_BYTES = 2 * 2**30
"""A file, or all the files in a directory or zip, unpacked."""
MAX_MARKUP_BYTES = 500 * 2**20
"""One XML file or unpacked workbook, which takes far more memory than text of its size."""
MAX_COMPRESSION_RATIO = 50
"""Of a zip that unpacks to over ``MAX_TARIFF_BYTES``. Meter readings compress 5 to 25 times."""
MAX_TARIFF_BYTES = 100 * 2**20
MAX_FILES = 5000
MAX_COLUMNS = 2000
MAX_YEARS = 25
MAX_INTERVALS = 70_000_000
MAX_VALUES = 400_000_000
"""Intervals times columns."""
