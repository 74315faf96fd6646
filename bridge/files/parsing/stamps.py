"""Dates and times of day, in the spellings of terminals, vendors and spreadsheets."""

import math
import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bridge.bars import DAY, HOUR, MINUTE
from bridge.clock import UTC_ZONE, Zone
from bridge.files.parsing.numbers import number, numbers
from bridge.files.parsing.table import Table, distinct, floats, is_text, parse_each

Floats = NDArray[np.float64]

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH_DAYS = 25569  # 1970-01-01 as a spreadsheet's serial number
_EARLIEST, _LATEST = -70 * 365 * DAY, 130 * 365 * DAY
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH_NUMBERS = {name: month for month, name in enumerate(_MONTHS.split(), 1)}

_SPLIT = r"^\s*(?P<day>.*?)(?P<clock>[ T]+(?:\d\d?:\d\d|\d{6}).*)?$"  # for `re` and Arrow alike
_HAS_DATE = re.compile(r"\d{9}|\d+[-./ ]\w+[-./ ]\d{2}")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-./ 年] ?(\d\d?)[-./ 月] ?(\d\d?)|(\d\d)(\d\d))[.日]?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_YEAR_LAST = re.compile(r"(\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY_NAME = re.compile(r"(?P<day>\d\d?)[-. ]+(?P<name>[a-z]{3,9})[-., ]+(?P<year>\d{4}|\d\d)")
_NAME_DAY = re.compile(r"(?P<name>[a-z]{3,9})[-. ]+(?P<day>\d\d?)[-, ]+(?P<year>\d{4}|\d\d)")
_CLOCK = re.compile(
    r"(?:(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,:]\d+)?)?|(\d\d)([0-5]\d)([0-5]\d)) ?([AP]M)?"
    r" ?(?P<utc>Z|UTC|GMT)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)


@dataclass(slots=True)
class Stamps:
    wall: Floats  # seconds as the file shows them; NaN where a row has no time
    offset: Floats | None = None  # seconds ahead of UTC, where the stamps say it
    seconds_per_unit: float = 0.0  # of times counted from 1970; 0 for any other kind


def read_stamps(table: Table) -> Stamps:
    if "clock" in table.columns and _HAS_DATE.match(table.cell("clock", 0)):
        table.columns["date"] = table.columns.pop("clock")  # "time" is the whole stamp
    column = table.columns["date"]
    if pa.types.is_timestamp(column.type):
        stamps = _typed(column)
    elif not is_text(column) or _is_count(table.cell("date", 0)):
        stamps = _counted(numbers(column, "," if "," in table.cell("date", 0) else "."))
    else:
        stamps = _written(table)
    if "clock" in table.columns:
        clock, offset = _clock_column(table.columns["clock"].cast(pa.string()))
        # A spreadsheet may show the date with a midnight, or the full stamp may be there twice.
        if not np.any(stamps.wall % DAY > 0):
            stamps = Stamps(stamps.wall + clock, stamps.offset if offset is None else offset)
    stamps.wall[~((stamps.wall > _EARLIEST) & (stamps.wall < _LATEST))] = np.nan
    return stamps


def _is_count(text: str) -> bool:
    return bool(re.fullmatch(r"\d{5,}(?:[.,]\d+)?|\d[.,]?\d*[eE]\+?\d+|\d+(?:\D\d{3}){2,}", text))


def _typed(column: pa.ChunkedArray) -> Stamps:
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
    utc = np.rint(floats(column.cast(pa.int64())) / per_second)
    if not (label := column.type.tz):
        return Stamps(utc)
    # Arrow's own conversion needs a zone database that Windows lacks.
    zone = Zone(f"UTC{label}" if label[0] in "+-" else label)
    wall, known = utc.copy(), (utc > _EARLIEST) & (utc < _LATEST)
    wall[known] = UTC_ZONE.convert_all(utc[known].astype(np.int64), zone)
    return Stamps(wall, wall - utc)


def _counted(counts: Floats) -> Stamps:
    """Each kind of count has a magnitude of its own."""
    counts[~np.isfinite(counts)] = np.nan
    size = counts[np.isfinite(counts).argmax()]
    if not size > 1e4:  # row numbers
        return Stamps(counts * np.nan)
    if size < 1e5:  # a spreadsheet's days, often rounded
        return Stamps(np.rint((counts - _SPREADSHEET_EPOCH_DAYS) * (DAY / MINUTE)) * MINUTE)
    for clock_scale in (1, 1e4, 1e6):  # 20240131, then with 1300 or 130000
        if 1.9e7 < size / clock_scale < 2.1e7:
            days, clock = np.divmod(counts, clock_scale)
            different, of_row = np.unique(days, return_inverse=True)
            midnights = np.array([_midnight(f"{day:.0f}", True) for day in different])
            return Stamps(midnights[of_row] + _compact_clock(clock * (1e6 / clock_scale)))
    per_second = next((unit for unit in (1, 1e3, 1e6) if size / unit < 1e10), 1e9)
    return Stamps(np.rint(counts / per_second), seconds_per_unit=1 / per_second)


def _compact_clock(hhmmss: Floats) -> Floats:
    hours, minutes, seconds = hhmmss // 1e4, hhmmss // 100 % 100, hhmmss % 100
    valid = (hours < 24) & (minutes < 60) & (seconds < 60)
    return np.where(valid, hours * HOUR + minutes * MINUTE + seconds, np.nan)


def _written(table: Table) -> Stamps:
    days, of_row, clocks = _split(table.columns["date"])
    days = [_WEEKDAY.sub("", day.lower().strip(" ,\"'\t\ufeff").removesuffix("t")) for day in days]
    day_first = _day_first(table, days, of_row)
    midnights = np.array([_midnight(day, day_first) for day in days])
    clock, offset = _clocks(clocks)
    return Stamps(midnights[of_row] + clock, offset)


def _split(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32], pa.ChunkedArray]:
    """The different dates, which one each row has, and each row's time of day."""
    first = re.match(_SPLIT, column[0].as_py() or "")
    # Cutting every stamp where the first one divides is far faster than the pattern.
    if first and first["clock"] and pc.all(pc.string_is_ascii(column)).as_py():
        cut, raw = first.start("clock") + 1, column.cast(pa.binary())
        days, of_row = distinct(pc.binary_slice(raw, 0, cut).cast(pa.string()))
        if all(day.endswith((" ", "T")) or not re.search(r"\d", day) for day in days):
            return days, of_row, pc.binary_slice(raw, cut, 100).cast(pa.string())
    elif first and not first["clock"]:
        days, of_row = distinct(column)
        if not any(":" in day for day in days):
            return days, of_row, pc.utf8_slice_codeunits(column, 0, 0)
    day_part, clock_part = pc.extract_regex(column, _SPLIT).flatten()
    return *distinct(day_part), clock_part


def _day_first(table: Table, days: list[str], of_row: NDArray[np.int32]) -> bool:
    """Whether 01/02/2024 is in February: the file must show it, as a guess moves every bar."""
    matches = {index: match for index, day in enumerate(days) if (match := _YEAR_LAST.match(day))}
    day_first = [index for index, match in matches.items() if int(match[1]) > 12]
    month_first = [index for index, match in matches.items() if int(match[3]) > 12]
    doubtful = [
        index
        for index, match in matches.items()
        if int(match[1]) != int(match[3]) and match[2] != "."  # dots always put the day first
    ]

    def row(index: int) -> int:
        return int(np.argmax(of_row == index))

    cure = "Save the dates as year-month-day, such as 2024-01-31."
    # In 24/01/31 the last part is the one that changes from day to day.
    *others, last = ({int(match[part]) for match in matches.values()} for part in (1, 3, 4))
    if len(last) > max(map(len, others)) and max(last) <= 31:
        index = next(iter(matches))
        cause = f"the date {days[index]!r} is ambiguous: it could begin or end with its year."
        raise table.error(row(index), f"{cause} {cure}")
    if day_first and month_first:
        other, odd = sorted((day_first[0], month_first[0]))
        raise table.error(
            row(odd),
            f"{days[odd]!r} and {days[other]!r} on {table.place(row(other))} cannot both be "
            f"day-first or both month-first. {cure}",
        )
    if doubtful and not day_first and not month_first:
        raise table.error(
            row(doubtful[0]),
            f"the date {days[doubtful[0]]!r} is ambiguous: it could be day-first or month-first, "
            f"and no other date settles it. {cure}",
        )
    return not month_first


def _midnight(text: str, day_first: bool) -> float:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in match.groups() if part)
    elif match := _YEAR_LAST.fullmatch(text):
        day, month, year = (int(match[group]) for group in ((1, 3, 4) if day_first else (3, 1, 4)))
    elif match := _DAY_NAME.fullmatch(text) or _NAME_DAY.fullmatch(text):
        year, day = int(match["year"]), int(match["day"])
        month = _MONTH_NUMBERS.get(match["name"][:3], 0)
    else:
        return math.nan
    if year < 100:
        year += 1900 if year >= 70 else 2000
    try:
        return (date(year, month, day).toordinal() - _EPOCH_ORDINAL) * DAY
    except ValueError:
        return math.nan


