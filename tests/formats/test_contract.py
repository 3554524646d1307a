"""The contract that every reader in the registry keeps."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from loadveil import InputError, inspect, read
from loadveil.formats.readers.protocol import Reader
from loadveil.formats.readers.registry import READERS
from loadveil.formats.sources import open_source

SAMPLES = Path(__file__).parent / "samples"
EXPECTED_KWH = 2.0

pytestmark = pytest.mark.parametrize("name", READERS)


@pytest.fixture
def sample(name):
    """The reader's sample file, which imports 2 kWh. A reader without one is reported."""
    if not (SAMPLES / name).is_dir():
        pytest.skip(f"tests/formats/samples/{name}/ has no sample file")
    return next((SAMPLES / name).iterdir())


def test_first_reader_to_accept_sample_is_its_own(name, sample):
    readers = {key: kind() for key, kind in READERS.items()}
    source = open_source(sample, ())
    assert isinstance(readers[name], Reader)
    assert next(key for key, reader in readers.items() if reader.accepts(source)) == name
    assert sample.suffix in readers[name].suffixes


def test_sample_reads_alone_and_from_its_directory(sample):
    for path in (sample, sample.parent):
        assert inspect(path, tz="Europe/Amsterdam").summary()["import_kwh"] == pytest.approx(
            EXPECTED_KWH
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_and_line_ending_do_not_matter(sample, tmp_path, encoding):
    (copy := tmp_path / sample.name).write_text(sample.read_text("utf-8"), encoding, newline="\r\n")
    expected, actual = (read(path, tz="Europe/Amsterdam") for path in (sample, copy))
    np.testing.assert_equal(actual.columns, expected.columns)


def test_damaged_file_is_read_or_rejected_with_input_error(sample, tmp_path):
    content, rng = sample.read_bytes(), np.random.default_rng(0)
    for cut in rng.integers(len(content), size=20):
        (copy := tmp_path / sample.name).write_bytes(content[:cut] + rng.bytes(cut % 5))
        with suppress(InputError):
            assert read(copy, tz="Europe/Amsterdam").present.any()
