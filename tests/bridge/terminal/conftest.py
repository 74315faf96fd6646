from tests.standin.fixtures import broker, server, terminal  # noqa: F401
