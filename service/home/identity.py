"""The magic number that marks this home's positions as its own."""

import json
import os
import secrets
from pathlib import Path

from bridge.errors import InputError
from service.home.folder import Home

FORMAT = 1


def magic_of(home: Home) -> int:
    """Drawn at random, once. A moved home keeps it; a copy beside its original draws anew."""
    here = {"format": FORMAT, "home": str(home.root)}
    stored = _read(home.identity) if home.identity.exists() else None
    if stored and stored["home"] == here["home"]:
        return int(stored["magic"])
    magic = secrets.randbelow(2**31 - 2**20) + 2**20
    is_copy = False
    if stored:
        original = Home(Path(str(stored["home"]))).identity
        beside = original.exists() and not original.samefile(home.identity)
        if beside and _read(original)["magic"] == stored["magic"]:
            is_copy = True
        else:
            magic, is_copy = int(stored["magic"]), bool(stored["copy"])
    draft = home.identity.with_suffix(".part")
    with draft.open("w", encoding="utf-8") as file:
        json.dump(here | {"magic": magic, "copy": is_copy}, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(home.identity)
    return magic


def began_as_copy(home: Home) -> bool:
    return bool(_read(home.identity)["copy"])


def _read(path: Path) -> dict[str, int | str]:
    try:
        stored = json.loads(path.read_bytes())
        known = {key: stored[key] for key in ("format", "home", "magic")}
        known["copy"] = stored.get("copy", False)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, so our positions cannot be told from others. "
            "`mt5pilot restore` returns to a backup."
        ) from None
    if known["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer mt5pilot. Upgrade to open it.")
    return known
