from tests.service.rig import make_rig, rig  # noqa: F401
