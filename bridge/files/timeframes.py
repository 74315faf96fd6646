"""The spacing of bars: their timeframe, their gaps, and making them coarser."""

import numpy as np
from numpy.typing import NDArray

from bridge.bars import DAY, HOUR, TIMEFRAMES, Bars
from bridge.clock import iso
from bridge.errors import InputError

Times = NDArray[np.int64]


def infer_timeframe(time: Times) -> str:
    """The finest spacing that is common: old history is often coarser than the rest."""
    if len(time) < 2:
        raise InputError("it has only one bar. Export a longer period.")
    steps = np.diff(time)
    steps[abs(steps - DAY) <= HOUR] = DAY  # daily stamps in UTC move with summer time
    lengths, counts = np.unique(steps, return_counts=True)
    common = counts >= max(counts.max() / 100, min(2, counts.max()))
    step = int(lengths[common][0])
    if step > DAY and lengths[0] < 5 * DAY and step % DAY == 0:
        step = DAY
    for name, seconds in TIMEFRAMES.items():
        if seconds == step:
            return name
    apart = f"{step / DAY:g} days" if step >= DAY else f"{step} seconds"
    raise InputError(
        f"its rows are {apart} apart, which is no timeframe from M1 to D1. Export one of those."
    )


def gap_warning(time: Times, seconds: int) -> str | None:
    """Missing bars, but for the hours of the week in which this market is usually shut."""
    slots_per_day = DAY // seconds
    evening = 4 * HOUR if seconds == DAY else 0  # a day that opens then is the next day
    slot = (time + evening) // seconds + 3 * slots_per_day  # counted from a Monday
    week, of_week = np.divmod(slot, 7 * slots_per_day)
    # How often each slot of the week has a bar, out of the weeks in which it could have.
    seen = np.bincount(of_week, minlength=7 * slots_per_day)
    every = np.arange(len(seen))
    chances = week[-1] - week[0] + 1 - (every < of_week[0]) - (every > of_week[-1])
    usual = seen > 0.8 * chances
    if week[-1] - week[0] < 10:  # too short to show its hours: pool the weekdays
        pooled = seen[: 5 * slots_per_day].reshape(5, -1).sum(axis=0)
        usual = np.tile(pooled > 0 if time[-1] - time[0] > 3 * DAY else pooled >= 0, 7)
        usual[5 * slots_per_day - slots_per_day // 3 :] = False
    usual_before = week * usual.sum() + (np.cumsum(usual) - usual)[of_week]
    missing = np.maximum(np.diff(usual_before) - usual[of_week[:-1]], 0)
    if not missing.any():
        return None
    longest = int(missing.argmax())
    return (
        f"Gaps in usual trading hours, holidays included: {np.count_nonzero(missing):,} "
        f"(missing bars: {missing.sum():,}). The longest is between {iso(int(time[longest]))} "
        f"and {iso(int(time[longest + 1]))}."
    )


def resample(bars: Bars, have: str, want: str, broker_time: Times) -> Bars:
    """Coarser bars, cut where the broker cuts them if these allow it, else at the file's midnight.

    They keep the file's clock. The last is dropped unless it is finished.
    """
    fine, coarse = TIMEFRAMES[have], TIMEFRAMES[want]
    shift = broker_time - bars.time
    cut_by = broker_time if (shift % coarse).any() and not (shift % fine).any() else bars.time
    into = cut_by % coarse
    straddling = into + fine > coarse
    if coarse % fine or straddling.any():
        example = f", as at {iso(int(bars.time[straddling.argmax()]))}" if straddling.any() else ""
        raise InputError(
            f"its {have} bars do not fit evenly into {want} bars{example}. Export {want} bars."
        )
    starts = np.flatnonzero(np.diff(cut_by - into, prepend=cut_by[0] - coarse))
    merged = Bars(
        bars.time[starts] - into[starts],
        bars.open[starts],
        np.maximum.reduceat(bars.high, starts),
        np.minimum.reduceat(bars.low, starts),
        bars.close[np.append(starts[1:], len(bars)) - 1],
        np.minimum.reduceat(bars.spread_points, starts),
    )
    if into[-1] + fine < coarse:
        merged = merged[:-1]
    if not len(merged):
        raise InputError(f"it does not cover one whole {want} bar. Export a longer period.")
    return merged
