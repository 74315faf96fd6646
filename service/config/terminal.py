"""The terminal that the configuration names."""

from bridge.terminal.broker import TerminalBroker, open_terminal
from bridge.terminal.settings import TerminalSettings
from service.config.schema import Config
from service.home.secrets import terminal_password


def terminal_for(config: Config, *, live: bool = False) -> TerminalBroker:
    """Unless `live`, nothing can reach `order_send`."""
    terminal, seconds = config.terminal, config.terminal.call_timeout_seconds
    return open_terminal(
        TerminalSettings(
            path=terminal.path,
            login=terminal.login,
            server=terminal.server,
            password=terminal_password(terminal.login, terminal.server),
            portable=terminal.portable,
            live=live,
            read_seconds=seconds / 2,
            send_seconds=seconds,
            history_seconds=seconds * 2,
        )
    )
