import os
from contextlib import ExitStack

import pytest
from live.rig import MOSQUITTO, Mosquitto
from live.servers import FakeServer, RealCore

from loadveil.live.drivers import lease


@pytest.fixture
def stack():
    with ExitStack() as cleanups:
        yield cleanups


@pytest.fixture
def start_broker(tmp_path, stack, monkeypatch):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    monkeypatch.setattr(lease, "ELECTION_S", 0.01)  # a lone service need not wait for a rival

    def start(*settings):
        broker = Mosquitto(tmp_path, *settings)
        stack.callback(broker.kill)
        return broker

    return start


@pytest.fixture(scope="session")
def real_core(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home-assistant")
    with ExitStack() as cleanups:
        cleanups.callback((broker := Mosquitto(directory)).kill)
        core = RealCore(os.environ["LOADVEIL_HASS_PYTHON"], directory / "core", broker.port)
        cleanups.callback(core.stop)
        yield core


@pytest.fixture
def server(request, tmp_path):
    """Home Assistant: a fake, or under `make test-home-assistant` a real core."""
    if "LOADVEIL_HASS_PYTHON" not in os.environ:
        return request.getfixturevalue("fake_server")
    (server := request.getfixturevalue("real_core")).reset()
    (tmp_path / "token").write_text(server.token + "\n")
    return server


@pytest.fixture
def fake_server(tmp_path, stack):
    stack.callback((server := FakeServer()).stop)
    (tmp_path / "token").write_text(server.token + "\n")
    return server


@pytest.fixture
def broker(start_broker):
    return start_broker()
