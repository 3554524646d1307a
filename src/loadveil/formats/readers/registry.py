"""The registry of readers. The first that accepts a file reads it."""

from loadveil.formats.readers.detection import (
    DsmrReader,
    GreenButtonReader,
    Nem12Reader,
    ReddReader,
)
from loadveil.formats.readers.protocol import Reader
from loadveil.formats.readers.tabular import TableReader
from loadveil.plugins import Registry, create_plugin

READERS: Registry[Reader] = frozendict(
    {
        "redd": ReddReader,
        "green-button": GreenButtonReader,
        "dsmr": DsmrReader,
        "nem12": Nem12Reader,
        "table": TableReader,  # accepts any file, so it comes last
    }
)


def create_readers(chosen: str | Reader | None) -> list[Reader]:
    """Return every reader, after the ``chosen`` one if there is one."""
    names = [*READERS] if chosen is None else [chosen, *READERS]
    return [create_plugin(name, READERS, Reader) for name in names]
