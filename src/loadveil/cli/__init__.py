"""The command line: each command parses its options, calls one library function, and prints."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter
lazy from pydantic import ValidationError

from loadveil import __version__
from loadveil.errors import InputError, format_settings, use_setting_formatter
from loadveil.outputs import unwind_on_termination
lazy from loadveil.settings import describe_validation_error

# Each command's function, and its help. It is imported only when run, so --help needs no NumPy.
_COMMANDS = {
    "app": "Open a page in the browser that needs no further commands.",
    "demo": "Hide and attack a simulated home, and write the report.",
    "inspect": "Say what was read from a file, and how.",
    "audit": "Show what a meter reveals, and what a defence leaves of it.",
    "hide": "Simulate a battery that hides the load and cuts the bill.",
    "compare": "Weigh saving against leak for each controller and battery size.",
    "release": "Write a copy of the data that is made to be shared.",
    "disaggregate": "Estimate each appliance's power from the mains.",
    "run": "Drive a real battery.",
}
_GROUPS = {
    ("home-assistant", "Set up from Home Assistant, or read its history."): {
        "propose": "Print a config, from the Energy dashboard and the entities present.",
        "history": "Save the Energy dashboard's history as a meter file.",
        "watchdog": "Print the package that releases the battery if Loadveil dies.",
        "serve": "Serve the page behind ingress. The Home Assistant app runs this.",
    },
    ("reproduce", "Repeat a paper's experiments."): {
        "rl-blh": "Hide the load with a battery that learns to cut the bill.",
        "hybrid-gan": "Obfuscate appliances in a copy of the readings.",
    },
    ("fleet", "Audit, hide, compare or release many homes."): {
        "audit": "Attack every home, and try to trace weeks to their home.",
        "hide": "Simulate a battery in every home.",
        "compare": "Benchmark controllers over homes, seeds, batteries and tariffs.",
        "release": "Publish synthetic homes with differential privacy, or a copy of every home.",
    },
}


def build_app() -> App:
    app = App(
        name="loadveil",
        help="See what a smart meter reveals, hide it, and measure how well that worked.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    _add_commands(app, _COMMANDS)
    for order, ((name, summary), commands) in enumerate(_GROUPS.items(), len(_COMMANDS)):
        app.command(group := App(name=name, help=summary, sort_key=order))
        _add_commands(group, commands, module=name.replace("-", "_"))
    return app


def _add_commands(app: App, commands: dict[str, str], module: str | None = None) -> None:
    for order, (name, summary) in enumerate(commands.items()):
        function = f"run_{name.replace('-', '_')}"
        app.command(
            f"loadveil.cli.commands.{module or name}:{function}",
            name=name,
            help=summary,
            sort_key=order,
        )


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Bad input gives one line on standard error and exit status 2."""
    atexit.register(gc.freeze)  # collecting Numba's objects at exit would take 0.4 s
    with use_setting_formatter(format_option):
        try:
            if any("\0" in argument for argument in arguments or ()):
                raise InputError("an argument contains a NUL character: remove it")
            with unwind_on_termination():
                status = build_app()(
                    arguments, print_error=False, exit_on_error=False, result_action="return_value"
                )
            sys.stdout.flush()
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            # The pipe's reader has exited, as head does. The flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (InputError, CycloptsError, OSError, ValidationError) as error:
            sys.stderr.write(
                f"loadveil: {' '.join(format_settings(_format_error(error)).split())}\n"
            )
            return 2
    return int(status or 0)


def format_option(setting: str, value: str | None) -> str:
    """Spell a library setting as a command-line option."""
    return f"--{setting.replace('_', '-')}" + (f" {value}" if value else "")


def _format_error(error: Exception) -> str:
    if isinstance(cause := error.__cause__ or error, ValidationError):
        return describe_validation_error(cause)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
