"""Opening a versioned SQLite file whose commits survive a power cut."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from bridge.errors import InputError


def open_database(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """`migrations[n]` is the script that takes format n to n + 1; a new file is format 0."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        version = _version(db, path, len(migrations))
        db.execute("PRAGMA synchronous = FULL")
        if version < len(migrations):
            db.execute("PRAGMA journal_mode = WAL")
            with db:
                db.execute("BEGIN IMMEDIATE")  # and look again: another process may have won
                for script in migrations[_version(db, path, len(migrations)) :]:
                    for statement in script.split(";"):
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {len(migrations)}")
    except BaseException:
        db.close()
        raise
    return db


def _version(db: sqlite3.Connection, path: Path, newest: int) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise InputError(f"{path} was written by a newer mt5pilot. Upgrade to open it.")
    return version
