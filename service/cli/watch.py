"""`status`, `report` and `dashboard`: what the daemon is doing and has done."""

import typer

from service.cli.common import AsJson, home_of, show

commands = typer.Typer()


@commands.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """What the daemon is doing. Exit status 0 only if it is running and healthy."""
    from service.operations.status import status as gather
    from service.operations.status_text import status_text

    facts = gather(home_of(context))
    show(as_json, facts, status_text(facts))
    raise typer.Exit(0 if facts["healthy"] else 1)
