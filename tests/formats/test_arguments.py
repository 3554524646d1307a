"""A path or a frame will do wherever the public functions take a trace."""

import pytest
from pydantic_core import to_json

import loadveil


@pytest.fixture(scope="module")
def home():
    return loadveil.simulate_home(2, 900, seed=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda given: loadveil.hide(given, tariff=0.2, method="Nill"),
        lambda given: loadveil.compare(given, methods="Nill"),
        lambda given: loadveil.audit(given, given),
        lambda given: loadveil.release(given, "Obfuscate", train=given),
        lambda given: loadveil.disaggregate(given, given, "CO"),
    ],
)
def test_path_or_frame_gives_what_its_trace_gives(call, home, tmp_path):
    loadveil.write(home, path := tmp_path / "home.parquet")
    forms = home, path, str(path), home.to_frame()
    assert len({to_json(call(given).summary()) for given in forms}) == 1


def test_anything_else_is_rejected_in_one_line(home):
    with pytest.raises(loadveil.InputError, match="cannot read a ndarray: give a path or a frame"):
        loadveil.hide(home.mains)
