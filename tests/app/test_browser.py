"""The four steps in a real browser."""

import json
import shlex
import shutil

import numpy as np
import pytest

from loadveil import read, simulate_home
from loadveil.formats.writers.output_format import OutputFormat

HOSTILE = "<img src=x onerror=window.hacked=1>'\"`tz`$(x)"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop_file(tab, app, name, text):
    tab.goto(app.url)
    tab.evaluate(DROP, [name, text])
    tab.wait_for_selector(".takeaway, .field-error:visible")


def download_file(tab, label, directory):
    with tab.expect_download() as start_loop:
        tab.get_by_role("link", name=label).click()
    start_loop.value.save_as(path := directory / start_loop.value.suggested_filename)
    return path


def get_command(tab):
    return shlex.split(tab.inner_text(".command code"))[1:]


@pytest.fixture
def open_step(app, tab, meter_file, tmp_path, monkeypatch):
    """Open a step for the meter file, which is copied to the working directory."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(meter_file, tmp_path)
    return lambda step: tab.goto(f"{app.url}{step}/{app.read_home(meter_file)[1]}")


def test_questions_are_asked_and_user_text_stays_text(app, tab, cli, tmp_path, monkeypatch):
    home = simulate_home(21, 1800, seed=2, zone=None)
    times = np.datetime_as_string(home.grid.epoch_s.astype("datetime64[s]"))
    text = "time,import\n" + "".join(
        f"{t},{w / 2000:.3f}\n" for t, w in zip(times, home.mains, strict=True)
    )
    drop_file(tab, app, name := f"{HOSTILE}.csv", text)
    asked = []
    while not tab.locator(".takeaway").count():
        tab.wait_for_load_state()
        asked.append(tab.evaluate("document.activeElement.name"))
        if asked[-1] == "unit":
            tab.get_by_label("kWh", exact=True).check()
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        tab.wait_for_selector(".takeaway, .field-error")
    assert sorted(asked) == ["tz", "unit"]
    assert "21 days" in tab.inner_text(".subtitle")
    assert "America/Los_Angeles" in tab.inner_text(".subtitle")
    assert f"{home.import_kwh:.0f} kWh" in tab.inner_text(".tiles")
    assert "large appliance" in tab.inner_text("section")
    assert (tab.inner_text(".file-name"), tab.evaluate("window.hacked")) == (name, None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text)
    summary = json.loads(download_file(tab, "Download the figures", tmp_path).read_text())
    repeated = json.loads(cli(*get_command(tab), "--json").out)
    assert repeated | {"notes": []} == summary | {"notes": []}


def test_sample_is_labelled_and_can_be_deleted(app, tab):
    tab.goto(app.url)
    tab.get_by_role("button", name="Try the sample home").press("Enter")
    tab.wait_for_selector(".takeaway")
    assert "Simulated home" in tab.inner_text(".file-bar")
    url = tab.url
    tab.get_by_role("button", name="Delete").click()
    tab.wait_for_selector(".confirmation")
    assert not list(app.directory.rglob("sample-home.*"))
    assert tab.goto(url).status == 404


def test_audit_on_dark_phone_matches_its_command(app, tab, open_step, cli, tmp_path):
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.emulate_media(color_scheme="dark")
    urls = []
    tab.on("request", lambda request: urls.append(request.url))
    open_step("audit")
    tab.wait_for_selector("body[data-drawn]")
    assert tab.locator(".plot .main-svg").count() >= tab.locator(".plot").count() > 2
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, colour[4:-1].split(","))) < 64
    assert all(url.startswith((app.url, "data:", "blob:")) for url in urls)
    first_finding = tab.inner_text(".answer p")
    assert first_finding in download_file(tab, "Download the report", tmp_path).read_text()
    assert first_finding in cli(*get_command(tab)).out


def test_comparison_survives_cancel_reload_back_and_second_tab(tab, open_step, cli):
    open_step("battery")
    answers = {"Price per kWh": "0,28", "From": "23:30", "To": "05:30", "Band price": "7p"}
    answers |= {"First day away": "2025-04-28", "Last day away": "2025-04-30"}
    answers |= {"Dump load, in kW": "2", "Sizes to compare, in kWh": "8"}
    for noun in ("price band", "holiday"):
        tab.get_by_role("button", name=f"Add a {noun}").click()
    for label, text in answers.items():
        tab.get_by_label(label, exact=True).first.fill(text)
    tab.reload()
    tab.get_by_role("button", name="Compare batteries").click()
    tab.get_by_role("button", name="Cancel").click()
    tab.wait_for_selector("text=Cancelled.")
    tab.get_by_role("button", name="Compare batteries").click()
    tab.wait_for_selector("progress")
    (second := tab.context.new_page()).goto(tab.url)
    tab.go_back()
    assert tab.input_value("[name=band_price_1]") == "7p"
    second.wait_for_selector("body[data-drawn]")
    assert "privacy costs" in second.inner_text("header").lower()
    command = get_command(second)
    for option in ("--tariff £0.28,23:30-05:30=0.07", "--away 2025-04-28..2025-04-30", "--sizes 8"):
        assert option in " ".join(command)
    outcome = cli(*command, "--methods", "scheduled-charge", "--json")
    saving = json.loads(outcome.out)["options"][0]["yearly_saving"]
    row = second.locator("details tr", has_text="scheduled-charge").first.text_content()
    assert f"£{saving:,.0f}" in row


def test_decoy_has_source_layout_and_totals(app, tab, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = simulate_home(28, 1800, seed=3, zone="America/Los_Angeles").unlabelled()
    OutputFormat.create("green-button").write(home, "usage.xml")
    drop_file(tab, app, "usage.xml", (tmp_path / "usage.xml").read_text())
    if not tab.locator(".takeaway").count():
        tab.keyboard.press("Enter")
    tab.get_by_role("link", name="Share safely").click()
    tab.get_by_label("checks one tariff's bill").check()
    tab.get_by_label("Price per kWh", exact=True).fill("0.3")
    tab.get_by_role("button", name="Make the decoy").click()
    decoy = read(path := download_file(tab, "Download the decoy", tmp_path), tz=home.zone)
    assert path.name == "decoy.xml"
    assert decoy.import_kwh == pytest.approx(home.import_kwh, rel=1e-3)
    assert np.corrcoef(decoy.mains, home.mains)[0, 1] < 0.5
    totals = map(float, tab.locator("td.number").all_inner_texts())
    assert sum(totals) == pytest.approx(home.import_kwh, rel=1e-3)
    assert cli(*get_command(tab)).status == 0


def test_browser_is_refused_without_secret_or_from_other_site(app, tab):
    assert tab.goto(f"http://127.0.0.1:{app.port}/").status == 403
    assert tab.goto(app.url.replace("127.0.0.1", "localhost")).status == 403
    tab.goto("about:blank")
    tab.set_content(f'<form method="post" action="{app.url}sample"><button>Send</button></form>')
    with tab.expect_navigation() as navigation:
        tab.click("button")
    assert navigation.value.status == 403
