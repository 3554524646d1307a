"""Fingerprint the source code of a user's own method, so that an edit invalidates old results."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import resolve_name
from inspect import isfunction
from itertools import takewhile
from pathlib import Path

from loadveil.settings import Settings


def hash_source(method: object) -> str:
    """Hash the modules that define ``method`` or its class, and the user's that those import.

    Loadveil's own modules are covered by its version, and other installed packages are left out.
    """
    bases = takewhile(lambda kind: kind is not Settings, type(method).__mro__)
    pending = {item.__module__ for item in ([method] if isfunction(method) else bases)}
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in pending}
    own_packages = {name.partition(".")[0] for name in pending}
    roots = {_find_import_root(name, Path(file)) for name, file in files.items() if file}
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    sources = {name: Path(file) for name, file in files.items() if file}
    digests: dict[str, str] = {}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in digests or package == "loadveil" or package in sys.stdlib_module_names:
            continue
        path = sources.get(name) or next(_find_source_files(name, sorted(roots)), None)
        if path is None or path.suffix != ".py" or not path.is_file():
            continue
        if package in own_packages or not any(map(path.is_relative_to, installed)):
            digests[name] = hashlib.sha256(content := path.read_bytes()).hexdigest()
            pending.update(_list_imports(content, name, path.stem == "__init__"))
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


def _find_import_root(module: str, path: Path) -> Path:
    return path.absolute().parents[module.count(".") + (path.stem == "__init__")]


def _find_source_files(module: str, roots: list[Path]) -> Iterator[Path]:
    for stem in (root.joinpath(*module.split(".")) for root in roots):
        yield from filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py")))


def _list_imports(source: bytes, module: str, is_package: bool) -> Iterator[str]:
    package = module if is_package else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            yield (base := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{base}.{alias.name}" for alias in node.names)
