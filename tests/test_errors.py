import copy
import sys

import pytest

from loadveil import AmbiguousInputError, InputError
from loadveil.errors import require_extra


def test_missing_extra_is_named_with_what_it_lacks():
    require_extra("gan", "training", "numpy")
    with pytest.raises(InputError, match=r"training needs absent: .*pip install '\.\[gan\]'"):
        require_extra("gan", "training", "numpy", "absent")


@pytest.mark.parametrize(
    ("marker", "command"),
    [("pipx_metadata.json", "pipx install -f"), ("uv-receipt.toml", "uv tool install")],
)
def test_missing_extra_names_the_environments_installer(marker, command, tmp_path, monkeypatch):
    (tmp_path / marker).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(InputError, match=rf"with {command} '\.\[gan\]'"):
        require_extra("gan", "training", "absent")


def test_ambiguous_input_error_keeps_its_attributes_when_serialised():
    error = copy.deepcopy(AmbiguousInputError("add `column`", "column", ["a", "b"], True))
    assert str(error) == "add `column`"
    assert (error.setting, error.choices, error.is_repeatable) == ("column", ("a", "b"), True)
