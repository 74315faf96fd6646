from tests.service.setup.scene import home, terminal  # noqa: F401
from tests.standin.fixtures import server  # noqa: F401
