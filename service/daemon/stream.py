"""One market's closed bars, on their way from the terminal to the model and the replay."""

import logging
import sqlite3

import numpy as np

from bridge.broker import Feed, Quote
from bridge.clock import Zone
from bridge.costs import unit_value
from bridge.files.false_bars import without_leaks
from models.history import History
from models.reward import realised
from models.state.features import WINDOW
from service.config.schema import Config, Market
from service.engine.advice import NoAdviceError
from service.journal.books import Decision
from service.journal.replay import Replay
from service.pricing import feed_name, priced

log = logging.getLogger(__name__)
_PRUNE_EVERY_BARS = 50


class Stream:
    def __init__(
        self, config: Config, market: Market, source: Feed, server: str, db: sqlite3.Connection
    ) -> None:
        self._config, self._source, self._zone = config, source, Zone(config.zone_name)
        self.market, self.feed = market, feed_name(server, self._zone, market)
        self.replay = Replay(db, market.name, config.learning.replay_bars)
        self.filled = False  # the terminal has given all the history that it will
        self.new_bars = 0  # fetches that brought a bar
        self._forming = 0  # the bar that was open at the last fetch
        self._depth = 0  # bars that the last full fetch gave
        self._window: History | None = None

    def window(self, quote: Quote, last: Decision | None) -> History:
        """The latest bars that the quote has closed."""
        forming = quote.time - quote.time % self.market.bar_seconds
        if self._window is None or self._forming != forming or not self.filled:
            self._window, self._forming = self._fetch(forming, last), forming
        return self._window

    def _fetch(self, forming: int, last: Decision | None) -> History:
        market, source, most = self.market, self._source, self._config.learning.replay_bars
        name = market.traded_symbol
        latest = self.replay.latest() if self.filled else 0
        count = min(max(0, forming - latest) // market.bar_seconds + WINDOW, most)
        bars = source.closed_bars(name, market.timeframe, count)
        bars = bars[: np.searchsorted(bars.time, forming)]
        if not latest:  # where a broker's fine history runs out, coarser bars stand in for it
            bars = without_leaks(bars, market.timeframe, [])
        if len(bars) < WINDOW:
            raise NoAdviceError(
                f"the terminal has {len(bars)} {market.timeframe} bars, and a decision needs "
                f"{WINDOW}. Scroll the chart back to download more."
            )
        symbol, value = source.symbol(name), unit_value(source, name, float(bars.close[-1]))
        avoid = self._config.hours.avoid_rollover
        history = priced(bars, symbol, market, self._zone, value, avoid)
        if not self.filled:  # history arrives in instalments, so ask until it stops growing
            self.filled = len(bars) <= self._depth or len(bars) >= most - 1
            self._depth = len(bars)
        try:
            if not latest:
                self.replay.describe(symbol, value)
                self.replay.switch_feed(self.feed)
            self._remember(history, latest, last)
        except sqlite3.Error as error:  # a full disk must not hold up an exit
            log.warning("%s: the replay cannot be written: %s", market.symbol, error)
        return history[-WINDOW:]

    def _remember(self, history: History, latest: int, last: Decision | None) -> None:
        replay, market = self.replay, self.market
        replay.add(history[int(np.searchsorted(history.time, latest, side="right")) :])
        following = int(np.searchsorted(history.time, last.bar, side="right")) if last else 0
        if last and WINDOW <= following < len(history):
            step = history[following - WINDOW : following + 1]
            position = int(np.sign(last.target)) if step.tradable[-2] else last.held
            reward = float(realised(step, np.array([position]), last.held)[0])
            replay.reward(int(step.time[-1]), last.action, position, reward)
        if self.new_bars % _PRUNE_EVERY_BARS == 0:
            replay.prune(market.traded_symbol, market.timeframe)
        self.new_bars += 1
