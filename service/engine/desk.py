"""One market in one cycle: its settings, its memory, and what was just read of it."""

from dataclasses import dataclass

from bridge.broker import Quote
from service.config.schema import Market
from service.journal.books import MarketState
from service.risk.refusal import Refusal
from service.risk.schedule import Schedule, Window


@dataclass(slots=True)
class Desk:
    symbol: str
    state: MarketState
    schedule: Schedule
    market: Market | None  # None: no longer configured, so it is only closed
    bar_seconds: int
    quote: Quote
    window: Window | None = None
    quote_is_old: bool = False
    no_quote: str = ""  # why the last read failed
    still_until: int = 0  # when we last saw this market standing still
    wanted: int | None = None  # the side; None while there is no decision on the latest bar
    blocked: Refusal | None = None  # stands for as long as the same side is wanted
