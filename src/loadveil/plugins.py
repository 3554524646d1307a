"""Resolve plug-in names. A registry maps each built-in name to a class."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from loadveil.errors import InputError

type Registry[Plugin] = frozendict[str, Callable[..., Plugin]]


def load_plugin_class[Entry](name: str, registry: Mapping[str, Entry], kind: str) -> Entry:
    """Return the ``registry`` entry called ``name`` in any letter case, or else ``module:Class``.

    A module is also searched for in the working directory. ``kind`` is used in error messages.
    """
    if name.lower() in registry:
        return registry[name.lower()]
    if ":" not in name:
        raise InputError(
            f"unknown {kind} {name!r}: choose from {', '.join(registry)}, or module:Class"
        )
    if (directory := str(Path.cwd())) not in sys.path:
        sys.path.append(directory)
    try:
        entry: Entry = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot load the {kind} {name!r}: {error}") from None
    return entry


def create_plugin[Plugin](
    plugin: str | Plugin, registry: Registry[Plugin], protocol: Any, /, **settings: Any
) -> Plugin:
    """Instantiate a named plug-in with ``settings``, and check that it implements ``protocol``."""
    kind = protocol.__name__.lower()
    if isinstance(plugin, str):
        factory = load_plugin_class(name := plugin, registry, kind)
        try:
            plugin = factory(**settings)
        except TypeError as error:
            raise InputError(f"cannot create the {kind} {name!r}: {error}") from None
    elif settings:
        raise InputError(f"give {', '.join(settings)} to the {kind} object, not beside it")
    if isinstance(plugin, type) or not isinstance(plugin, protocol):
        methods = ", ".join(sorted(protocol.__protocol_attrs__))
        raise InputError(f"the {kind} must be an object with {methods}")
    return plugin


def get_plugin_name(registry: Mapping[str, object], plugin: object) -> str:
    """Return the registered name of the class of ``plugin``, or else the class's own name."""
    names = (name for name, entry in registry.items() if entry is type(plugin))
    return next(names, type(plugin).__name__)


def get_description(plugin: object) -> str:
    """Return the first line of a plug-in's docstring, which help texts and reports show."""
    return (plugin.__doc__ or "").strip().partition("\n")[0]
