import pytest

from service.home.folder import Home
from service.operations.background import switch
from tests.service.alerts.conftest import no_proxy, web  # noqa: F401
from tests.service.background.daemon import terminal  # noqa: F401
from tests.standin.fixtures import server  # noqa: F401


@pytest.fixture
def home(tmp_path):
    """No daemon outlives the test."""
    home = Home(tmp_path / "my h\N{LATIN SMALL LETTER O WITH STROKE}me")
    home.create()
    yield home
    switch.stop(home, print)
