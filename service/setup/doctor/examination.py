"""Running every check, in the order in which their faults should be cured."""

from collections.abc import Callable, Iterator

from bridge.broker import Account
from bridge.errors import BrokerError, InputError
from bridge.terminal.broker import TerminalBroker
from service.config.loading import load_trading_config
from service.config.schema import Config
from service.config.terminal import terminal_for
from service.home.folder import Home
from service.setup.doctor import account as accounts
from service.setup.doctor import computer
from service.setup.doctor.check import Check, failed, failed_by, ok
from service.setup.doctor.market import check_market, check_model
from service.setup.timer import Timer

_ON_THE_ACCOUNT = "switches, clock, books, symbols, history, filling modes and minimum lots"


def examine(
    home: Home, timer: Timer, connect: Callable[[Config], TerminalBroker] = terminal_for
) -> Iterator[Check]:
    """It sends no order and writes no books, so it may run beside a daemon."""
    try:
        config = load_trading_config(home)
    except InputError as error:
        yield failed_by("configuration", error, "Correct that file.")
        return
    if config.markets:
        yield ok("configuration", f"{home.config}, in {config.mode} mode.")
    else:
        cure = 'Add [[markets]] with, for example, symbol = "EURUSD" under it.'
        yield failed("configuration", f"{home.config} lists no market.", cure)
    with connect(config) as terminal:
        yield (reached := accounts.check_terminal(terminal, config))
        account = None
        if reached.status != "failed":
            login, account = _log_in(terminal, config, timer)
            yield login
        if account:
            yield from _on_the_account(home, config, terminal, account, timer)
        else:
            yield Check("account", "skipped", f"Not checked: {_ON_THE_ACCOUNT}.")
        for market in config.markets:
            checks = check_market(terminal, config, market, account, timer) if account else ()
            for check in (*checks, check_model(home, config, market, account)):
                yield check._replace(symbol=market.traded_symbol)
    yield computer.check_disk(home)
    yield from computer.check_events(home, config, timer.utc())
    yield from computer.check_alerts(home)
    yield computer.check_autostart(home)


def _log_in(terminal: TerminalBroker, config: Config, timer: Timer) -> tuple[Check, Account | None]:
    try:
        account = timer.patiently(terminal.account)
    except (BrokerError, InputError) as error:
        return failed_by("login", error, "Log in to the account in the terminal."), None
    return accounts.check_login(account, config), account


def _on_the_account(
    home: Home, config: Config, terminal: TerminalBroker, account: Account, timer: Timer
) -> Iterator[Check]:
    yield accounts.check_switches(account, config)
    again = "Check the terminal's connection, and try again."
    try:
        yield accounts.check_clock(terminal, config, timer)
    except BrokerError as error:  # if quotes are missing, each market's own check fails
        yield failed_by("clock", error, again)._replace(status="warning")
    try:
        yield from accounts.check_books(home, config, terminal, account, timer.utc())
    except BrokerError as error:
        yield failed_by("books", error, again)
