"""The live advisor: closed bars into the replay buffer, and through the active model."""

import logging
import sqlite3
from dataclasses import dataclass

import numpy as np

from bridge.broker import Feed, Quote
from bridge.clock import Zone
from bridge.costs import unit_value
from bridge.files.false_bars import without_leaks
from models.errors import ModelError
from models.gate import Standing
from models.history import History
from models.policy import Policy
from models.reward import realised
from models.state.features import WINDOW, states
from models.store import ModelStore
from service.config.schema import Config, Market
from service.engine.advice import Advice, NoAdviceError
from service.journal.books import Decision
from service.journal.replay import Replay
from service.pricing import feed_name, levels, priced
from service.roster import Roster

log = logging.getLogger(__name__)
_PRUNE_EVERY_BARS = 50


@dataclass
class Stream:
    """One market's bars on their way to the model and the replay."""

    market: Market
    feed: str
    replay: Replay
    forming: int = 0  # the bar that was open at the last fetch
    window: History | None = None
    depth: int = 0  # bars that the last full fetch gave
    filled: bool = False  # the terminal has given all the history that it will
    new_bars: int = 0  # fetches that brought a bar
    policy: Policy | None = None
    standing: Standing | None = None


class LiveAdvisor:
    def __init__(
        self,
        config: Config,
        feed: Feed,
        server: str,
        db: sqlite3.Connection,
        roster: Roster,
        store: ModelStore,
    ) -> None:
        self._config, self._feed, self._roster, self._store = config, feed, roster, store
        self._zone, most = Zone(config.zone_name), config.learning.replay_bars
        self.streams = {
            m.symbol: Stream(m, feed_name(server, self._zone, m), Replay(db, m.name, most))
            for m in config.markets
        }

    def advise(
        self, market: Market, quote: Quote, held: int, last: Decision | None
    ) -> Advice | None:
        stream = self.streams[market.symbol]
        forming = quote.time - quote.time % market.bar_seconds
        try:
            if stream.window is None or stream.forming != forming or not stream.filled:
                stream.window = self._fetch(stream, forming, last)
                stream.forming = forming
            if last and stream.window.time[-1] <= last.bar:
                if stream.standing is None:  # a restart, while the decision may still be waiting
                    found = self._roster.standing(market.name, stream.feed)
                    stream.standing = found if found and found.active == last.model else None
                return None
            return self._ask(stream, stream.window, held)
        except (ModelError, sqlite3.Error) as error:
            raise NoAdviceError(f"no decisions: {error}") from error

    def may_risk_real_money(self, market: Market) -> bool:
        standing = self.streams[market.symbol].standing
        return bool(standing and (standing.proven or standing.pinned))

    def _ask(self, stream: Stream, window: History, held: int) -> Advice:
        standing = stream.standing = self._roster.standing(stream.market.name, stream.feed)
        if standing is None:
            raise NoAdviceError("no model yet: one is being trained from the terminal's history")
        if stream.policy is None or stream.policy.info.id != standing.active:
            stream.policy = self._store.policy(standing.active)
        state = states(window)
        actions, forecast = stream.policy.decide(state)
        atr, trail_long, trail_short = (float(c[-1]) for c in levels(window, stream.market.stops))
        return Advice(
            int(window.time[-1]), standing.active, float(actions[0, held + 1]), float(forecast[0]),
            atr, trail_long, trail_short, standing.benched, state.tobytes(),
        )  # fmt: skip

    def _fetch(self, stream: Stream, forming: int, last: Decision | None) -> History:
        market, most = stream.market, self._config.learning.replay_bars
        name = market.traded_symbol
        latest = stream.replay.latest() if stream.filled else 0
        count = min(max(0, forming - latest) // market.bar_seconds + WINDOW, most)
        bars = self._feed.closed_bars(name, market.timeframe, count)
        bars = bars[: np.searchsorted(bars.time, forming)]  # none that the quote has not closed
        if not latest:  # where a broker's fine history runs out, coarser bars stand in for it
            bars = without_leaks(bars, market.timeframe, [])
        if len(bars) < WINDOW:
            raise NoAdviceError(
                f"the terminal has {len(bars)} {market.timeframe} bars, and a decision needs "
                f"{WINDOW}. Scroll the chart back to download more."
            )
        value = unit_value(self._feed, name, float(bars.close[-1]))
        avoid = self._config.hours.avoid_rollover
        history = priced(bars, self._feed.symbol(name), market, self._zone, value, avoid)
        if not stream.filled:  # history arrives in instalments, so ask until it stops growing
            stream.filled, stream.depth = len(bars) <= stream.depth, len(bars)
            stream.filled |= len(bars) >= most - 1
        try:
            if not latest:
                stream.replay.describe(self._feed.symbol(name), value)
            self._remember(stream, history, latest, last)
        except sqlite3.Error as error:  # a full disk must not hold up an exit
            log.warning("%s: the replay cannot be written: %s", market.symbol, error)
        return history[-WINDOW:]

    def _remember(
        self, stream: Stream, history: History, latest: int, last: Decision | None
    ) -> None:
        replay, market = stream.replay, stream.market
        if not latest:
            replay.switch_feed(stream.feed)
        replay.add(history[int(np.searchsorted(history.time, latest, side="right")) :])
        following = int(np.searchsorted(history.time, last.bar, side="right")) if last else 0
        if last and WINDOW <= following < len(history):
            step = history[following - WINDOW : following + 1]
            position = int(np.sign(last.target)) if step.tradable[-2] else last.held
            reward = float(realised(step, np.array([position]), last.held)[0])
            replay.reward(int(step.time[-1]), last.action, position, reward)
        if stream.new_bars % _PRUNE_EVERY_BARS == 0:
            replay.prune(market.traded_symbol, market.timeframe)
        stream.new_bars += 1


class NoAdvisor:
    """For a session that only closes positions."""

    def advise(
        self, market: Market, quote: Quote, held: int, last: Decision | None
    ) -> Advice | None:
        raise NoAdviceError

    def may_risk_real_money(self, market: Market) -> bool:
        return False
