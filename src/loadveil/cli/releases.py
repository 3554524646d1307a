"""The options that choose and tune a release method, generated from the registry."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import create_model

from loadveil.cli.options import Seed, TariffSpec
from loadveil.errors import InputError
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read, read_secondary
from loadveil.releases.methods import DEFAULT_RELEASE, RELEASES, check_training, create_release
from loadveil.releases.protocol import Release
from loadveil.settings import Settings
from loadveil.trace import Trace
lazy from loadveil.releases.gan.model import GanModel

# Settings whose option differs from the library's field: a path in place of an object.
_OVERRIDES: dict[str, Any] = {
    "donors": Annotated[tuple[Path, ...], Parameter(consume_multiple=True)],
    "model": Path | None,
}
_NEGATIVES = {"plausible": "--any-time"}


def _build_settings_model() -> Any:
    """Merge the settings of every method. Methods that have the same setting share its option."""
    fields: dict[str, Any] = {}
    for kind in RELEASES.values():
        for name, field in getattr(kind, "model_fields", {}).items():
            group = [
                key for key, other in RELEASES.items() if name in getattr(other, "model_fields", ())
            ]
            negative = _NEGATIVES.get(name, f"--no-{name}") if field.default is True else ()
            option = Parameter(group=", ".join(group), negative=negative)
            fields.setdefault(
                name, (Annotated[_OVERRIDES.get(name, field.annotation), option], field)
            )
    return create_model("MethodSettings", __base__=Settings, **fields)


MethodSettings: Any = _build_settings_model()


@Parameter(name="*")
@dataclass(frozen=True)
class ReleaseOptions:
    method: Annotated[str, Parameter(help=f"{', '.join(RELEASES)}, or module:Class.")] = (
        DEFAULT_RELEASE
    )
    tariff: TariffSpec = None
    train: Path | None = None
    """A file with appliance columns, for methods that need them. By default, the home's own."""
    seed: Seed = None
    settings: Annotated[MethodSettings, Parameter(name="*")] = MethodSettings()

    def create_method(self, reading: ReadOptions) -> Release:
        """Return the named method with the given options, and its donors or model loaded."""
        settings = {name: getattr(self.settings, name) for name in self.settings.model_fields_set}
        if donors := [path for given in self.settings.donors for path in _list_donor_files(given)]:
            settings["donors"] = {str(path): _read_donor(path, reading) for path in donors}
        if self.settings.model is not None:
            settings["model"] = GanModel.load(self.settings.model)
        method = create_release(self.method, **settings)
        check_training(method, self.train)
        return method

    def read_training(self, reading: ReadOptions) -> Trace | None:
        return None if self.train is None else read_secondary(self.train, reading)


def _list_donor_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(
        file for file in path.iterdir() if file.suffix.lower() in (".csv", ".parquet")
    ):
        return files
    raise InputError(f"{path} holds no .csv or .parquet file: name the donors' files")


def _read_donor(path: Path, reading: ReadOptions) -> Trace:
    """A donor may live far from the home, so --tz applies only if its file names no zone."""
    with suppress(InputError):
        if (donor := read(path)).zone:
            return donor
    return read_secondary(path, reading)
