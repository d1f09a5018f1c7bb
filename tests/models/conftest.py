import pytest

from tests.models.server import Server
from tests.models.wire import KEY, PROTOCOLS
from unstep.models.failures import Retries
from unstep.models.model import open_model


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def other():
    with Server() as running:
        yield running


@pytest.fixture(params=PROTOCOLS, ids=lambda protocol: protocol.__name__)
def protocol(request):
    return request.param


@pytest.fixture
def events():
    return []


@pytest.fixture
async def connect(server, monkeypatch):
    monkeypatch.setenv("UNSTEP_API_KEY", KEY)
    opened = []

    def open_at_server(name="scripted", url=None):
        opened.append(open_model(name, url or server.url, retries=Retries(first_delay=0)))
        return opened[-1]

    yield open_at_server
    for model in opened:
        await model.close()
