"""Makes docs/report.png, the top of the demo's report, with the Chromium on PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from loadveil.report.demonstration import REPORT, demo

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH_PX = 1040

with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
    demo(directory, seed=0)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(viewport={"width": WIDTH_PX, "height": 900})
    tab.goto((Path(directory) / REPORT).as_uri())
    tab.wait_for_selector("body[data-drawn]", timeout=120_000)
    pictures = tab.locator("section").first.bounding_box()
    top = {"x": 0, "y": 0, "width": WIDTH_PX, "height": pictures["y"] + pictures["height"] + 24}
    tab.screenshot(path=PICTURE, full_page=True, clip=top)
print(f"Wrote {PICTURE}")
