import tempfile
from contextlib import closing
from shutil import copytree

from loadveil.app.workspace import Workspace


def test_start_deletes_only_uploads_of_killed_server(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with closing(Workspace()) as running:
        (running.directory / "meter.csv").write_text("readings")
        copytree(running.directory, tmp_path / "loadveil-app-killed")
        (unrelated := tmp_path / "loadveil-app-notes").mkdir()
        Workspace().close()
        assert set(tmp_path.iterdir()) == {running.directory, unrelated}
        assert (running.directory / "meter.csv").read_text() == "readings"