def _clock_column(column: pa.ChunkedArray) -> tuple[Floats, Floats | None]:
    if not re.fullmatch(r"\s*[\d.,]+\s*", column[0].as_py() or ""):
        return _clocks(column)
    counts = parse_each(column, lambda text: number(text.replace(",", "."), "."))
    counts[~np.isfinite(counts)] = np.nan
    largest = np.nanmax(counts, initial=0)
    if largest < 1:  # a spreadsheet's fraction of a day
        return np.rint(counts * (DAY / MINUTE)) * MINUTE, None
    # 13, 1300 or 130000, perhaps without their leading zeros
    return _compact_clock(counts * (1e4 if largest < 24 else 100 if largest < 2400 else 1)), None


def _clocks(column: pa.ChunkedArray) -> tuple[Floats, Floats | None]:
    texts, of_row = distinct(column)
    parsed = [_clock(text.strip(' T"\t').upper()) for text in texts]
    seconds, offsets = np.array(parsed, np.float64).T
    return seconds[of_row], None if np.isnan(offsets).all() else offsets[of_row]


def _clock(text: str) -> tuple[float, float]:
    """Seconds since midnight, and ahead of UTC."""
    match = _CLOCK.fullmatch(text or "0:00")
    if not match:
        return math.nan, math.nan
    hour, minute, second = (int(match[part] or match[part + 3] or 0) for part in (1, 2, 3))
    if match[7]:
        hour = hour % 12 + (12 if match[7] == "PM" else 0)
    offset = 0.0 if match["utc"] else math.nan
    if match["sign"]:
        offset = int(match["hours"]) * HOUR + int(match["minutes"] or 0) * MINUTE
        offset = -offset if match["sign"] == "-" else offset
    return hour * HOUR + minute * MINUTE + second if hour < 24 else math.nan, offset
