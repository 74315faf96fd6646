"""The one cost model, behind the reward, the backtest and paper fills."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bridge.bars import Bars
from bridge.broker import Feed
from bridge.rollover import swap_nights
from bridge.symbol import SwapMode, Symbol

# About one pip on EURUSD, and an ordinary retail spread on gold and the large indices too.
_DEFAULT_SPREAD_OF_PRICE = 0.9e-4
_DEFAULT_SLIPPAGE_OF_SPREAD = 0.1

Prices = TypeVar("Prices", float, NDArray[np.float64])


@dataclass(frozen=True, slots=True)
class Costs:
    """Results are in price units. `unit_value` is what one price unit is worth on one lot."""

    min_spread_points: float | None = None
    rollover_spread_multiple: float = 6.0
    commission_per_lot: float = 0.0  # each way
    slippage_points: float | None = None

    def spread_floor(self, symbol: Symbol, price: Prices) -> Prices:
        if self.min_spread_points is None:
            least, usual = price * _DEFAULT_SPREAD_OF_PRICE, symbol.spread_points * symbol.point
            return least + (usual - least) * (usual > least)  # the larger, for floats and arrays
        return price * 0.0 + self.min_spread_points * symbol.point

    def slippage(self, symbol: Symbol, price: Prices) -> Prices:
        if self.slippage_points is None:
            return self.spread_floor(symbol, price) * _DEFAULT_SLIPPAGE_OF_SPREAD
        return price * 0.0 + self.slippage_points * symbol.point

    def spreads(
        self, symbol: Symbol, bars: Bars, in_rollover: NDArray[np.bool_] | bool = False
    ) -> NDArray[np.float64]:
        """A bar records only its least spread, often 0, so the floors do most of the work."""
        floor = self.spread_floor(symbol, bars.open)
        floor = np.where(in_rollover, floor * self.rollover_spread_multiple, floor)
        spreads: NDArray[np.float64] = np.maximum(bars.spread_points * symbol.point, floor)
        return spreads

    def one_way(self, symbol: Symbol, price: Prices, spread: Prices, unit_value: float) -> Prices:
        """The cost of one deal, against the middle of the quote."""
        return spread / 2 + self.slippage(symbol, price) + self.commission_per_lot / unit_value


def cents(amount: float) -> float:
    """Several times quicker than round(amount, 2), which goes by way of text."""
    return round(amount * 100) / 100


def unit_value(feed: Feed, symbol: str, price: float) -> float:
    """What one price unit is worth on one lot, by the feed's own valuation."""
    move = price / 100  # large enough that rounding to cents does not matter
    return -feed.profit(symbol, 1, 1.0, price + move, price) / move


def nightly_swap(symbol: Symbol, side: int, price: Prices, unit_value: float) -> Prices:
    """What one night earns, in price units; negative is a charge."""
    rate = symbol.swap_long if side > 0 else symbol.swap_short
    match symbol.swap_mode:
        case SwapMode.OFF:
            return price * 0.0
        case SwapMode.POINTS | SwapMode.REOPEN_AT_CLOSE | SwapMode.REOPEN_AT_BID:
            return price * 0.0 + rate * symbol.point
        case SwapMode.ACCOUNT_CURRENCY:
            return price * 0.0 + rate / unit_value
        case SwapMode.INTEREST_ON_PRICE | SwapMode.INTEREST_ON_OPEN:
            return price * (rate / 100 / 360)
        case SwapMode.BASE_CURRENCY | SwapMode.MARGIN_CURRENCY if (
            symbol.base_currency != symbol.profit_currency
        ):
            return price * (rate / symbol.contract_size)
        case _:  # money in the profit currency
            return price * 0.0 + rate / symbol.contract_size


def nights_between(symbol: Symbol, earlier: int, later: int) -> int:
    weekday = symbol.triple_swap_weekday
    return swap_nights(later, weekday) - swap_nights(earlier, weekday)
