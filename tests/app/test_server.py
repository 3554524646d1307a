"""The page's refusals, its uploads and its forms, over HTTP."""

import json
import signal
import socket

import psutil
import pytest
from app.client import start_app

from loadveil import read
from loadveil.formats import limits


def test_listens_on_loopback_only(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    assert {item.laddr.ip for item in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize("path", ["/", "/static/app.js", "/uploads", "/wrong/", "/%ff%00/"])
@pytest.mark.parametrize("body", [None, b""])
def test_request_without_secret_is_refused(app, path, body):
    reply = app.request(path, body)
    assert reply.status == 403
    assert app.base not in reply.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_host_or_origin_is_refused(app, headers):
    assert app.request().status == 200
    assert app.request("", None, headers).status == 403
    assert app.request("sample", b"", headers).status == 403


@pytest.mark.parametrize("path", ["", "/", "read/missing"])
def test_every_response_has_strict_policy(app, path):
    headers = app.request(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert headers["cache-control"] == "no-store"


def test_uploads_are_owner_only_and_deleted_on_request(app):
    upload_id = app.upload({"../../outside.csv": b"1", "..": b"2", "a" * 400 + ".csv": b"3"})
    (directory,) = app.directory.glob(f"*/{upload_id}")
    assert [path.stat().st_mode & 0o777 for path in (directory.parent, directory)] == [0o700] * 2
    assert [path.stat().st_mode & 0o777 for path in directory.iterdir()] == [0o600] * 3
    assert list(app.directory.rglob("outside.csv")) == [directory / "outside.csv"]
    path, reply = app.submit(f"uploads/{upload_id}/read")
    assert 'role="alert"' in reply.text
    assert str(app.directory) not in reply.text
    app.request(f"uploads/{upload_id}/delete", b"")
    assert not directory.exists()
    assert app.request(path).status == 404


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_browser_link_works_once_and_exit_deletes_uploads(tmp_path, number):
    with start_app(tmp_path, ["app"], BROWSER="echo %s") as app:
        url = next(line for line in app.process.stdout if line.startswith("http"))
        path = url.strip().partition(str(app.port))[2]
        assert path != app.base
        assert app.request(path).headers["location"] == app.url
        assert app.request(path).status == 403
        app.upload({"meter.csv": b"1"})
        assert list(tmp_path.rglob("meter.csv"))
        app.process.send_signal(number)
        assert app.process.wait(60) == 0
    assert list(tmp_path.iterdir()) == []


def test_port_in_use_is_reported(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        status, _, error = cli("app", "--no-browser", "--port", listener.getsockname()[1])
    assert status == 2
    assert "choose another --port" in error


def test_input_over_limit_is_refused(app):
    headers = {"Content-Length": str(limits.MAX_BYTES + 1)}
    reply = app.request(f"uploads/{app.upload({})}/meter?name=a.csv", b"", headers)
    assert (reply.status, "2,048 MB" in reply.text) == (400, True)
    assert app.request("read/any", b"a" * 70_000).status == 413


@pytest.fixture(scope="module")
def home(app, meter_file):
    return app.read_home(meter_file)


def test_form_cannot_name_path_or_class(app, home, meter_file):
    upload_id, reading_id = home
    values = {"reader": "missing_module:Reader", "also": "missing.csv", "export_file": meter_file}
    _, reply = app.submit(f"read/{reading_id}", tz="Europe/London", **values)
    assert "<code>loadveil inspect meter.csv --tz Europe/London</code>" in reply.text
    for name, value in [("tariff_file", meter_file), ("price", meter_file), ("currency", "a/b")]:
        assert list(app.submit(f"battery/{reading_id}", **{name: value})[1].errors) == [name]
    app.request(f"uploads/{upload_id}/tariff?name=a.toml", f"prices = '{meter_file}'")
    errors = app.submit(f"battery/{reading_id}", tariff_file="a.toml")[1].errors
    assert "name of an uploaded file" in errors["tariff_file"]


@pytest.mark.parametrize(
    ("step", "values", "name", "expected"),
    [
        ("read", {"tz": "Mars"}, "tz", "Mars"),
        ("battery", {"price": "28"}, "price", "enter 0.28"),
        ("battery", {"band_price_2": "0.1"}, "band_start_2", "Enter a time"),
        ("battery", {"sizes_kwh": "5, big"}, "sizes_kwh", "Enter a number"),
        ("battery", {"power_kw": "0"}, "power_kw", "Enter more than 0"),
        ("battery", {"efficiency": "90"}, "efficiency", "Enter 1 or less"),
        ("battery", {"away_first_1": "2020-01-01"}, "away_first_1", "7 Apr to 4 May 2025"),
        ("battery", {"dump_limit_kwh": "3"}, "dump_load_kw", "dump load"),
        ("share", {"keep": "owed"}, "keep", "original file"),
        ("share", {"address": "=1+1"}, "address", "formula"),
        ("share", {"from_date": "2030-01-01"}, "from_date", "no readings"),
    ],
)
def test_error_is_beside_its_field(app, home, step, values, name, expected):
    errors = app.submit(f"{step}/{home[1]}", **{"price": "0.28"} | values)[1].errors
    assert list(errors) == [name]
    assert expected in errors[name]


def test_uploaded_tariff_prices_decoy(app, home, meter_file):
    upload_id, reading_id = home
    app.request(f"uploads/{upload_id}/tariff?name=mine.toml", "price = 0.2")
    path, reply = app.submit(f"share/{reading_id}", keep="bill", tariff_file="mine.toml")
    assert "--tariff mine.toml" in reply.text
    summary = json.loads(app.request(f"{path}/files/1").body)
    assert summary["bill_error"] == pytest.approx(0, abs=1e-6)
    assert summary["import_kwh"] == pytest.approx(read(meter_file).import_kwh)


def test_several_files_are_joined(app, meter_file):
    header, *rows = meter_file.read_bytes().splitlines(keepends=True)
    files = {"a.csv": b"".join([header, *rows[:500]]), "b.csv": b"".join([header, *rows[500:]])}
    path, _ = app.submit(f"uploads/{app.upload(files)}/read")
    path, reply = app.submit(path, tz="Europe/London")
    assert "--also b.csv" in reply.text
    assert json.loads(app.request(f"{path}/files/0").body)["intervals"] == len(rows)
