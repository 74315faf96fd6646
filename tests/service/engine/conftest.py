from tests.standin.fixtures import server, terminal  # noqa: F401
