import pytest


@pytest.fixture
def save_file(tmp_path):
    """Write lines of text, or bytes, to a file and give its path."""

    def save(content, name="meter.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else "\n".join(content) + "\n"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save
