"""Which clock a file's times are on, where its format tells."""

import re

import numpy as np
from numpy.typing import NDArray

from bridge.bars import DAY, HOUR, MINUTE
from bridge.clock import USUAL_SERVER_ZONE, UTC_ZONE, Zone, of_week, shifted
from bridge.files.parsing.table import Table

Times = NDArray[np.int64]

_FRIDAY, _SUNDAY = 4, 6
_SEASONAL_ZONES = (
    "NY",
    USUAL_SERVER_ZONE,
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "America/Chicago",
    "Australia/Sydney",
)


def zone_of_offsets(
    table: Table, wall: Times, offset: Times, warnings: list[str]
) -> tuple[Times, str | None]:
    """The times and their clock, for stamps that end in an offset."""
    if offset.min() == offset.max():
        if not offset[0] and table.layout.from_terminal and not _opens_on_sunday(wall):
            warnings.append(
                "The times are labelled UTC, as pandas labels a terminal's, but no week opens on "
                "Sunday evening: they are taken as the broker's clock."
            )
            return wall, None
        return wall, shifted("UTC", int(offset[0]))
    utc = wall - offset
    if len(np.unique(wall)) == len(np.unique(utc)):  # else an hour repeats in autumn
        for name in _SEASONAL_ZONES:
            if np.array_equal(UTC_ZONE.convert_all(utc, Zone(name)), wall):
                return wall, name
    warnings.append("The times have several offsets, and are shown in UTC.")
    return utc, "UTC"


def zone_of_vendor(table: Table, wall: Times, seconds_per_unit: float, name: str) -> str | None:
    layout = table.layout
    if not layout.header:
        # NinjaTrader spells its times as HistData does, but has volumes.
        no_volume = "volume" not in table.columns or not table.cell("volume", 0).strip("0.,")
        compact = re.fullmatch(r"\d{8} \d{6}", table.cell("date", 0))
        if name.startswith("DAT_") or (compact and no_volume):
            return _histdata_zone(wall)
    elif re.search(r"(?:gmt|utc)(?! ?[-+])", layout.header[layout.roles["date"]], re.IGNORECASE):
        return "UTC"
    if not seconds_per_unit or layout.from_terminal:
        return None
    # MetaTrader counts its own clock from 1970 too, so bare seconds prove nothing.
    tradingview = layout.header[:5] == ["time", "open", "high", "low", "close"] and any(
        name[:1].isupper() for name in layout.header[5:]
    )
    return "UTC" if seconds_per_unit < 1 or tradingview or _opens_on_sunday(wall) else None


def _opens_on_sunday(wall: Times) -> bool:
    return bool(np.any(of_week(wall) >= _SUNDAY * DAY + 20 * HOUR))


def _histdata_zone(wall: Times) -> str:
    """HistData states EST all year, yet users find summer time in its files.

    On EST a summer Friday ends at 16:00; on New York time, at 17:00.
    """
    after_four = of_week(wall) - (_FRIDAY * DAY + 16 * HOUR)
    late = wall[(after_four > 20 * MINUTE) & (after_four < HOUR)]
    month = late.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    return "NY" if np.any((month >= 4) & (month <= 9)) else "UTC-5"
