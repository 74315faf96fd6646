"""Where a dataset comes from: a bar file, the terminal, or the built-in daily rates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bridge.bars import Bars
from bridge.clock import UTC_ZONE, Zone
from bridge.costs import unit_value
from bridge.files.assumptions import assume_symbol
from bridge.paper.tape import Conversion
from bridge.symbol import Symbol
from service.config.schema import Config, CostSettings, Market
from service.research.dataset import Dataset

ECB_NOTE = (
    "The prices are the European Central Bank's daily reference rates. They are closes only: "
    "highs, lows and stops are cruder than on real bars."
)


def from_file(config: Config, market: Market, path: Path, clock: str | None = None) -> Dataset:
    from bridge.files.reader import read_bars

    file = read_bars(path, market.timeframe)
    zone, notes = Zone(clock or file.zone or config.zone_name), list(file.warnings)
    if not (clock or file.zone or config.terminal.timezone):
        notes.append(f"The file's clock is taken to be {zone.name}; --clock states another.")
    symbol = file.symbol
    if symbol is None:
        symbol = _assumed(market, file.bars, file.digits, notes)
        market = _in_file_points(market, symbol)
    conversion = _conversion(config, symbol, notes)
    if file.symbol and file.account_currency and conversion.currency != file.account_currency:
        conversion = Conversion(file.account_currency, file.profit_currency_value)
    bars = _with_spreads(file.bars, symbol, market)
    return Dataset(config, market, symbol, bars, zone, conversion, "file", notes)


def from_ecb(config: Config, market: Market) -> Dataset:
    from bridge.files.ecb import ecb_bars

    bars, notes = ecb_bars(market.symbol), [ECB_NOTE]
    symbol = _assumed(market, bars, 3 if bars.close[-1] > 20 else 5, notes)
    bars, conversion = _with_spreads(bars, symbol, market), _conversion(config, symbol, notes)
    return Dataset(config, market, symbol, bars, UTC_ZONE, conversion, "ECB", notes)


def from_terminal(config: Config, market: Market, end: int | None) -> Dataset:
    from bridge.terminal.broker import patiently
    from service.daemon.terminal import terminal_for

    name = market.traded_symbol
    with terminal_for(config) as terminal:
        account = terminal.account()
        bars = patiently(lambda: terminal.history(name, market.timeframe, 0, end))
        symbol, price = terminal.symbol(name), terminal.quote(name).bid
        rate = unit_value(terminal, name, price) / symbol.contract_size
    by_price = symbol.base_currency == account.currency != symbol.profit_currency
    conversion = Conversion(account.currency, None if by_price else round(rate, 8))
    return Dataset(config, market, symbol, bars, Zone(config.zone_name), conversion, account.server)


def _assumed(market: Market, bars: Bars, digits: int, notes: list[str]) -> Symbol:
    overrides = market.spec.model_dump(exclude_none=True)
    symbol, note = assume_symbol(market.symbol, digits, float(np.median(bars.close)), overrides)
    notes.append(note)
    return symbol


def _in_file_points(market: Market, symbol: Symbol) -> Market:
    """Configured points are the broker's. A web site may quote 4 or 6 digits where it has 5."""
    digits = market.spec.digits
    if digits is None and _is_currency_pair(symbol):
        digits = 3 if symbol.profit_currency in ("JPY", "HUF") else 5
    scale = 1 if digits is None else 10.0 ** (symbol.digits - digits)
    costs = {
        key: value * scale if key.endswith("_points") else value
        for key, value in market.costs.model_dump(exclude_none=True).items()
    }
    return market if scale == 1 else market.model_copy(update={"costs": CostSettings(**costs)})


def _is_currency_pair(symbol: Symbol) -> bool:
    return symbol.contract_size == 100_000 and symbol.base_currency != symbol.profit_currency


def _with_spreads(bars: Bars, symbol: Symbol, market: Market) -> Bars:
    """A file that knows no spreads pays the symbol's usual one, unless the user set a floor."""
    stated = market.spec.spread_points is not None
    if not stated and (bars.spread_points.any() or market.costs.min_spread_points is not None):
        return bars
    return replace(bars, spread_points=np.maximum(bars.spread_points, symbol.spread_points))


def _conversion(config: Config, symbol: Symbol, notes: list[str]) -> Conversion:
    """No rate is ever guessed: without one, the account is kept in one of the symbol's own."""
    currency, pair = config.paper.currency, (symbol.base_currency, symbol.profit_currency)
    if currency not in pair:
        currency = symbol.base_currency if _is_currency_pair(symbol) else symbol.profit_currency
        notes.append(f"The account is kept in {currency}, as these bars give no other rate.")
    return Conversion(currency, 1.0 if currency == symbol.profit_currency else None)
