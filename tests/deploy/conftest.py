from tests.service.background.conftest import home, server, terminal  # noqa: F401
