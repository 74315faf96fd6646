"""Books belong to one (mode, server, login). Leaving them must not orphan a live position."""

import sqlite3

from bridge.broker import Account, Broker, Order, Position
from service.engine.reconcile import WRITE_OFF_ENTRY_SECONDS
from service.journal.account_name import AccountName
from service.journal.durable import stored_books


def account_key(mode: str, account: Account) -> str:
    return AccountName(mode, account.server, str(account.login)).key


def orphans(db: sqlite3.Connection, key: str, terminal: Broker, now: int, magic: int) -> str:
    """Why trading the account `key` would leave live positions unattended; empty if it won't."""
    released = {account for (account,) in db.execute("SELECT account FROM released")}
    for other, books in stored_books(db).items():
        mode, server, login = AccountName.of(other)
        if other == key or other in released or mode != "live":
            continue
        symbols = books.exposed_symbols()
        if symbols and (server, login) == AccountName.of(key)[1:]:  # the terminal can tell
            snapshot = terminal.snapshot(now)
            held: list[Position | Order] = [*snapshot.positions, *snapshot.orders]
            coming = {
                symbol
                for symbol, market in books.markets.items()
                if market.entry and now - market.entry.time < WRITE_OFF_ENTRY_SECONDS
            }
            symbols = sorted(coming | {each.symbol for each in held if each.magic == magic})
        if symbols:
            return (
                f"Live account {login} on {server} still has our positions in "
                f'{", ".join(symbols)}. Set mode = "live" with that login and server and run '
                f"`mt5pilot flatten`, or run `mt5pilot release {login}` to take them over yourself."
            )
    return ""


def release(db: sqlite3.Connection, login: int) -> list[str]:
    """Hand a former live account's positions over to the user. Returns their symbols."""
    symbols = []
    with db:
        for account, books in stored_books(db).items():
            name = AccountName.of(account)
            if (name.mode, name.login) == ("live", str(login)):
                db.execute("REPLACE INTO released VALUES (?)", (account,))
                symbols += books.exposed_symbols()
    return symbols


def take_back(db: sqlite3.Connection, key: str) -> None:
    """Trading an account again ends its release. It joins the journal's next commit."""
    if db.execute("SELECT 1 FROM released WHERE account = ?", (key,)).fetchone():
        db.execute("DELETE FROM released WHERE account = ?", (key,))
