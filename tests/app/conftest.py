import shutil

import pytest
from app.client import start_app

from loadveil import simulate_home, write

# The live page would otherwise poll only every 2 s.
SHORT_TIMERS = """{
    const schedule = setTimeout;
    window.setTimeout = (run, ms, ...rest) => schedule(run, Math.min(ms, 400), ...rest);
}"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with start_app(tmp_path_factory.mktemp("app")) as client:
        yield client


@pytest.fixture(scope="module")
def meter_file(tmp_path_factory):
    """Four weeks of a simulated home, with UTC offsets but no zone."""
    path = tmp_path_factory.mktemp("meter") / "meter.csv"
    write(simulate_home(28, 1800, seed=1).unlabelled(), path)
    return path


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """A tab in which a script error or a violation of the content policy fails the test."""
    context, faults = browser.new_context(timezone_id="America/Los_Angeles"), []
    context.set_default_timeout(180_000)
    context.add_init_script(SHORT_TIMERS)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield context.new_page()
    context.close()
    assert faults == []
