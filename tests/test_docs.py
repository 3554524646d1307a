"""The manual's examples run, and its links lead somewhere."""

import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import loadveil

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "CHANGELOG.md"]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def home():
    return loadveil.simulate_home(35, 300, seed=0)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, home, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loadveil.write(home, "labelled.parquet")
    loadveil.write(loadveil.Trace(home.grid, home.mains), "meter.csv")
    names = {"__name__": "__main__"}
    for language, text in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith("loadveil "):
                outcome = cli(*shlex.split(line, comments=True)[1:])
                assert outcome.status == 0, f"{line}: {outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_file_and_heading(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference" / "api.md").read_text()
    for name in loadveil.__all__:
        assert getattr(loadveil, name).__doc__
        assert re.search(rf"`{name}\b", reference), name


def test_names_in_api_tables_resolve():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference/api.md").read_text(), re.MULTILINE)
    names = [name for row in rows for name in re.findall(r"(?:^|, )`([\w.]+)", row)]
    assert len(names) > len(loadveil.__all__)
    for name in names:
        assert pkgutil.resolve_name(f"loadveil.{name}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_qualified_names_and_source_paths_resolve(page):
    source = Path(loadveil.__file__).parent
    packages = "|".join(path.name for path in source.iterdir() if (path / "__init__.py").exists())
    text = page.read_text()
    for name in re.findall(rf"`(?:loadveil\.)?((?:{packages})\.\w+\.[\w.]+)", text):
        assert pkgutil.resolve_name(f"loadveil.{name}")
    for path in re.findall(rf"`((?:{packages})/[\w/]+\.py)`", text):
        assert (source / path).exists() or (ROOT / "tests" / path).exists(), path
