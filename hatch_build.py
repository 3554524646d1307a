"""The build hook that copies plotly.js from the plotly package, which users then do not need."""

from importlib import metadata
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# It is a top-level package, because an editable install cannot add files to `loadveil` itself.
PACKAGE = "loadveil_plotly"


class PlotlyBundleHook(BuildHookInterface):
    """Add the bundle and its licence to the wheel."""

    def initialize(self, version: str, build_data: dict) -> None:
        files = metadata.files("plotly")
        for pattern in ("package_data/plotly.min.js", "*.dist-info/licenses/LICENSE.txt"):
            (path,) = (Path(file.locate()) for file in files if file.match(pattern))
            build_data["force_include"][str(path)] = f"{PACKAGE}/{path.name}"
