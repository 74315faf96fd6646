"""`pause`, `resume`, `flatten` and `release`."""

from typing import Annotated, Literal

import typer

from bridge.errors import InputError
from service.cli.common import home_of
from service.home.folder import Home

commands = typer.Typer()

Which = Annotated[str | None, typer.Argument(metavar="[SYMBOL]", help="Default: every market.")]


@commands.command()
def pause(context: typer.Context, symbol: Which = None) -> None:
    """Stop new entries. Open positions are still looked after."""
    _tell(home_of(context), "pause", symbol)


@commands.command()
def resume(context: typer.Context, symbol: Which = None) -> None:
    """Allow entries again. A loss limit that is still crossed keeps its halt."""
    _tell(home_of(context), "resume", symbol)


@commands.command()
def flatten(
    context: typer.Context,
    symbol: Which = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the broker.")] = 30,
) -> None:
    """Close our positions and pause. Succeeds only when the broker confirms."""
    from service.daemon import remote

    home = home_of(context)
    name = remote.traded_symbol(home, symbol)
    remote.flatten(home, name, wait)
    print(f"{name or 'Every market'} is flat and paused. `mt5pilot resume` allows entries again.")


@commands.command()
def release(context: typer.Context, login: int) -> None:
    """Take over the positions of a former live account, so that the daemon may leave it."""
    from contextlib import closing

    from service.daemon import accounts
    from service.home.lock import holding
    from service.journal.database import open_journal

    home = home_of(context)
    with holding(home), closing(open_journal(home.journal)) as db:
        symbols = accounts.release(db, login)
    if not symbols:
        raise InputError(f"The journal knows no open live position on account {login}.")
    print(f"The positions in {', '.join(symbols)} are yours to look after. They keep their stops.")


def _tell(home: Home, action: Literal["pause", "resume"], symbol: str | None) -> None:
    from service.daemon import remote

    name = remote.traded_symbol(home, symbol)
    if remote.tell(home, action, name):
        print(f"{name or 'Every market'} is {action}d.")
    else:
        print(f"The request to {action} is saved. The daemon takes it before its next entry.")
