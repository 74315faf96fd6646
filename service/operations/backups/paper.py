"""Archiving the paper account, so that the daemon opens a new one."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from bridge.errors import InputError
from service.home.folder import Home
from service.journal.database import storage_error
from service.operations.backups import archive

_TABLES_BY_ACCOUNT = (
    "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c "
    "WHERE t.type = 'table' AND c.name = 'account'"
)


def reset_paper(home: Home) -> Path:
    """The caller keeps the home at rest. Live books and models stay. The archive is a home."""
    if not (home.paper.exists() or home.journal.exists()):
        raise InputError(f"There is no paper account in {home.root}. The daemon opens one.")
    with archive.workspace(home) as folder:
        if home.paper.exists() and archive.damage(home.paper):
            home.paper.rename(archive.new_path(home, "damaged-paper.db"))
        archive.copy_state(home, folder / "state")
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        kept = (folder / "state").rename(archive.new_path(home, "paper"))
    # In this order, a kill leaves an account that the journal can catch up with.
    for database in filter(Path.exists, (home.journal, home.paper)):
        try:
            with closing(sqlite3.connect(database)) as db, db:
                for (table,) in db.execute(_TABLES_BY_ACCOUNT).fetchall():
                    db.execute(f"DELETE FROM {table} WHERE account LIKE 'paper/%'")
        except sqlite3.Error as error:
            raise storage_error(database, error) from error
    home.status.unlink(missing_ok=True)
    return kept
