"""The architecture's rules that can be checked mechanically."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import loadveil

SOURCE = Path(loadveil.__file__).parent
MODULES = {path.relative_to(SOURCE): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
LAYERS = [
    *(
        "__main__",
        "cli",
        "app",
        "__init__",
        "fleet",
        "gym",
        "live",
        "report",
        "papers",
        "evaluation",
        "battery",
    ),
    *("releases", "attacks", "metrics", "formats", "household", "appliances", "billing", "tariff"),
    *("trace", "clustering", "grid", "plugins", "store", "outputs", "settings"),
    *("compiling", "parallel", "progress", "errors"),
]
# The public functions, which convert paths to traces and tariffs for the layers that they serve.
ENTRY_POINTS = {
    *("battery/hiding.py", "battery/foresight.py", "releases/methods.py"),
    *("attacks/nilm/methods.py", "evaluation/auditing.py", "evaluation/comparison.py"),
    *("papers/rl_blh/reproduction.py", "papers/hybrid_gan/reproduction.py"),
}


def list_imported_layers(tree):
    """Return the layer of every import, including module paths in strings and relative imports."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.append(node.value)
    layers = {match[1] for name in names if (match := re.match(r"loadveil\.(\w+)", name))}
    return {layer if layer in LAYERS else "__init__" for layer in layers - {"__version__"}}


def get_layer(path):
    return path.parts[0].removesuffix(".py")


def test_import_scan_sees_every_form():
    source = "import loadveil.cli\nfrom loadveil import fleet, hide\nload('loadveil.live.config')"
    assert list_imported_layers(ast.parse(source)) == {"cli", "fleet", "__init__", "live"}


def test_imports_point_down():
    upward = [
        f"{path} imports {layer}"
        for path, tree in MODULES.items()
        for layer in list_imported_layers(tree)
        if LAYERS.index(layer) < LAYERS.index(get_layer(path))
    ]
    assert upward == []


def test_only_entry_points_call_readers():
    inner = LAYERS[LAYERS.index("report") : LAYERS.index("formats")]
    callers = {
        path.as_posix()
        for path, tree in MODULES.items()
        if get_layer(path) in inner and "formats" in list_imported_layers(tree)
    }
    assert callers == ENTRY_POINTS


def test_only_command_line_segments_options():
    found = [
        f"{path}: {match[0]}"
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if get_layer(path) != "cli" and path.name != "local_cluster.py"  # it runs Dask's command
        if isinstance(node, ast.Constant) and (match := re.search(r"--[a-z]+", str(node.value)))
    ]
    assert found == []


def test_no_module_imports_dynamically_or_patches():
    pattern = re.compile(r"import_module|__import__|unittest|sys\.modules\[")
    assert [path for path, tree in MODULES.items() if pattern.search(ast.unparse(tree))] == []


def test_no_directory_is_crowded():
    counts = Counter(path.parent for path in MODULES if not path.name.startswith("__"))
    assert {directory: count for directory, count in counts.items() if count > 13} == {}


def test_class_names_are_unique():
    nodes = (node for tree in MODULES.values() for node in tree.body)
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_help_imports_no_numerical_library():
    script = "import sys; from loadveil.cli import main; main(['--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "disaggregate" in output
    assert not {"numpy", "polars", "pydantic"} & set(output.split())


def test_decoy_release_imports_no_compiler(tmp_path):
    loadveil.write(loadveil.simulate_home(8, 1800).unlabelled(), source := tmp_path / "in.parquet")
    script = "import sys; from loadveil.cli import main; assert not main(); print(*sys.modules)"
    arguments = ["release", source, "--tariff", "0.2", "-o", tmp_path / "out.csv"]
    modules = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    assert not {"numba", "scipy", "jax", "dask"} & set(modules)
