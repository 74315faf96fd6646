"""The live advisor: each market's latest bars through its active model."""

import sqlite3

from bridge.broker import Quote
from models.errors import ModelError
from models.gate import Standing
from models.history import History
from models.policy import Policy
from models.state.features import states
from models.store import ModelStore
from service.config.schema import Market
from service.daemon.stream import Stream
from service.engine.advice import Advice, NoAdviceError
from service.journal.books import Decision
from service.pricing import levels
from service.roster import NO_MODEL_YET, Roster


class LiveAdvisor:
    def __init__(self, streams: list[Stream], roster: Roster, store: ModelStore) -> None:
        self._streams = {stream.market.symbol: stream for stream in streams}
        self._roster, self._store = roster, store
        self._policies: dict[str, Policy] = {}
        self._standings: dict[str, Standing | None] = {}  # behind each latest decision

    def advise(
        self, market: Market, quote: Quote, held: int, last: Decision | None
    ) -> Advice | None:
        stream = self._streams[market.symbol]
        try:
            window = stream.window(quote, last)
            if not last or window.time[-1] > last.bar:
                return self._ask(stream, window, held)
            if market.symbol not in self._standings:  # a restart: the decision may still be waiting
                found = self._roster.standing(market.name, stream.feed)
                self._standings[market.symbol] = (
                    found if found and found.active == last.model else None
                )
        except (ModelError, sqlite3.Error) as error:
            raise NoAdviceError(f"no decisions: {error}") from error
        return None

    def may_risk_real_money(self, market: Market) -> bool:
        standing = self._standings.get(market.symbol)
        return bool(standing and (standing.proven or standing.pinned))

    def _ask(self, stream: Stream, window: History, held: int) -> Advice:
        market = stream.market
        standing = self._standings[market.symbol] = self._roster.standing(market.name, stream.feed)
        if standing is None:
            raise NoAdviceError(f"{NO_MODEL_YET}: one is being trained from the terminal's history")
        policy = self._policies.get(market.symbol)
        if policy is None or policy.info.id != standing.active:
            policy = self._policies[market.symbol] = self._store.policy(standing.active)
        state = states(window)
        actions, forecast = policy.decide(state)
        atr, trail_long, trail_short = (float(c[-1]) for c in levels(window, market.stops))
        return Advice(
            int(window.time[-1]), standing.active, float(actions[0, held + 1]), float(forecast[0]),
            atr, trail_long, trail_short, standing.benched, state.tobytes(),
        )  # fmt: skip


class NoAdvisor:
    """For a session that only closes positions."""

    def advise(
        self, market: Market, quote: Quote, held: int, last: Decision | None
    ) -> Advice | None:
        raise NoAdviceError

    def may_risk_real_money(self, market: Market) -> bool:
        return False
