import pytest

from tests.gateway.rig import Mosquitto, gateway


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("TOKEN", "WEBHOOK", "MQTT_USERNAME", "MQTT_CA", "MQTT_CERT"):
        monkeypatch.delenv(f"MOTEWATCH_{name}", raising=False)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def web(store):
    with gateway(store) as client:
        yield client


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto
