"""The production `TerminalBroker` on a simulated terminal, in one process and on its clock."""

from bridge.terminal.broker import TerminalBroker
from bridge.terminal.link import LOST, Reply
from bridge.terminal.settings import TerminalSettings
from tests.standin.package import Package
from tests.standin.surface import RATES, VERSION, HungError
from tests.standin.terminal import LOGIN, PASSWORD, SERVER


def live_settings(**changes):
    usual = {"login": LOGIN, "server": SERVER, "password": PASSWORD, "live": True}
    return TerminalSettings(**(usual | changes))


def broker_on(terminal, **settings):
    """A new one stands for a restarted process. Keywords change its `TerminalSettings`."""
    return TerminalBroker(DirectCalls(terminal), live_settings(**settings), lambda: terminal.now)


class DirectCalls:
    """`bridge.terminal.link.Calls` without a process. Arguments are still checked."""

    package_version = VERSION

    def __init__(self, terminal):
        self._terminal = terminal
        self.close()

    def call(self, name, args, keywords, seconds):
        try:
            value = self._package.call(name, args, keywords)
        except HungError:
            self._terminal.advance(seconds)
            self.close()
            return Reply(None, LOST, f"No answer in {seconds:g} s")
        if type(value) is bytes:
            value = {"dtype": RATES, "data": value}
        return Reply(value, *self._package.error)

    def close(self):
        self._package = Package(self._terminal.ask)
