"""The app repository's files, against the rules in the Supervisor's apps/validate.py."""

import json
import re
from pathlib import Path

import pytest
import yaml

import loadveil
from loadveil.app.home_assistant.controller import STOP_TIMEOUT_S
from loadveil.app.home_assistant.supervisor import SupervisorSettings

ROOT = Path(__file__).parents[2]
CONFIG = yaml.safe_load((ROOT / "config.yaml").read_text())
REQUIRED = {"name", "version", "slug", "description", "arch"}
# A pattern for text, a type, a range, or a list of one rule. The Supervisor drops unknown keys.
RULES = {
    "name": str,
    "version": r"\d+(\.\d+)*",
    "slug": r"[-_.A-Za-z0-9]+",
    "description": str,
    "arch": ["aarch64|amd64"],
    "stage": "stable|experimental|deprecated",
    "homeassistant_api": bool,
    "services": ["(mqtt|mysql):(provide|want|need)"],
    "ingress": bool,
    "ingress_port": range(65536),
    "ingress_stream": bool,
    "panel_icon": str,
    "watchdog": r"(https?|tcp)://\[HOST\]:(\[PORT:\d+\]|\d+).*",
    "timeout": range(10, 301),
    "backup_exclude": [str],
    "options": dict,
    "schema": dict,
}


def is_valid(value, rule):
    match rule:
        case str():
            return isinstance(value, str) and bool(re.fullmatch(rule, value))
        case [inner] if isinstance(rule, list):
            return isinstance(value, list) and all(is_valid(item, inner) for item in value)
        case range():
            return value in rule
    return isinstance(value, rule)


def test_config_follows_supervisor_rules():
    assert REQUIRED <= CONFIG.keys() <= RULES.keys()
    assert [key for key, value in CONFIG.items() if not is_valid(value, RULES[key])] == []
    assert CONFIG["schema"] == {key: type(x).__name__ for key, x in CONFIG["options"].items()}
    translations = yaml.safe_load((ROOT / "translations" / "en.yaml").read_text())
    assert translations["configuration"].keys() == CONFIG["options"].keys()
    assert yaml.safe_load((ROOT / "repository.yaml").read_text())["name"]


def test_config_agrees_with_code():
    assert CONFIG["version"] == loadveil.__version__
    assert CONFIG["ingress_port"] == SupervisorSettings().port
    assert CONFIG["timeout"] > STOP_TIMEOUT_S + 2


def test_no_other_file_looks_like_app():
    directories = "src", "tests", "docs", "contrib", "benchmarks"
    found = (path for name in directories for path in (ROOT / name).rglob("config.*"))
    assert [path for path in found if path.suffix in (".yaml", ".yml", ".json")] == []


def test_dockerfile_copies_existing_files_and_runs_entry_point(cli):
    text = (ROOT / "Dockerfile").read_text()
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-slim" in text
    sources = " ".join(re.findall(r"^COPY (.*) \S+$", text, re.MULTILINE)).split()
    allowed = (ROOT / ".dockerignore").read_text().split()
    assert [x for x in sources if not (ROOT / x).exists() or f"!{x}" not in allowed] == []
    _, *arguments = json.loads(text.rpartition("CMD ")[2])
    assert "--ingress-address" in cli(*arguments, "--help").out


@pytest.mark.parametrize("is_backed_up", [False, True])
def test_backup_option_moves_true_load(tmp_path, is_backed_up):
    settings = SupervisorSettings(data_directory=tmp_path)
    (settings.prepare_private_directory() / "load.csv").write_text("readings")
    (tmp_path / "options.json").write_text(json.dumps({"back_up_true_load": is_backed_up}))
    file = settings.prepare_private_directory() / "load.csv"
    assert file.read_text() == "readings"
    assert any(map(file.match, CONFIG["backup_exclude"])) != is_backed_up
