"""What a model makes of closed bars, and the decision that follows from the side held."""

from dataclasses import dataclass
from typing import Protocol

from bridge.broker import Quote
from models.action import side, strength
from service.config.schema import Market
from service.journal.books import Decision

BENCHED = ": the model is benched for losing to staying flat"
_REASONS = {
    (0, 0): "stay flat",
    (0, 1): "go long",
    (0, -1): "go short",
    (1, 1): "stay long",
    (1, 0): "leave the long",
    (1, -1): "reverse to short",
    (-1, -1): "stay short",
    (-1, 0): "leave the short",
    (-1, 1): "reverse to long",
}


@dataclass(slots=True)
class Advice:
    """For the side that is held."""

    bar: int
    model: str
    action: float
    forecast: float
    atr: float
    trail_long: float
    trail_short: float
    benched: bool = False
    state: bytes = b""


class NoAdviceError(Exception):
    """A bar has closed, but no model can speak on it."""


class Advisor(Protocol):
    def advise(
        self, market: Market, quote: Quote, held: int, last: Decision | None
    ) -> Advice | None:
        """On the latest closed bar, if that is later than the last decision's."""

    def may_risk_real_money(self, market: Market) -> bool: ...


def exposure(action: float, market: Market) -> float:
    return side(action) * (strength(action) if market.sizing.scale_by_action else 1.0)


def decide(market: Market, advice: Advice, held: int, fresh_since: int) -> Decision:
    target = 0.0 if advice.benched else exposure(advice.action, market)
    reason = _REASONS[held, (target > 0) - (target < 0)]
    if advice.benched:
        reason += BENCHED
    return Decision(
        market.traded_symbol, market.timeframe, advice.bar, advice.model, held, advice.action,
        advice.forecast, target, advice.atr, advice.trail_long, advice.trail_short, fresh_since,
        reason, state=advice.state,
    )  # fmt: skip
