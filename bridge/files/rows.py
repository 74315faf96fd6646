"""A table's rows as bars: complete, possible, in order and each time once."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bridge.bars import TIMEFRAMES, Bars
from bridge.clock import iso
from bridge.errors import InputError
from bridge.files.parsing.clocks import zone_of_offsets, zone_of_vendor
from bridge.files.parsing.layout import PRICES
from bridge.files.parsing.numbers import read_numbers
from bridge.files.parsing.stamps import read_stamps
from bridge.files.parsing.table import Table, distinct, is_text

Floats = NDArray[np.float64]

# Beyond any crash; a spreadsheet that drops a decimal mark moves a price tenfold or more.
_IMPOSSIBLE_RATIO = 8.0
_MAX_DIGITS = 8


@dataclass(slots=True)
class Rows:
    bars: Bars
    volume: Floats  # NaN where unknown
    source: NDArray[np.intp]  # each bar's row in the table

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Rows":
        return Rows(self.bars[rows], self.volume[rows], self.source[rows])


def read_rows(table: Table, file_name: str, warnings: list[str]) -> tuple[Rows, str | None]:
    """The rows, and their clock if the format tells it."""
    if not len(table):
        raise InputError("it has no bars. Export it again.")
    stamps, values = read_stamps(table), read_numbers(table)
    source = _rows_with_bars(table, stamps.wall, values, warnings)
    kept = slice(None) if len(source) == len(table) else source
    time = stamps.wall[kept].astype(np.int64)
    if stamps.offset is None:
        zone = zone_of_vendor(table, time, stamps.seconds_per_unit, file_name)
    else:
        offset = stamps.offset[kept]
        if (row := _first(~(abs(offset) <= 14 * 3600))) is not None:
            cause = "this time lacks a valid UTC offset, which others have. Correct it."
            raise table.error(source[row], cause)
        time, zone = zone_of_offsets(table, time, offset.astype(np.int64), warnings)
    spread = values["spread"][kept] if "spread" in values else np.zeros(len(time))
    spread[np.isnan(spread)] = 0.0
    if (row := _first(np.isinf(spread) | (spread < 0))) is not None:
        cell = table.cell("spread", source[row])
        raise table.error(source[row], f"{cell!r} is not a spread in points. Correct it.")
    open_, high, low, close = (values[role][kept] for role in PRICES)
    volume = values["volume"][kept] if "volume" in values else np.full(len(time), np.nan)
    volume[np.isinf(volume)] = np.nan
    rows = Rows(Bars(time, open_, high, low, close, spread), volume, source)
    return _each_time_once(table, _oldest_first(rows, warnings), warnings), zone


def check_prices(table: Table, rows: Rows, tolerance: float, warnings: list[str]) -> None:
    """Refuse impossible bars. Widen those that miss by at most `tolerance` of the price."""
    bars = rows.bars

    def refuse(faulty: NDArray[np.bool_], cause: str) -> None:
        if (index := _first(faulty)) is not None:
            row = rows.source[index]
            prices = ", ".join(f"{role} {table.cell(role, row)}" for role in PRICES)
            raise table.error(row, f"impossible prices: {cause} ({prices}). Correct or delete it.")

    top, bottom = np.maximum(bars.open, bars.close), np.minimum(bars.open, bars.close)
    refuse((bottom <= 0) | (bars.low <= 0), "a price is zero or negative")
    refuse(bars.high < bars.low, "the high is below the low")
    refuse(top > bars.high * (1 + tolerance), "the open or close is above the high")
    refuse(bottom < bars.low * (1 - tolerance), "the open or close is below the low")
    leaps = bars.high > bars.low * _IMPOSSIBLE_RATIO
    leaps[1:] |= bars.low[1:] > bars.high[:-1] * _IMPOSSIBLE_RATIO
    leaps[1:] |= bars.low[:-1] > bars.high[1:] * _IMPOSSIBLE_RATIO
    refuse(leaps, "the price leaps manyfold, as when a spreadsheet loses a decimal mark")
    outside = rows.source[(top > bars.high) | (bottom < bars.low)]
    if len(outside):
        np.maximum(bars.high, top, out=bars.high)
        np.minimum(bars.low, bottom, out=bars.low)
        what = "Bars widened to hold an open or close just outside their high or low"
        warnings.append(_counted(table, what, outside))


def check_spacing(table: Table, rows: Rows, timeframe: str, wanted: str | None) -> None:
    """Bars may be short at a session's end or a change of clock, but not by over half."""
    time = rows.bars.time
    if (index := _first(np.diff(time) < TIMEFRAMES[timeframe] / 2)) is not None:
        raise table.error(
            rows.source[index + 1],
            f"{iso(int(time[index + 1]))} lies inside the {timeframe} bar of "
            f"{iso(int(time[index]))}. Keep one timeframe in a file, and only finished bars.",
        )
    if wanted and TIMEFRAMES[wanted] < TIMEFRAMES[timeframe]:
        raise table.error(
            rows.source[np.diff(time).argmin() + 1],
            f"the bars are {timeframe}, coarser than the {wanted} asked for. "
            f"Export {wanted} or finer bars, or ask for {timeframe}.",
        )


