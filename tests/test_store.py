import numpy as np
import pytest

from loadveil import InputError, store
from loadveil.outputs import check_output, write_atomically


def test_saved_file_comes_back_whole_and_is_its_owners_alone(tmp_path):
    path = tmp_path / "new" / "model"
    store.save_arrays(path, "model", {"names": ["tv"]}, {"weights": np.arange(6.0).reshape(2, 3).T})
    fields, arrays = store.load_arrays(path, "model")
    assert fields == {"names": ["tv"]}
    assert arrays["weights"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert path.stat().st_mode & 0o777 == 0o600


def test_failed_write_leaves_old_file_and_no_other(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(RuntimeError), write_atomically(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


def test_wrong_newer_or_damaged_file_is_named_as_such(tmp_path, monkeypatch):
    path = tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION + 1)
        store.save_arrays(path, "model", {}, {"weights": np.ones(9)})
    with pytest.raises(InputError, match="holds a saved model, not a state"):
        store.load_arrays(path, "state")
    with pytest.raises(InputError, match="newer"):
        store.load_arrays(path, "model")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        store.load_arrays(path, "model")


@pytest.mark.parametrize(("old", "new"), [(b"\xf0\x3f", b"\xf1\x3f"), (b"tv", b"pc")])
def test_changed_value_or_field_fails_checksum(tmp_path, old, new):
    store.save_arrays(path := tmp_path / "model", "model", {"name": "tv"}, {"weights": np.ones(1)})
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="checksum"):
        store.load_arrays(path, "model")


def test_output_may_not_replace_input_under_any_name(tmp_path):
    (source := tmp_path / "meter.csv").touch()
    (client := tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match="is an input"):
        check_output(client, None, "srp-2016", source)
