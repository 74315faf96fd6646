"""A file's clock, from where its weeks end: currencies, metals and US indices all close on
Friday at 17:00 in New York."""

import numpy as np
from numpy.typing import NDArray

from bridge.bars import DAY, HOUR
from bridge.clock import NEW_YORK, WEEK_CLOSES, WEEK_OPENS, Zone, of_week

Times = NDArray[np.int64]

# Of those that fit equally well, the first wins.
_CLOCKS = (
    "UTC",
    *(f"NY{hours:+}" if hours else "NY" for hours in range(-3, 9)),
    "Europe/London",
    "Europe/Berlin",
    *(f"UTC{hours:+}" for hours in range(-8, 13) if hours),
    "UTC+5:30",
)


def clock_by_weeks(time: Times, seconds: int, assumed: Zone) -> str | None:
    """None unless another clock fits and `assumed` cannot be right: it would trade in the weekend,
    or the close moves with summer time as only on that other clock.

    On a wrong clock the rollover would be avoided at the wrong hour, and its dip learned.
    """
    breaks = np.flatnonzero(np.diff(time) > 1.5 * DAY)
    if seconds > 4 * HOUR or len(breaks) < 2:
        return None
    breaks = breaks[:: len(breaks) // 100 + 1]
    lasts, firsts = time[breaks], time[breaks + 1]

    def shares(zone: Zone) -> tuple[float, float]:
        """Of weeks that trade in the weekend, and of those whose last bar ends at the close."""
        last, first = (of_week(zone.convert_all(edge, NEW_YORK)) for edge in (lasts, firsts))
        shut = (last >= WEEK_CLOSES) | ((first >= WEEK_CLOSES) & (first + seconds <= WEEK_OPENS))
        closing = last + max(seconds, HOUR - 60) >= WEEK_CLOSES
        return float(shut.mean()), float((closing & ~shut).mean())

    trading, closing = shares(assumed)
    if trading < 0.3 and closing > 0.3:
        return None
    fits = {name: shares(Zone(name))[1] for name in _CLOCKS}
    best = max(fits.values())
    seasonal = best > 0.15 + max(fit for name, fit in fits.items() if name.startswith("NY"))
    if best > 0.5 and (trading >= 0.3 or seasonal):
        return next(name for name in _CLOCKS if fits[name] > best - 0.03)
    return None
