"""The report in a real browser."""

import re
import shutil
import zlib
from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
import pytest

from loadveil import audit, simulate_home, write_report
from loadveil.report.auditing.page import build_audit_page
from loadveil.report.blocks import Figure, Section, Table
from loadveil.trace import Trace

HOSTILE = '</script><img src=x onerror="window.hacked=1"><a href="http://localhost:9/">x</a>'
ZOOM = "figure:has(.controls)"


@pytest.fixture(scope="module")
def home():
    """Nine solar days over the autumn clock change, with a gap and markers on 26 and 27 October."""
    complete = simulate_home(9, 60, seed=1, start=date(2025, 10, 21), solar_kw=6)
    watts = complete.mains.copy()
    watts[complete.grid.local_s == np.datetime64("2025-10-27T20:00:00").astype(int)] = 12_345
    watts[complete.grid.local_s == np.datetime64("2025-10-26T01:30:00").astype(int)] = 7000, 8000
    watts[2000:2500] = np.nan
    return Trace(complete.grid, watts, complete.export)


@pytest.fixture(scope="module")
def tab(home, tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    page = build_audit_page(audit(home, home.resample(900), stored_kwh=np.full(9 * 96, 2.5)))
    figure = Figure([{"y": [1], "name": HOSTILE}], {"showlegend": True}, HOSTILE, HOSTILE)
    hostile = Section(HOSTILE, [HOSTILE, Table([HOSTILE], [[HOSTILE]]), figure])
    page = replace(page, title=HOSTILE, sections=[*page.sections, hostile])
    path = write_report(page, tmp_path_factory.mktemp("report") / "report.html")
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page()
        tab.set_default_timeout(120_000)
        tab.faults, tab.fetched = [], []
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda line: line.type == "error" and tab.faults.append(line.text))
        tab.on("request", lambda request: tab.fetched.append(request.url))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-drawn]")
        yield tab
        assert not tab.faults


def wait_until_drawn(tab, expression):
    return tab.locator(f"{ZOOM} .plot").evaluate(f"plot => {expression}")


def zoom_to(tab, start, end):
    change = {"xaxis.range[0]": start, "xaxis.range[1]": end}
    for _ in range(2):  # the first zoom may move the axis to another clock offset
        wait_until_drawn(tab, f"Plotly.relayout(plot, {change}).then(() => 0)")


def get_hours_in_view(tab):
    start, end = np.array(wait_until_drawn(tab, "plot.layout.xaxis.range"), dtype="datetime64[ms]")
    return (end - start) / np.timedelta64(1, "h")


def test_every_figure_is_drawn_and_no_one_is_contacted(tab):
    assert tab.locator(".plot").count() == tab.locator(".plot:has(.main-svg)").count() == 6
    assert [url for url in tab.fetched if not url.startswith(("data:", "blob:"))] == [tab.url]
    assert not tab.faults


def test_users_text_stays_text(tab):
    assert tab.locator("h1").text_content() == HOSTILE
    assert tab.locator(".legendtext").last.text_content() == HOSTILE
    assert tab.locator("main img, main a").count() == 0
    assert tab.evaluate("window.hacked") is None


def test_trace_shows_each_reading_at_its_local_time(tab):
    tab.get_by_role("button", name="All").click()
    assert wait_until_drawn(tab, "plot.data[1].y.includes(null)")
    assert wait_until_drawn(tab, "plot.data[1].y.length") < 3000
    tab.get_by_role("button", name="Day").click()
    zoom_to(tab, "2025-10-27 12:00", "2025-10-27 23:00")
    times, load_kw, level_kwh = wait_until_drawn(
        tab, "[plot.data[1].x, plot.data[1].y, plot.data[5].y]"
    )
    assert times[np.argmax(load_kw)].startswith("2025-10-27T20:00")
    assert (max(load_kw), max(level_kwh)) == pytest.approx((12.345, 2.5), abs=0.001)


def test_repeated_hour_shows_both_passes(tab):
    zoom_to(tab, "2025-10-26 00:00", "2025-10-26 04:00")
    times, load_kw = wait_until_drawn(tab, "[plot.data[1].x, plot.data[1].y]")
    assert times == sorted(set(times))
    assert np.argmax(load_kw) - np.flatnonzero(np.isclose(load_kw, 7, atol=0.01))[0] == 60
    ticks = tab.locator(f"{ZOOM} .xtick text").all_text_contents()
    assert ticks.count("01:00") == 2


