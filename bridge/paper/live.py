"""The paper broker over the terminal's live quotes."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from bridge.bars import TIMEFRAMES, Bars
from bridge.broker import Feed, Quote
from bridge.clock import Zone
from bridge.paper.broker import PaperBroker, PaperTerms
from bridge.paper.fills import Candle
from bridge.paper.ledger import Ledger
from bridge.paper.tape import Tape

_WARM_UP_BARS = 20  # for the ATR
_MOST_BARS = 50_000


class LivePaperBroker(PaperBroker):
    """Polled quotes miss spikes and downtime, so each closed bar is played as well."""

    def __init__(
        self,
        feed: Feed,
        ledger: Ledger,
        terms: PaperTerms,
        zone: Zone,
        timeframes: Mapping[str, str],
        atr: Callable[[Bars], NDArray[np.float64]],
    ) -> None:
        super().__init__(feed, ledger, terms)
        self.quote = self._floored_quote
        self._zone, self._timeframes, self._atr = zone, timeframes, atr
        self._played_until: dict[str, int] = {}

    def _floored_quote(self, symbol: str) -> Quote:
        quote, spec = self._feed.quote(symbol), self.symbol(symbol)
        floor = self._terms.costs(symbol).spread_floor(spec, quote.bid)
        return Quote(quote.time, quote.bid, max(quote.ask, spec.snap(quote.bid + floor)))

    def _catch_up(self) -> None:
        ledger = self._ledger
        watched = [(held.position.symbol, held.levels_since) for held in ledger.holdings.values()]
        watched += [(order.request.symbol, order.placed) for order in ledger.resting.values()]
        for symbol, since in watched:
            quote = self.quote(symbol)
            self._play_bars(symbol, max(since, self._played_until.get(symbol, 0)), quote.time)
            bid, spread = quote.bid, quote.ask - quote.bid
            self.play(symbol, Candle(quote.time, quote.time, bid, bid, bid, bid, spread, 0.0))

    def _play_bars(self, symbol: str, since: int, now: int) -> None:
        timeframe = self._timeframes.get(symbol, "H1")
        seconds = TIMEFRAMES[timeframe]
        missed = now // seconds - since // seconds
        if missed <= 0:
            return
        bars = self.closed_bars(symbol, timeframe, min(missed + _WARM_UP_BARS, _MOST_BARS))
        spec, costs = self.symbol(symbol), self._terms.costs(symbol)
        tape = Tape(spec, bars, seconds, self._zone, costs, self._atr(bars))
        for row in np.flatnonzero(bars.time + seconds > since).tolist():
            self.play(symbol, tape.candle(row))
        self._played_until[symbol] = now
