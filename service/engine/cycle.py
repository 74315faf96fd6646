"""The engine. Each cycle states a wanted position and moves the actual one towards it.

It is single-threaded, and is handed its time, broker and journal, so a restart is an ordinary
cycle and a backtest is the same cycles without the waiting.
"""

from collections.abc import Callable
from math import inf

from bridge.broker import Broker, NoDealsError, Quote, Snapshot
from bridge.clock import Zone
from bridge.errors import BrokerError
from service.config.schema import Config
from service.engine.advice import Advisor, NoAdviceError, decide
from service.engine.desk import Desk
from service.engine.entries import Entries
from service.engine.exits import Exits
from service.engine.reconcile import Reconciler
from service.engine.sender import Sender
from service.engine.ticks import TickWatch
from service.engine.view import View
from service.journal.memory import Journal
from service.risk.entry import EntryPlanner
from service.risk.loss_limits import LossLimits
from service.risk.schedule import Schedule

_NO_QUOTE = Quote(0, 0.0, 0.0)


class Engine:
    def __init__(
        self,
        config: Config,
        broker: Broker,
        journal: Journal,
        advisor: Advisor,
        schedule_for: Callable[[str], Schedule],
        clock: Callable[[], int],
        magic: int,
    ) -> None:
        self._broker, self._journal, self._books = broker, journal, journal.books
        self._advisor, self._schedule_for, self._clock = advisor, schedule_for, clock
        limits = config.limits
        self.losses = LossLimits(limits, Zone(config.zone_name), journal)
        self.ticks = TickWatch(limits.max_quote_age_seconds)
        self.reconciler = Reconciler(journal, magic)
        self._sender = Sender(broker, journal, magic, limits.max_requests_per_day)
        self._exits = Exits(broker, journal, self._sender)
        planner = EntryPlanner(broker, self._books, limits, self.losses, magic)
        self._entries = Entries(config, journal, advisor, self.ticks, planner, self._sender)
        self.desks: dict[str, Desk] = {}
        for market in config.markets:
            self._open_desk(market.traded_symbol).market = market
            self.desks[market.traded_symbol].bar_seconds = market.bar_seconds
        for symbol in self._books.exposed_symbols():
            if symbol not in self.desks:
                self._open_desk(symbol)
        self.view: View | None = None  # of the last cycle, if it could read the account
        self.put_off = False  # an entry, as the last cycle had taken too long

    def cycle(self, patience_seconds: float = inf) -> bool:
        """Trade, and take stock. Returns whether the account could be read."""
        now, self.put_off = self._clock(), False
        try:
            self._take_stock(now, self.trade(now, now + patience_seconds))
        except BrokerError as error:
            self.view = None
            self._journal.fault(now, "", "connection", f"no trading: {error}")
        else:
            self._journal.fault(now, "", "connection", "")
        finally:
            self._journal.try_commit(now)
        return self.view is not None

    def trade(self, now: int, entries_until: float = inf) -> View:
        """Read, decide, exit, enter. No entry rests on reads that have grown too old."""
        desks = self._read_quotes(now)
        try:
            view = self.read_account(now)
        except NoDealsError as error:
            self._tend_without_deals(now, error.rest)
            raise
        if self._journal.faults or len(desks) < len(self.desks):  # the connection itself is sound
            for desk in self.desks.values():
                self._journal.fault(now, desk.symbol, "quote", desk.no_quote)
        if view.positions and self._must_get_out():  # before bars, which can take minutes to come
            view = self._tend_positions(now, view)
        try:
            for desk in desks:
                self._guarded("decision", self._decide, now, desk, view)
        finally:  # whatever is wrong with a model, positions are looked after
            view = self._tend_positions(now, view)
        for desk in desks:
            if self._wants_entry(desk):
                if self._sender.changed:
                    view = self.read_account(now)
                self.put_off = self._clock() > entries_until
                if not self.put_off:
                    self._guarded("entry", self._entries.run, now, desk, view)
        return view

    def _read_quotes(self, now: int) -> list[Desk]:
        """The desks that have a quote. Quotes come first, so the account is never the older."""
        desks, quotes = [], {}
        for symbol, desk in self.desks.items():
            desk.wanted = None if desk.market else 0
            try:
                desk.quote = quotes[symbol] = self._broker.quote(symbol)
            except BrokerError as error:
                desk.quote_is_old, desk.no_quote = True, str(error)
                self.ticks.lose_sight(symbol)
            else:
                desk.no_quote = ""
                desks.append(desk)
        for desk in desks:
            desk.still_until = self.ticks.stood_still_until(desk.symbol) or desk.still_until
        now = self._clock()  # if the machine slept meanwhile, its ticks would seem to run ahead
        self.ticks.see(now, quotes)
        self._journal.fault(now, "", "clock", self.ticks.wrong_zone)
        for desk in desks:
            was_old, desk.quote_is_old = desk.quote_is_old, self.ticks.is_old(now, desk.quote)
            if was_old and not desk.quote_is_old:  # a close has waited for the market to open
                desk.state.closing.retry_at = 0
            desk.window = desk.schedule.window(desk.quote.time)
        return desks

    def read_account(self, now: int) -> View:
        return self._take_in(now, self._broker.snapshot(self._books.deals_since or now))

    def _take_in(self, now: int, snapshot: Snapshot) -> View:
        view = self.view = self.reconciler.reconcile(now, snapshot)
        self.losses.watch(now, self.ticks.latest, view.account, view.new_deals)
        self._sender.changed = False
        return view

    def _tend_without_deals(self, now: int, snapshot: Snapshot) -> None:
        """A history that cannot be read must not bar the way out. It is asked for again."""
        books = self._books
        if books.anchors:
            since, view = books.deals_since, self._take_in(now, snapshot)
            books.deals_since = min(since, books.deals_since)
            self._tend_positions(now, view)

    def _decide(self, now: int, desk: Desk, view: View) -> None:
        state, market, quote = desk.state, desk.market, desk.quote
        holdings = view.of(desk.symbol)
        if holdings.unsettled:
            self.reconciler.count_quiet(now, view, quote, desk.symbol)
        if market is None:
            return
        held = holdings.unseen_side
        if holdings.positions and not self._books.trades[holdings.positions[0].id].others:
            held = holdings.positions[0].side
        last = state.decision
        if last and last.timeframe != market.timeframe:
            last = None
        if advice := self._advisor.advise(market, quote, held, last):
            forming = quote.time - (quote.time - advice.bar) % desk.bar_seconds
            # The close was first knowable at the next tick, which may be a weekend later.
            knowable = max(forming, advice.bar + desk.bar_seconds, desk.still_until)
            before, last = last, decide(market, advice, held, knowable)
            state.decision = last
            self._journal.decisions.append(last)
            if not before or before.target * last.target <= 0:
                desk.blocked = None
            if last.target * state.stopped_side <= 0:
                state.stopped_side = 0
            state.opening.failures = 0
        if last:
            desk.wanted = (last.target > 0) - (last.target < 0)
            last.spent |= desk.wanted == held

    def _must_get_out(self) -> bool:
        books = self._books
        flatten = [symbol for symbol, market in books.markets.items() if market.flatten]
        return bool(flatten or books.flatten or books.daily_halt or books.total_halt)

    def _tend_positions(self, now: int, view: View) -> View:
        for symbol, holdings in list(view.symbols.items()):
            if holdings.positions or holdings.orders:
                desk = self.desks.get(symbol) or self._open_desk(symbol)
                self._guarded("exit", self._exit, now, desk, view)
        return self.read_account(now) if self._sender.changed else view

    def _exit(self, now: int, desk: Desk, view: View) -> None:
        self._exits.run(now, desk, view.of(desk.symbol), view.account.hedging)

    def _wants_entry(self, desk: Desk) -> bool:
        state = desk.state
        if not desk.wanted or state.decision is None or state.decision.spent:
            return False
        return not (state.entry and state.entry.side == desk.wanted and state.entry.expires)

    def _guarded(
        self, code: str, step: Callable[[int, Desk, View], None], now: int, desk: Desk, view: View
    ) -> None:
        """One market's failed read must not hold up the others."""
        try:
            step(now, desk, view)
        except (BrokerError, NoAdviceError) as error:
            self._journal.fault(now, desk.symbol, code, str(error))
        else:
            if self._journal.faults:
                self._journal.fault(now, desk.symbol, code, "")

    def _take_stock(self, now: int, view: View) -> None:
        """Book at once what the next cycle would, and tell what stands in the way."""
        journal = self._journal
        if self._sender.changed:
            view = self.read_account(now)
        journal.mark(now, view.account, view.positions)
        journal.fault(now, "", "forbidden", view.account.forbidden)
        for symbol, desk in list(self.desks.items()):
            holdings = view.of(symbol)
            shared = "someone else trades it on a netting or FIFO account, so it is left alone"
            journal.fault(now, symbol, "shared", shared if holdings.shared else "")
            if not (holdings.positions or holdings.unsettled):
                if journal.faults:
                    self._clear_faults(now, desk)
                if desk.market is None:
                    del self.desks[symbol]
        for symbol, holdings in view.symbols.items():
            if holdings.unsettled and symbol not in self.desks:
                self._open_desk(symbol)

    def _clear_faults(self, now: int, desk: Desk) -> None:
        """Of steps that no longer run for a market that holds nothing, and so cannot end them."""
        codes = ["unconfirmed", "exit"]
        if not self._wants_entry(desk):
            codes.append("entry")
        if desk.market is None:
            codes += ["quote", "shared"]
        for code in codes:
            self._journal.fault(now, desk.symbol, code, "")

    def _open_desk(self, symbol: str) -> Desk:
        state = self._books.market(symbol)
        desk = Desk(
            symbol, state, self._schedule_for(symbol), None, 0, _NO_QUOTE, quote_is_old=True
        )
        self.desks[symbol] = desk
        return desk
