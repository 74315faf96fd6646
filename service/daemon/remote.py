"""`pause`, `resume` and `flatten`, with the daemon running or not."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bridge.errors import BrokerError, InputError
from service.config.schema import Config
from service.daemon import requests
from service.daemon.lock import BusyError, is_held
from service.home import Home
from service.operations.status_file import read_status

_POLL_SECONDS = 0.1
_TAKEN_WITHIN_SECONDS = 10


def traded_symbol(home: Home, config: Config, name: str | None) -> str:
    """The broker's name for what the user typed; empty for every market."""
    if not name:
        return ""
    known = {market["symbol"]: market["symbol"] for market in _status(home).get("markets", [])}
    for market in config.markets:
        known[market.symbol] = known[market.traded_symbol] = market.traded_symbol
    for alias, symbol in known.items():
        if alias.upper() == name.upper():
            return str(symbol)
    raise InputError(f"{name} is not one of the markets: {', '.join(known) or 'there are none'}.")


def tell(home: Home, action: requests.Action, symbol: str) -> bool:
    """Whether a running daemon took the request. If not, it is taken before any next order."""
    path = requests.leave(home, action, symbol)
    return is_held(home) and _wait(lambda: not path.exists(), _TAKEN_WITHIN_SECONDS)


def flatten(home: Home, config: Config, symbol: str, wait_seconds: float) -> None:
    """Returns only once the broker has confirmed that we hold nothing."""
    from service.daemon.run import trading

    path = requests.leave(home, "flatten", symbol)
    try:
        with trading(home, config, exits_only=True) as trader:

            def stepped() -> bool:
                trader.step()
                controls = trader.session and trader.session.controls
                return _flat(controls.not_confirmed_flat() if controls else None, symbol)

            flat = _wait(stepped, wait_seconds, 0.5)
            faults, then = list(trader.faults.values()), "Run it again, or close by hand."
            orphans = trader.session.orphans if trader.session else ""
    except BusyError:
        flat = _wait(lambda: _daemon_is_flat(home, path, symbol), wait_seconds)
        faults = [fault["text"] for fault in _status(home).get("faults", [])]
        then, orphans = "The daemon keeps trying.", ""
    if not flat:
        why = "".join(f"{fault.rstrip('.')}. " for fault in faults)
        raise BrokerError(
            f"The broker has not confirmed that our positions are closed. {why}{then}"
        )
    if orphans:
        raise BrokerError(orphans)


def _daemon_is_flat(home: Home, request: Path, symbol: str) -> bool:
    status = _status(home)
    taken = request.name in status.get("requests_taken", [])
    return taken and _flat(status["not_confirmed_flat"], symbol)


def _flat(unconfirmed: list[str] | None, symbol: str) -> bool:
    return unconfirmed is not None and not (symbol in unconfirmed if symbol else unconfirmed)


def _status(home: Home) -> dict[str, Any]:
    return read_status(home) or {}


def _wait(done: Callable[[], bool], seconds: float, pause: float = _POLL_SECONDS) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
