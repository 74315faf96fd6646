"""The engine wired to one account: its broker, journal, advisor and learner."""

import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from math import inf

from bridge.broker import Account, Broker
from bridge.clock import Zone
from bridge.errors import InputError
from bridge.paper.broker import PaperTerms
from bridge.paper.ledger import DurableLedger
from bridge.paper.live import LivePaperBroker
from bridge.terminal.broker import TerminalBroker
from models.store import ModelStore
from service.config.calendar import WatchedCalendar
from service.config.schema import Config
from service.daemon import accounts
from service.daemon.advisor import LiveAdvisor, NoAdvisor
from service.daemon.lessons import Lessons
from service.daemon.stream import Stream
from service.engine.advice import Advisor
from service.engine.controls import Controls
from service.engine.cycle import Engine
from service.home import requests
from service.home.folder import Home
from service.home.identity import began_as_copy, magic_of
from service.journal.database import is_passing, open_journal, storage_error
from service.journal.durable import DurableJournal, UnusableJournal
from service.journal.memory import Event, Journal, StorageError
from service.pricing import atr_of
from service.risk.schedule import Schedule
from service.roster import Roster

# A call that stalled leaves the quotes, the account and the user's requests out of date. The cycle
# then starts again before any entry, but not for ever, or a slow terminal would never trade.
_PATIENCE_SECONDS = (5, 5, inf)
_REOPEN_SECONDS = 30


