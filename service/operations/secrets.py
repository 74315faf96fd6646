"""Passwords and tokens, kept in the system's credential store."""

import os


def terminal_password(login: int | None, server: str | None) -> str | None:
    return os.environ.get("MT5PILOT_PASSWORD")
