"""`run`: the scheduler wakes the trader just after each bar closes, and between bars."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from bridge.clock import Zone
from bridge.errors import BrokerError
from service.alerts.announcer import Announcer
from service.alerts.delivery import send_alert
from service.config.schema import Config
from service.config.terminal import terminal_for
from service.daemon.trader import Trader
from service.home import requests
from service.home.folder import Home
from service.home.lock import holding
from service.journal.durable import DurableJournal
from service.operations.backups.archive import DailyBackup
from service.operations.desktop import NO_DESKTOP, NO_DESKTOP_CURE, lacks_desktop

_AFTER_CLOSE_SECONDS = 0.25  # for the tick that closes the bar
_ONCE_PATIENCE_SECONDS = 10  # a terminal that has just started gathers its quotes and bars


class BarClose(BaseTrigger):  # type: ignore[misc]
    """Follows the broker's clock, daylight saving included."""

    def __init__(self, zone: Zone, bar_seconds: set[int]) -> None:
        self._zone, self._bar_seconds = zone, bar_seconds

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        utc = int(max(now, previous or now).timestamp())
        server = self._zone.from_utc(utc)
        wait = min(seconds - server % seconds for seconds in self._bar_seconds)
        # If the clock changes on the way, the sooner guess wins: an early wake-up does no harm.
        close = min(t for t in (utc + wait, self._zone.to_utc(server + wait)) if t > utc)
        return datetime.fromtimestamp(close + _AFTER_CLOSE_SECONDS, UTC)


@contextmanager
def trading(
    home: Home, config: Config, *, exits_only: bool = False, lasting: bool = False
) -> Iterator[Trader]:
    """The start and the end of a `lasting` trader are worth an alert."""
    with (
        holding(home),
        closing(Announcer(home, config, time.time)) as alerts,
        terminal_for(config, live=config.mode == "live") as terminal,
        Trader(
            home, config, terminal, alerts.tell,
            exits_only=exits_only, after_step=alerts.after_cycle,
        ) as trader,
        alerts.lifetime() if lasting else nullcontext(),
    ):  # fmt: skip
        yield trader


def run_forever(home: Home, config: Config) -> None:
    """Until a signal or a stop request. The cycle in progress always finishes."""
    stopping, failures = threading.Event(), []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    if lacks_desktop():
        logging.getLogger(__name__).warning("%s %s", NO_DESKTOP, NO_DESKTOP_CURE)
    with trading(home, config, lasting=True) as trader:
        _take_stop_requests(home)  # meant for an earlier run

        def step() -> None:
            try:
                if not stopping.is_set():
                    trader.step()
            except Exception as error:
                failures.append(error)
            if failures or _take_stop_requests(home):
                stopping.set()

        def tidy() -> None:
            if trader.session and isinstance(trader.session.journal, DurableJournal):
                trader.session.journal.prune_events()

        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a late wake-up is no news
        scheduler = BackgroundScheduler(
            # The engine is single-threaded, and no backup may hold it up.
            executors={"default": ThreadPoolExecutor(1), "backups": ThreadPoolExecutor(1)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        watch = config.terminal.watch_seconds
        scheduler.add_job(step, "interval", seconds=watch, next_run_time=datetime.now(UTC))
        if bar_seconds := {market.bar_seconds for market in config.markets}:
            scheduler.add_job(step, BarClose(Zone(config.zone_name), bar_seconds))
        scheduler.add_job(tidy, "interval", hours=6)
        back_up = DailyBackup(home, lambda text: send_alert(home, text))
        scheduler.add_job(back_up, "interval", seconds=30 * watch, executor="backups")
        scheduler.start()
        while not stopping.wait(0.5):  # on Windows an endless wait never sees Ctrl+C
            pass
        scheduler.shutdown()
        if failures:
            raise failures[0]


def run_once(home: Home, config: Config) -> dict[tuple[str, str], str]:
    """Reconcile and act on the latest closed bar; learn if that is due. Returns what is wrong."""
    with trading(home, config) as trader:
        _step_until_ready(trader)
        if trader.session is None:
            raise BrokerError(trader.faults["", "connection"])
        lessons = trader.session.lessons
        if lessons and lessons.running:
            while lessons.running:
                time.sleep(0.1)
                lessons.collect(trader.session.now())
            trader.step()
        return dict(trader.faults)


def _step_until_ready(trader: Trader) -> None:
    deadline = time.monotonic() + _ONCE_PATIENCE_SECONDS
    while True:
        good, session = trader.step(), trader.session
        if good and session and all(stream.filled for stream in session.streams):
            return
        if time.monotonic() > deadline:
            return
        time.sleep(0.05 if good else 0.5)


def _take_stop_requests(home: Home) -> bool:
    stops = [request for request in requests.pending(home) if request.action == "stop"]
    for request in stops:
        request.path.unlink(missing_ok=True)
    return bool(stops)
