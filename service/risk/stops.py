"""Where stops, targets and limit orders stand."""

from bridge.broker import Position, Quote
from bridge.symbol import Symbol
from service.config.schema import Market
from service.journal.books import Decision


def entry_levels(
    market: Market, symbol: Symbol, quote: Quote, side: int, atr: float
) -> tuple[float, float, float]:
    """The entry price, the stop and the target (0 for none)."""
    price = quote.entry_price(side)
    if market.entry.order == "limit":
        offset = max(market.entry.limit_offset_atr * atr, least_distance(symbol, quote))
        price = symbol.snap(price - side * offset)
    stops = market.stops
    target = symbol.snap(price + side * stops.target_atr * atr) if stops.target_atr else 0.0
    return price, symbol.snap(price - side * stops.stop_atr * atr), target


def least_distance(symbol: Symbol, quote: Quote) -> float:
    """The broker's level and one spread, since a level of 0 may hide a floating one."""
    level = max(symbol.stops_level_points, symbol.freeze_level_points)
    return level * symbol.point + quote.ask - quote.bid


def can_stand(stop: float, side: int, symbol: Symbol, quote: Quote) -> bool:
    return side * (quote.exit_price(side) - stop) > least_distance(symbol, quote)


def tighter(side: int, one: float, other: float) -> float:
    """Of two stops, where 0 is none."""
    if not (one and other):
        return one or other
    return max(one, other) if side > 0 else min(one, other)


def trailed(position: Position, decision: Decision, symbol: Symbol, quote: Quote) -> float:
    """Where the stop may trail to, or 0. It first moves once it locks in a profit."""
    side = position.side
    level = decision.trail_long if side > 0 else decision.trail_short
    if not level:
        return 0.0
    level = symbol.snap(level if side > 0 else level + quote.ask - quote.bid)
    in_profit = side * (level - position.price) > 0
    return level if in_profit and can_stand(level, side, symbol, quote) else 0.0
