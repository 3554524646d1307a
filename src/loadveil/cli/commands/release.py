"""``loadveil release``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from loadveil.cli.options import AsJson, Reading, flatten_options, read_input
from loadveil.cli.output import print_json, print_lines, show_progress
from loadveil.cli.releases import ReleaseOptions
from loadveil.errors import InputError
from loadveil.formats.arguments import as_tariff
from loadveil.formats.options import ReadOptions
from loadveil.formats.tariffs.loading import list_tariff_inputs
from loadveil.formats.writers.identifiers import Identifiers
from loadveil.formats.writers.output_format import FormatName, OutputFormat
from loadveil.outputs import check_output_and_model
from loadveil.releases.methods import release


def run_release(
    file: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    format: FormatName = "plain",
    options: ReleaseOptions = ReleaseOptions(),
    save_model: Path | None = None,
    json: AsJson = False,
    identifiers: Annotated[Identifiers, flatten_options("Identifiers")] = Identifiers(),
    reading: Reading = ReadOptions(),
) -> None:
    """Write a copy of the data that is made to be shared.

    The default method invents a home with the same totals. The others stay close to each true
    reading, and so hide far less.

    Parameters
    ----------
    file
        The meter's readings.
    output
        File to write: .csv, .parquet for the plain format, or .xml for Green Button.
    format
        plain is Loadveil's own table, and source is the layout of FILE.
    save_model
        Save the trained GAN here. It describes the home's appliances, so keep it private.
    """
    inputs = reading.list_inputs(
        file, options.train, options.settings.model, *options.settings.donors
    )
    output_format = OutputFormat.create(format, file, reading, identifiers)
    output_format.check_suffix(output)
    check_output_and_model(output, save_model, *inputs, *list_tariff_inputs(options.tariff))
    method = options.create_method(reading)
    if save_model and not getattr(method, "saves_model", False):
        raise InputError("only hybrid-gan's conditioned form has a model: leave out --save-model")
    with show_progress():
        trace, assumptions = read_input(file, reading)
        train = options.read_training(reading)
        tariff = as_tariff(options.tariff, trace)
        result = release(trace, method, tariff=tariff, train=train, seed=options.seed)
        if save_model is not None:
            result.model.save(save_model)
        notes = output_format.write(result.meter, output, tariff)
    if json:
        print_json(result.summary() | {"format": format, "format_notes": notes})
    else:
        print_lines(*assumptions, repr(result), *notes, f"Wrote {output}")