@pytest.mark.parametrize(("position", "kw"), [(0.53, "12.3"), (0.72, "12.3"), (0.78, "0.")])
def test_hover_shows_reading_under_pointer(tab, position, kw):
    zoom_to(tab, "2025-10-27 19:58", "2025-10-27 20:02")
    (area := tab.locator(f"{ZOOM} .nsewdrag").first).scroll_into_view_if_needed()
    box = area.bounding_box()
    tab.mouse.move(0, 0)
    tab.locator(f"{ZOOM} .hovertext").wait_for(state="detached")
    tab.mouse.move(box["x"] + position * box["width"], box["y"] + 20)
    minute = int(4 * position) - 2
    label = tab.locator(f"{ZOOM} .hovertext").text_content()
    assert f"20:0{minute} to 20:0{minute + 1}{kw}" in label


def extract_pdf_text(pdf):
    """Return the characters that Chromium's PDF draws, in order and without spaces."""
    compressed = re.findall(rb"FlateDecode[^>]*>>\s*stream\n(.*?)\nendstream", pdf, re.DOTALL)
    streams = [zlib.decompress(stream).decode("latin-1") for stream in compressed]
    maps, characters = "".join(item for item in streams if "begincmap" in item), {}
    for line in re.findall(r"^<\w{4}> (?:<\w{4}> )?<\w{4}>$", maps, re.MULTILINE):
        *glyphs, code = (int(number, 16) for number in re.findall(r"\w{4}", line))
        characters |= {glyphs[0] + n: chr(code + n) for n in range(glyphs[-1] - glyphs[0] + 1)}
    shown = "".join(re.findall(r"<([0-9A-F]+)> Tj", "".join(streams)))
    text = "".join(characters.get(int(glyph, 16), "") for glyph in re.findall("....", shown))
    return text.replace(" ", "")


def test_print_holds_every_chart_column_and_folded_section(tab):
    clock_charts = tab.locator(".xtick text", has_text="24:00").count()
    text = extract_pdf_text(tab.pdf(format="A4"))
    assert text.count("24:00") == clock_charts == 4
    assert "Protected,notretrained" in text
    assert tab.locator("details[open]").count() == 0


def test_nothing_is_clipped_at_paper_width(tab):
    """A PDF also holds clipped text. Printing narrows the page without a resize event."""
    tab.emulate_media(media="print")
    overflows_px = tab.evaluate("""() => {
        document.body.style.width = "186mm";
        dispatchEvent(new Event("beforeprint"));
        const getRight = (item) => item.getBoundingClientRect().right;
        const overflows = [...document.querySelectorAll(".xtick text, table")].map(
            (item) => getRight(item) - getRight(item.closest("figure")));
        dispatchEvent(new Event("afterprint"));
        document.body.style.width = "";
        return overflows;
    }""")
    tab.emulate_media(media="screen")
    assert max(overflows_px) <= 0


def test_follows_dark_mode(tab):
    def get_brightness(selector, style):
        colour = tab.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{style}")
        return int(re.search(r"\d+", colour)[0])

    for scheme in ("dark", "light"):
        tab.emulate_media(color_scheme=scheme)
        contrast = get_brightness(".xtick text", "fill") - get_brightness("figure", "background")
        assert (contrast if scheme == "dark" else -contrast) > 150


def test_dragging_zooms_and_buttons_step(tab):
    tab.get_by_role("button", name="All").click()
    tab.get_by_role("button", name="Week").click()
    assert get_hours_in_view(tab) == 168
    tab.locator(ZOOM).scroll_into_view_if_needed()
    box = tab.locator(f"{ZOOM} .nsewdrag").first.bounding_box()
    tab.mouse.move(box["x"] + box["width"] / 4, box["y"] + 30)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30, steps=3)
    tab.mouse.up()
    tab.wait_for_function("() => !document.querySelector('[aria-pressed=true]')")
    assert get_hours_in_view(tab) == pytest.approx(42, abs=1)
    end = wait_until_drawn(tab, "plot.layout.xaxis.range[1]")
    tab.get_by_role("button", name="Later").click()
    assert wait_until_drawn(tab, "plot.layout.xaxis.range[0]") == end


def test_fits_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    tab.wait_for_function("() => document.querySelector('.main-svg').clientWidth < 360")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    labels = [item.bounding_box() for item in tab.locator(".colorbar").first.locator("text").all()]
    assert len(labels) >= 3
    assert all(left["x"] + left["width"] + 3 < right["x"] for left, right in pairwise(labels))