class Session:
    """With `exits_only` it decides nothing, and no guard stands in its way.

    An `advisor` takes the place of the home's models, and then nothing learns.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        terminal: TerminalBroker,
        clock: Callable[[], float],
        listener: Callable[[Event], None],
        *,
        exits_only: bool = False,
        advisor: Advisor | None = None,
    ) -> None:
        self._home, self._config, self._zone = home, config, Zone(config.zone_name)
        self.now: Callable[[], int] = lambda: self._zone.from_utc(clock())
        self.terminal_account = account = terminal.account()
        terminal.stay_on(account)
        self.key = accounts.account_key(config.mode, account)
        self.streams: list[Stream] = []
        self.lessons: Lessons | None = None
        self.requests_taken: deque[str] = deque(maxlen=100)
        self.orphans = ""
        self._failed_to_open_at: int | None = None
        self._calendar = WatchedCalendar(home, config.hours)
        with suppress(OSError):  # now, as a full disk may take an empty file but no folder
            home.requests.mkdir(exist_ok=True)
        with ExitStack() as stack:
            db, self.journal = self._open_journal(stack, account)
            self.journal.listener = listener
            magic = self._take_magic()
            broker = terminal if config.mode == "live" else self._paper(stack, terminal, account)
            if db:
                self.orphans = accounts.orphans(db, self.key, terminal, self.now(), magic)
            if db and not exits_only:
                self._check_account(db, account)
                advisor = advisor or self._advisor(stack, db, broker, account.server)
            self.engine = Engine(
                config,
                broker,
                self.journal,
                advisor or NoAdvisor(),
                self._schedule,
                self.now,
                magic,
            )
            self.controls = Controls(self.engine, self.journal)
            self.close = stack.pop_all().close

    def cycle(self) -> bool:
        """Whether the account, and a quote, could be read. A paper account always can."""
        now = self.now()
        if self._calendar.refresh():
            for symbol, desk in self.engine.desks.items():
                desk.schedule = self._schedule(symbol)
        self._watch_calendar(now)
        for patience in _PATIENCE_SECONDS:
            self._take_requests()
            read = self.engine.cycle(patience)
            if not self.engine.put_off:
                break
        self._tend_learner(now)
        desks = self.engine.desks.values()
        return read and not (desks and all(desk.no_quote for desk in desks))

    def journal_is_back(self) -> bool:
        """Whether a journal that could not be opened, as on a full disk, now can be."""
        failed_at, now = self._failed_to_open_at, self.now()
        if failed_at is None or abs(now - failed_at) < _REOPEN_SECONDS:
            return False
        self._failed_to_open_at = now
        try:
            open_journal(self._home.journal).close()
        except StorageError:
            return False
        self.journal.fault(now, "", "storage", "")
        return True

    def _take_requests(self) -> None:
        """Each counts once: a `resume` that is repeated after a crash could lift a newer pause."""
        books = self.journal.books
        waiting = [r for r in requests.pending(self._home) if r.action != "stop"]
        for request in waiting:
            if request.path.name not in books.requests_taken:
                getattr(self.controls, request.action)(self.now(), request.symbol)
            if request.path.name not in self.requests_taken:
                self.requests_taken.append(request.path.name)
        books.requests_taken = [request.path.name for request in waiting]
        if waiting and self.journal.try_commit(self.now()):
            for request in waiting:
                with suppress(OSError):  # on Windows, while another program has it open
                    request.path.unlink()

    def _tend_learner(self, now: int) -> None:
        try:
            if self.lessons:
                self.lessons.tend(now, self.streams)
        except (OSError, sqlite3.Error) as error:
            self.journal.fault(now, "", "learner", f"the learner cannot run: {error}")

    def _watch_calendar(self, now: int) -> None:
        calendar, problem = self._calendar.calendar, self._calendar.problem
        if calendar and not problem and self._zone.to_utc(now) >= calendar.valid_until.timestamp():
            problem = f"no new entries: {self._config.hours.events_file} has expired. Renew it"
        self.journal.fault(now, "", "events", problem)

    def _schedule(self, symbol: str) -> Schedule:
        return Schedule(self._config.hours, self._zone, self._calendar.calendar, symbol)

    def _open_journal(
        self, stack: ExitStack, account: Account
    ) -> tuple[sqlite3.Connection | None, Journal]:
        path = self._home.journal
        try:
            # The identity is written after the journal's tables, so this is no fresh start.
            if self._home.identity.exists() and path.exists() and not path.stat().st_size:
                raise storage_error(path, sqlite3.DatabaseError("it is empty"))
            db = stack.enter_context(closing(open_journal(path, check=True)))
            return db, DurableJournal(db, path, self.key, account.currency)
        except StorageError as error:
            if is_passing(error.__cause__):
                self._failed_to_open_at = self.now()
            return None, UnusableJournal(error)

    def _take_magic(self) -> int:
        """A copied home knows the original's live positions, and must leave them to it."""
        books, magic = self.journal.books, magic_of(self._home)
        if books.magic != magic and self._config.mode == "live" and began_as_copy(self._home):
            books.trades.clear()
            for market in books.markets.values():
                market.entry = None
        books.magic = magic
        return magic

    def _check_account(self, db: sqlite3.Connection, account: Account) -> None:
        config = self._config
        if self.orphans:
            raise InputError(self.orphans)
        if config.mode == "live" and account.real_money and not config.allow_real_money:
            text = "this account is real money: no entries unless allow_real_money = true"
            self.journal.fault(self.now(), "", "real_money", text)
        accounts.take_back(db, self.key)

    def _paper(self, stack: ExitStack, terminal: TerminalBroker, account: Account) -> Broker:
        config, path = self._config, self._home.paper
        try:
            ledger = stack.enter_context(
                closing(DurableLedger(path, self.key, config.paper.balance))
            )
        except sqlite3.Error as error:
            raise storage_error(path, error) from error
        costs = {market.traded_symbol: market.costs.model for market in config.markets}
        terms = PaperTerms(
            account.currency,  # the terminal values every trade in it
            account.leverage,
            lambda symbol: costs.get(symbol, config.costs.model),
        )
        timeframes = {market.traded_symbol: market.timeframe for market in config.markets}
        return LivePaperBroker(terminal, ledger, terms, self._zone, timeframes, atr_of)

    def _advisor(
        self, stack: ExitStack, db: sqlite3.Connection, broker: Broker, server: str
    ) -> Advisor:
        home, config = self._home, self._config
        try:
            roster = stack.enter_context(Roster(home))
            self.lessons = Lessons(home, config.learning, roster, self.journal)
        except sqlite3.Error as error:
            problem = storage_error(home.roster, error)
            self.journal.fault(self.now(), "", "roster", f"no decisions: {problem}")
            return NoAdvisor()
        stack.callback(self.lessons.stop)
        self.streams = [Stream(config, market, broker, server, db) for market in config.markets]
        return LiveAdvisor(self.streams, roster, ModelStore(home.models))
