"""Read a bar file, whichever program wrote it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bridge.bars import DAY, TIMEFRAMES, Bars
from bridge.clock import USUAL_SERVER_ZONE, Zone
from bridge.errors import InputError
from bridge.files.false_bars import filler, without_leaks
from bridge.files.parsing.table import read_table
from bridge.files.rows import Rows, check_prices, check_spacing, price_digits, read_rows
from bridge.files.sidecar import read_sidecar
from bridge.files.timeframes import gap_warning, infer_timeframe, resample
from bridge.files.weeks import clock_by_weeks
from bridge.symbol import Symbol

# How far an open or close may lie outside its bar, as a share of the price. Web sites take
# a day's close and its range from different feeds; elsewhere only rounding excuses it.
_WEB_TOLERANCE, _ROUNDING_TOLERANCE = 5e-3, 2e-5
_WIDE_SPREAD = 2e-3


@dataclass(frozen=True, slots=True)
class BarFile:
    bars: Bars  # fit to learn from, on the file's own clock
    timeframe: str  # of `bars`
    warnings: list[str]
    zone: str | None  # the file's clock, if it is stated or the file tells
    digits: int  # `bars.spread_points` is in points of these
    # These four describe the file's good rows, before any are left out or resampled.
    rows: int
    first: int
    last: int
    last_close: float
    # These three are known only for a file that `fetch` wrote.
    symbol: Symbol | None = None
    account_currency: str | None = None
    profit_currency_value: float | None = None  # of one unit, in account currency


def read_bars(
    path: Path | str,
    timeframe: str | None = None,
    clock: str | None = None,
    broker_clock: str = USUAL_SERVER_ZONE,
) -> BarFile:
    """Raises `InputError` with the file, the line and the cause, rather than guess.

    `clock` is the file's, and goes before whatever the file tells.
    """
    stated, broker = Zone(clock) if clock else None, Zone(broker_clock)
    if timeframe is not None and timeframe not in TIMEFRAMES:
        raise InputError(f"{timeframe!r} is not a timeframe. Use one of {', '.join(TIMEFRAMES)}.")
    try:
        return _read(Path(path), timeframe, stated, broker)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: Path, wanted: str | None, stated: Zone | None, broker: Zone) -> BarFile:
    warnings: list[str] = []
    rows, zone, timeframe, digits = _checked_rows(path, wanted, warnings)
    pa.default_memory_pool().release_unused()  # Arrow keeps the cells' memory otherwise
    sidecar = read_sidecar(path)
    bars = _true_bars(rows, timeframe, warnings)
    if not sidecar and (doubt := _spread_warning(bars, digits)):
        warnings.append(doubt)
    zone = stated.name if stated else sidecar.zone if sidecar else zone
    if not zone and (zone := clock_by_weeks(bars.time, TIMEFRAMES[timeframe], broker)):
        warnings.append(
            f"The file's clock is taken to be {zone}, as its weeks do not end where they would "
            f"on {broker.name}. --clock states another."
        )
    if wanted and wanted != timeframe:
        broker_time = Zone(zone).convert_all(bars.time, broker) if zone else bars.time
        bars = resample(bars, timeframe, wanted, broker_time)
    return BarFile(
        bars=bars,
        timeframe=wanted or timeframe,
        warnings=warnings,
        zone=zone,
        digits=sidecar.symbol.digits if sidecar else digits,
        rows=len(rows.bars),
        first=int(rows.bars.time[0]),
        last=int(rows.bars.time[-1]),
        last_close=float(rows.bars.close[-1]),
        symbol=sidecar.symbol if sidecar else None,
        account_currency=sidecar.account_currency if sidecar else None,
        profit_currency_value=sidecar.profit_currency_value if sidecar else None,
    )


def _checked_rows(
    path: Path, wanted: str | None, warnings: list[str]
) -> tuple[Rows, str | None, str, int]:
    """With their clock, timeframe and digits. The cells, far larger, are let go on return."""
    table = read_table(path)
    rows, zone = read_rows(table, path.name, warnings)
    timeframe = infer_timeframe(rows.bars.time)
    check_spacing(table, rows, timeframe, wanted)
    from_web = TIMEFRAMES[timeframe] == DAY and not table.layout.from_terminal
    check_prices(table, rows, _WEB_TOLERANCE if from_web else _ROUNDING_TOLERANCE, warnings)
    return rows, zone, timeframe, price_digits(table, rows.bars)


def _true_bars(rows: Rows, timeframe: str, warnings: list[str]) -> Bars:
    seconds = TIMEFRAMES[timeframe]
    flat = filler(rows.bars, rows.volume, seconds)
    if flat.any() and not flat.all():
        warnings.append(f"Flat filler bars of a closed market left out: {flat.sum():,}.")
        rows = rows[~flat]
    if gaps := gap_warning(rows.bars.time, seconds):
        warnings.append(gaps)
    bars = without_leaks(rows.bars, timeframe, warnings, rows.volume)
    if not len(bars):
        raise InputError(f"none of its bars is a true {timeframe} bar. Export it again.")
    return bars


def _spread_warning(bars: Bars, digits: int) -> str | None:
    sample = bars[:: len(bars) // 5000 + 1]
    share = float(np.median(sample.spread_points / sample.close)) * 10.0**-digits
    if share < _WIDE_SPREAD:
        return None
    return (
        f"The spread column, in points of the {digits} decimals that the prices show, is "
        f"{share:.2%} of the price. If the broker quotes more decimals, give its digits in "
        "[markets.spec], or costs are overstated."
    )
