"""``loadveil disaggregate``."""

import math
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from loadveil.attacks.nilm import methods
from loadveil.attacks.nilm.model import Training
from loadveil.cli.options import AsJson, Output, Reading, UnusedSeed, flatten_options, read_input
from loadveil.cli.output import print_json, print_lines, print_table, show_progress
from loadveil.errors import InputError
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read_secondary
from loadveil.formats.writing import check_suffix, write_columns
from loadveil.outputs import check_output_and_model

_SCORES = {
    "mec": "MEC",
    "f1": "F1",
    "mcc": "MCC",
    "finite_state_f": "Finite-state F",
    "mean_error_w": "Error, W",
}


def run_disaggregate(
    file: Annotated[Path, Parameter(help="Meter readings to disaggregate.")],
    /,
    *,
    output: Output,
    train: Annotated[
        Path | None, Parameter(help="Readings with one column for each appliance.")
    ] = None,
    model: Annotated[Path | None, Parameter(help="A saved model, instead of --train.")] = None,
    save_model: Annotated[
        Path | None, Parameter(help="Save the trained model here, and keep it private.")
    ] = None,
    method: Annotated[
        str | None,
        Parameter(help=f"{', '.join(methods.DISAGGREGATORS)}. The first is the default."),
    ] = None,
    training: Annotated[Training, flatten_options("Training")] = Training(),
    reading: Reading = ReadOptions(),
    seed: UnusedSeed = None,
    json: AsJson = False,
) -> None:
    check_suffix(output)
    check_output_and_model(output, save_model, model, *reading.list_inputs(file, train))
    with show_progress():
        (trace, assumptions), labelled = read_input(file, reading), None
        if train is not None and not (labelled := read_secondary(train, reading)).appliances:
            raise InputError(f"{train} has no appliance columns: give --train a submetered file")
        result = methods.disaggregate(trace, labelled, method, training, model=model)
        if save_model is not None:
            result.model.save(save_model)
        write_columns(result.grid, result.appliances, output)
    if json:
        print_json(result.summary())
    else:
        print_lines(*assumptions)
        _print_scores(result)
        print_lines(*(f"Wrote {path}." for path in (output, save_model) if path))


def _print_scores(result: methods.Disaggregation) -> None:
    rows = []
    for name, watts in result.appliances.items():
        rows.append([name, f"{result.grid.sum_kwh(watts):.2f}"])
        if card := result.scores.get(name):
            scores, off = card.estimate.summary(), card.always_off.summary()
            rows[-1] += [
                _format_score(scores[key], off[key], key.endswith("_w")) for key in _SCORES
            ]
        elif result.scores:
            rows[-1] += ["no labels"] + [""] * (len(_SCORES) - 1)
    print_table(["Appliance", "kWh", *(_SCORES.values() if result.scores else ())], rows)
    if result.scores:
        print_lines('In brackets: the score for guessing "always off".')
        if result.seen_share >= 0.01:
            print_lines(
                f"{result.seen_share:.0%} of these readings were trained on: expect less on others."
            )


def _format_score(score: float, always_off: float, in_watts: bool) -> str:
    spec = "z.1f" if in_watts else "z.2f"
    return "undefined" if math.isnan(score) else f"{score:{spec}} ({always_off:{spec}})"
