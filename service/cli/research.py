"""`backtest`, `walkforward`, `tune` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bridge.errors import InputError
from service.cli import dataset
from service.cli.common import AsJson, home_of, progress_bar, say, show
from service.home import Home

if TYPE_CHECKING:
    from models.store import ModelInfo
    from service.evidence.judgement import Judgement
    from service.research.dataset import Dataset

commands = typer.Typer()


def _writable(path: Path | None) -> Path | None:
    """Found out before the work, not after it."""
    if path and not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


Decisions = Annotated[
    Path | None,
    typer.Option(
        metavar="CSV", dir_okay=False, callback=_writable, help="Write each bar's decision here."
    ),
]
Report = Annotated[
    Path | None,
    typer.Option(metavar="HTML", dir_okay=False, callback=_writable, help="Write a report here."),
]


@commands.command()
def backtest(
    context: typer.Context,
    bars: dataset.BarsFile = None,
    symbol: dataset.SymbolName = None,
    timeframe: dataset.Timeframe = None,
    start: dataset.From = None,
    end: dataset.To = None,
    clock: dataset.Clock = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the market's active model.")
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Fine-tune on the way, as the daemon does.")
    ] = False,
    decisions: Decisions = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Run the engine on history and judge it. The account and the active model stay as they are."""
    from models.store import ModelStore
    from service.evidence.judgement import judge
    from service.evidence.trials import Trial, count_trials
    from service.research import backtest as engine

    _refuse_overwriting(bars, decisions, report)
    home = home_of(context)
    data, earlier = dataset.load_dataset(home, bars, symbol, timeframe, start, end, clock)
    info, store = _model_for(home, data, model), ModelStore(home.models)
    with progress_bar("Backtesting") as progress:
        watcher = engine.Watcher(progress)
        if learn:
            run = engine.backtest_learning(data, earlier, store, info.id, watcher)
        else:
            run = engine.backtest(data, store, info.id, watcher)
    learning = data.config.learning.model_dump() if learn else None
    trials = count_trials(home, data, [Trial("backtest", learning, info.id)], info)
    judgement = judge([run], trials)
    after = ""
    if judgement.verdict == "edge" and run.models == [info.id]:
        after = (
            "A backtest does not release real money. The daemon does, once the model beats flat "
            f"on the broker's own bars; `mt5pilot models use {info.id}` does so now."
        )
    _write_files(judgement, f"Backtest of model {info.id}", decisions, report)
    _show(as_json, judgement, {"model": info.id}, "", after)


def _model_for(home: Home, data: "Dataset", model: str | None) -> "ModelInfo":
    from models.store import ModelStore
    from service.roster import Roster

    market = data.market
    if model is None:
        with Roster(home) as roster:
            standing, others = roster.standing(market.name), roster.markets()
        if standing is None:
            raise InputError(
                f"There is no model for {market.name}"
                + (f", only for {', '.join(others)}" if others else "")
                + ". Make one with `mt5pilot train` and the same options plus --to DATE, then "
                "backtest --from that date. `mt5pilot walkforward` does both, many times over."
            )
        model = standing.active
    info = ModelStore(home.models).info(model)
    if info.market != market.name:
        say(f"note: Model {info.id} was trained on {info.market}, not on {market.name}.")
    return info


def _refuse_overwriting(*paths: Path | None) -> None:
    given = [path.resolve() for path in paths if path]
    if len(set(given)) < len(given):
        raise InputError("--bars, --decisions and --report must name different files.")


def _write_files(
    judgement: "Judgement", title: str, decisions: Path | None, report: Path | None
) -> None:
    if decisions:
        from service.evidence.decisions import write_decisions

        write_decisions(decisions, judgement.runs[0])
        say(f"The decisions are in {decisions}.")
    if report:
        from service.report.page import write_report

        write_report(report, judgement.runs, judgement, title)
        say(f"The report is in {report}.")


def _show(
    as_json: bool, judgement: "Judgement", more: dict[str, Any], before: str, after: str = ""
) -> None:
    text = "\n\n".join(part for part in (before, judgement.text(), after) if part)
    show(as_json, judgement.facts() | more, text)