def price_digits(table: Table, bars: Bars) -> int:
    """The decimals in use, ignoring padding zeros, binary noise and the odd stray value."""
    sample = bars[:: len(bars) // 5000 + 1]
    prices = np.concatenate([sample.open, sample.high, sample.low, sample.close])
    # Some sources pass prices through 32-bit floats, which leaves far more noise.
    single = np.allclose(prices.astype(np.float32), prices, rtol=1e-10, atol=0)
    fitting = (
        digits
        for noise in ((1e-7,) if single else (1e-12, 1e-7))
        for digits in range(_MAX_DIGITS + 1)
        if np.mean(abs(prices.round(digits) - prices) <= prices * noise) > 0.995
    )
    digits = next(fitting, _MAX_DIGITS)
    # The terminal's export pads to the symbol's digits, which old prices may not fill.
    if "<SPREAD>" in table.layout.header:
        cells = [table.cell(role, 0) for role in PRICES]
        if all(re.fullmatch(rf"\d+[.,]\d{{{digits}}}0", cell) for cell in cells):
            return digits + 1
    return digits


def _first(flags: NDArray[np.bool_]) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def _counted(table: Table, what: str, rows: NDArray[np.intp]) -> str:
    return f"{what}: {len(rows):,} (first on {table.place(rows.min())})."


def _rows_with_bars(
    table: Table, wall: Floats, values: dict[str, Floats], warnings: list[str]
) -> NDArray[np.intp]:
    """Pass over notes, totals, repeated headers and days without prices; refuse damaged bars."""
    timed = ~np.isnan(wall)
    priced = np.array([np.isfinite(values[role]) for role in PRICES])
    good = timed & priced.all(axis=0)
    if good.all():
        return np.arange(len(good))
    holiday = timed & np.all([np.isnan(values[role]) for role in PRICES], axis=0)
    dates = table.columns["date"]
    if is_text(dates):
        texts, of_row = distinct(dates)
        dateless = np.array([not re.search(r"\d", text) for text in texts])[of_row]
    else:
        dateless = ~timed
    below_table = np.arange(len(good)) > np.flatnonzero(timed).max(initial=-1)
    footer = dateless & below_table & timed.any() & priced.any(axis=0)
    note = ~timed & ~priced.any(axis=0)
    if (row := _first(~(good | holiday | note | footer))) is not None:
        if not timed[row]:
            parts = (table.cell(role, row) for role in ("date", "clock") if role in table.columns)
            cause = f"{' '.join(parts)!r} is not a date and time. Write it as 2024-01-31 13:00."
        else:
            role = PRICES[int(priced[:, row].argmin())]
            cause = f"the {role} is {table.cell(role, row)!r}, not a price. Correct or delete it."
        raise table.error(row, cause)
    if not good.any():
        raise InputError("no row of it has a time and four prices. Export it again.")
    for flags, what in ((holiday, "without prices"), (footer, "without a time, below the table")):
        if flags.any():
            warnings.append(_counted(table, f"Rows skipped {what}", np.flatnonzero(flags)))
    return np.flatnonzero(good)


def _oldest_first(rows: Rows, warnings: list[str]) -> Rows:
    steps = np.diff(rows.bars.time)
    if (steps >= 0).all():
        return rows
    if (steps > 0).any():
        warnings.append("The rows were out of order, and have been sorted.")
    return rows[np.argsort(rows.bars.time, kind="stable")]


def _each_time_once(table: Table, rows: Rows, warnings: list[str]) -> Rows:
    repeats = np.flatnonzero(np.diff(rows.bars.time) == 0) + 1
    if not len(repeats):
        return rows
    later, earlier = rows[repeats], rows[repeats - 1]
    differ = [
        ~np.isclose(getattr(later.bars, role), getattr(earlier.bars, role), rtol=1e-12, atol=0)
        for role in PRICES
    ]
    if (index := _first(np.any(differ, axis=0))) is not None:
        raise table.error(
            later.source[index],
            f"conflicting duplicate: {iso(int(later.bars.time[index]))} is also on "
            f"{table.place(earlier.source[index])}, with other prices. Keep one of them, or export "
            "again if the file mixes symbols or has lost its times of day.",
        )
    warnings.append(_counted(table, "Exact duplicates removed", later.source))
    return rows[np.delete(np.arange(len(rows.source)), repeats)]
