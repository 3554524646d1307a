"""Time each step of the page in Chromium, from the click to its result.

Usage: python benchmarks/app.py FILE ...
"""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import print_table
from playwright.sync_api import sync_playwright

CHOOSING_S = 3  # the least that a user takes to find a file


def drop_file(tab, path):
    tab.set_input_files("#meter-files", path)
    tab.wait_for_selector(".takeaway, .question")
    if tab.locator(".question").count():  # the time zone, which the browser has filled in
        tab.get_by_role("button", name="Continue").click()
    tab.get_by_role("heading", name="First findings").wait_for()


def run_audit(tab, _):
    tab.locator("a[href*='audit/']").first.click()
    tab.wait_for_selector("body[data-drawn] .answer")


def compare_batteries(tab, _):
    tab.locator("a[href*='battery/']").first.click()
    tab.get_by_label("Price per kWh", exact=True).fill("0.28")
    tab.get_by_role("button", name="Add a price band").click()
    for label, text in {"From": "23:30", "To": "05:30", "Band price": "0.07"}.items():
        tab.get_by_label(label, exact=True).first.fill(text)
    tab.get_by_role("button", name="Compare batteries").click()
    tab.wait_for_selector("body[data-drawn] .answer")


def make_decoy(tab, _):
    tab.get_by_role("link", name="Share safely").first.click()
    tab.get_by_role("button", name="Make the decoy").click()
    tab.get_by_role("link", name="Download the decoy").wait_for()


def measure_steps(tab, path):
    command = [sys.executable, "-m", "loadveil", "app", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            tab.goto(re.search(r"http\S+", server.stdout.readline())[0])
            time.sleep(CHOOSING_S)
            for step in (drop_file, run_audit, compare_batteries, make_decoy):
                began = time.perf_counter()
                step(tab, path)
                yield f"{time.perf_counter() - began:.1f}"
        finally:
            server.terminate()


if __name__ == "__main__":
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(timezone_id="Europe/London")
        tab.set_default_timeout(600_000)
        print_table(
            ["File", "First findings, s", "Audit, s", "Batteries, s", "Decoy, s"],
            ((Path(path).name, *measure_steps(tab, path)) for path in sys.argv[1:]),
        )
