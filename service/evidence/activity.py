"""How runs traded: how often, how much, on which side and at what cost. Means over the runs."""

from typing import Any

import numpy as np

from models.features import WINDOW
from service.research.run import RoundTrip, Run

_BASIS_POINTS = 10_000


def activity(runs: list[Run], net_profit: float, years: float) -> dict[str, Any]:
    trades = [trade for run in runs for trade in run.trades]
    won = sum(trade.net for trade in trades if trade.net > 0)
    lost = -sum(trade.net for trade in trades if trade.net < 0)
    costs = float(np.mean([run.costs for run in runs]))
    volume = float(np.mean([_volume(run) for run in runs]))
    equity = float(np.mean([run.equity.mean() for run in runs]))
    position = np.array([run.position for run in runs])
    gross = max(net_profit + costs, 0.0)
    return {
        "trades": _each(len(trades), runs),
        "costs": round(costs, 2),
        "profit_factor": _ratio(won, lost),
        "win_rate": _ratio(sum(trade.net > 0 for trade in trades), len(trades)),
        "turnover": _ratio(2 * volume / years, equity),
        "exposure": round(float((position != 0).mean()), 4),
        "long": _side([t for t in trades if t.side > 0], float((position > 0).mean()), runs),
        "short": _side([t for t in trades if t.side < 0], float((position < 0).mean()), runs),
        "cost_bp": _ratio(costs * _BASIS_POINTS, volume),
        "break_even_cost_bp": _ratio(gross * _BASIS_POINTS, volume),
        "break_even_cost_multiple": _ratio(gross, costs),
    }


def _side(trades: list[RoundTrip], exposure: float, runs: list[Run]) -> dict[str, Any]:
    return {
        "trades": _each(len(trades), runs),
        "net_profit": round(sum(trade.net for trade in trades) / len(runs), 2),
        "exposure": round(exposure, 4),
    }


def _volume(run: Run) -> float:
    """The value of all positions opened, in account currency."""
    opened = [trade.opened for trade in run.trades]
    rows = np.maximum(np.searchsorted(run.history.time[WINDOW - 1 :], opened, "right") - 1, 0)
    return float(run.lot_value[rows] @ [trade.lots for trade in run.trades])


def _each(count: int, runs: list[Run]) -> int:
    """Rounded up, so that 0 means none at all."""
    return -(-count // len(runs))


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole > 0 else None
