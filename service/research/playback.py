"""The live engine driven over a tape of bars, against the paper broker, without waiting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bridge.bars import DAY
from bridge.broker import Close, Deal, Quote
from bridge.paper.broker import PaperBroker, PaperTerms
from bridge.paper.ledger import Ledger
from bridge.paper.tape import Tape, TapeFeed
from models.action import sides
from service.config.schema import Market
from service.engine.advice import Advice
from service.engine.cycle import Engine
from service.journal.books import Decision
from service.journal.memory import Journal
from service.pricing import levels
from service.research.dataset import Dataset
from service.risk.schedule import Schedule

_MAGIC = 1


class Opinions(NamedTuple):
    """One model's answers for the bars from `first` on."""

    first: int
    model: str
    actions: NDArray[np.float32]  # (bars, 3): if short, flat and long
    forecast: NDArray[np.float32]
    benched: bool = False


class Playback:
    """It is the engine's advisor too, answering from the batch that it is playing."""

    def __init__(self, data: Dataset) -> None:
        market, paper = data.market, data.config.paper
        config = data.config.model_copy(update={"markets": (market,)})
        bar_levels = levels(data.history, market.stops)
        costs = market.costs.model
        self.tape = Tape(
            data.symbol, data.bars, market.bar_seconds, data.zone, costs, bar_levels.atr
        )
        self._feed = TapeFeed(self.tape, data.conversion, paper.leverage)
        terms = PaperTerms(data.conversion.currency, paper.leverage, lambda _: costs)
        self._broker = PaperBroker(self._feed, Ledger(paper.balance), terms)
        hours = config.hours
        if data.history.tradable.all():  # too coarse to wait in: the rollover spread is paid
            hours = hours.model_copy(update={"avoid_rollover": False})
        self._name = market.traded_symbol
        schedule = Schedule(hours, data.zone, data.calendar, self._name, market.bar_seconds)
        self.journal = Journal()
        self._engine = Engine(
            config, self._broker, self.journal, self, lambda _: schedule, self._now, _MAGIC
        )
        self._desk = self._engine.desks[self._name]
        self._restless = market.stops.trailing != "none" or schedule.can_force_flat
        self._time, self._low = data.bars.time.data, data.bars.low.data
        self._high, self._levels = self.tape.ask_high.data, [c.data for c in bar_levels]
        swaps = np.minimum(data.history.swap_long, data.history.swap_short)
        self._worst_night = max(0.0, -float(swaps.min()))
        self._contract = data.symbol.contract_size
        self._convert = data.conversion.convert
        # (row, side held at its close, signed lots after its decision) of each bar with a cycle
        self.steps: list[tuple[int, int, float]] = []

    def play(self, opinions: Opinions, *, every_bar: bool = False) -> None:
        """Bars on which a cycle would change nothing are skipped, unless `every_bar`."""
        self._opinions, first = opinions, opinions.first
        self._actions, self._forecast = opinions.actions.data, opinions.forecast.data
        end = first + len(opinions.actions)
        changes = _next_changes(opinions)
        engine, row = self._engine, first
        while row < end:
            self._broker.play(self._name, self.tape.candle(row))
            self._feed.move_past(row)
            engine.cycle()
            view, decision = engine.view, self._desk.state.decision
            assert view is not None and decision is not None
            held = view.positions[0].side if view.positions else 0
            self.steps.append((row, decision.held, held and held * view.positions[0].lots))
            row += 1
            if not every_bar and row < end and self._at_rest(held):
                row = self._first_stir(row, first + changes[held + 1][row - first], held)
                row = min(row, end - 1)

    def finish(self) -> list[Deal]:
        """Close what is open, so that no result rests on a floating profit."""
        for position in self._broker.snapshot(0).positions:
            self._broker.send(Close(position, _MAGIC, position.lots))
        return self.journal.deals + self._broker.snapshot(0).deals

    def advise(self, market: Market, quote: Quote, held: int, last: Decision | None) -> Advice:
        opinions, row = self._opinions, self._feed.row
        index = row - opinions.first
        atr, trail_long, trail_short = self._levels
        return Advice(
            self._time[row], opinions.model, self._actions[index, held + 1], self._forecast[index],
            atr[row], trail_long[row], trail_short[row], opinions.benched,
        )  # fmt: skip

    def may_risk_real_money(self, market: Market) -> bool:
        return False

    def _now(self) -> int:
        return self._feed.now.time

    def _at_rest(self, held: int) -> bool:
        desk = self._desk
        return desk.wanted == held and not desk.state.entry and not (held and self._restless)

    def _first_stir(self, row: int, until: int, held: int) -> int:
        """The first bar before `until` that may fill an order or near a loss limit."""
        view = self._engine.view
        assert view is not None
        line, wake = self._engine.losses.calm()
        low, high = self._broker.calm_range()
        if held:
            # A third of the room each for price and for swap; the rest covers conversion.
            price = self._feed.now.exit_price(held)
            value = self._convert(view.positions[0].lots * self._contract, price)
            room = (view.account.equity - line) / value / 3
            low, high = (
                (max(low, price - room), high) if held > 0 else (low, min(high, price + room))
            )
            if self._worst_night:
                wake = min(wake, self._now() + int(room / self._worst_night) * DAY)
        elif wake > self._time[-1] + DAY:
            return until
        lows, highs = self._low, self._high
        times, bids, asks = self.tape.moments
        for bar in range(row, until):
            calm = low < lows[bar] and low < bids[bar] and highs[bar] < high and asks[bar] < high
            if not calm or times[bar] >= wake:
                return bar
        return until


def _next_changes(opinions: Opinions) -> list[memoryview]:
    """For each side held and each bar: the first bar from there on that wants another side."""
    count = len(opinions.actions)
    wanted = sides(opinions.actions) * (not opinions.benched)
    stirs = np.where(np.array([[-1], [0], [1]]) != wanted.T, np.arange(count), count)
    following = np.minimum.accumulate(stirs[:, ::-1], axis=1)[:, ::-1].copy()
    return [row.data for row in following]
