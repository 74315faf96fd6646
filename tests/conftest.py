from tests.credential_store import no_real_secrets  # noqa: F401
from tests.service.rig import make_rig, rig  # noqa: F401
