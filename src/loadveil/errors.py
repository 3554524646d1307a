"""The exception for bad input, and how messages refer to settings.

A message names a setting in backticks, as in `tz` or `dates=dmy`, with its Python keyword. A front
end translates that into its own syntax: the command line spells them as options.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

type SettingFormatter = Callable[[str, str | None], str]

_SETTING = re.compile(r"`([a-z][a-z_.]*)(?:=([\w/.+-]+))?`")
# The file by which each tool marks an environment as its own, and the command that reinstalls it.
_INSTALLERS = {"pipx_metadata.json": "pipx install -f", "uv-receipt.toml": "uv tool install"}
_formatter: ContextVar[SettingFormatter | None] = ContextVar("setting_formatter", default=None)


class InputError(ValueError):
    """Bad input. The message is one line that names the location and the remedy."""


class AmbiguousInputError(InputError):
    """Input that can be read in several ways. Repeat the call with a value for ``setting``.

    ``choices`` are its likely values, and are empty where they cannot be listed. With
    ``is_repeatable``, the setting takes several values at once.
    """

    def __init__(
        self,
        message: str,
        setting: str = "",  # unpickling passes only the message, and then restores the attributes
        choices: Iterable[str] = (),
        is_repeatable: bool = False,
    ) -> None:
        super().__init__(message)
        self.setting, self.choices, self.is_repeatable = setting, tuple(choices), is_repeatable


@contextmanager
def use_setting_formatter(formatter: SettingFormatter) -> Iterator[None]:
    """Make ``format_settings`` call ``formatter`` with each setting's name and value."""
    with _formatter.set(formatter):
        yield


def format_settings(text: str) -> str:
    """Translate the settings in ``text`` for the active front end, if there is one."""
    formatter = _formatter.get()
    return _SETTING.sub(lambda match: formatter(match[1], match[2]), text) if formatter else text


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise ``InputError`` if any of the ``modules`` that ``purpose`` needs is missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        commands = (text for name, text in _INSTALLERS.items() if Path(sys.prefix, name).exists())
        raise InputError(
            f"{purpose} needs {', '.join(missing)}: install the {extra} extra, "
            f"with {next(commands, 'pip install')} '.[{extra}]' in Loadveil's directory"
        )
