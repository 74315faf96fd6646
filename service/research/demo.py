"""The demo's experiment: train on one year, then paper-trade the next with learning on."""

import re
from datetime import datetime
from pathlib import Path

from bridge.bars import DAY, HOUR, TIMEFRAMES
from bridge.clock import seconds
from bridge.errors import InputError
from models.features import WINDOW
from models.recipe import MIN_BARS
from service.config.schema import Config
from service.research.dataset import Dataset
from service.research.sources import from_ecb, from_file

_YEARS = [seconds(datetime(year, 1, 1)) for year in (2023, 2024, 2025)]
_MOST_BARS = 6_500  # a year of hours; more would not keep a demo short


def demo_data(bars: Path | None, symbol: str | None, timeframe: str | None) -> Dataset:
    """Default settings always, so that one seed gives one result on any machine's home."""
    config = Config()
    if bars is None:
        if timeframe not in (None, "D1"):
            raise InputError(f"The built-in rates are daily. For {timeframe}, give --bars FILE.")
        return from_ecb(config, config.market(symbol or "EURUSD", "D1"))
    if timeframe is None:
        from bridge.files.reader import read_bars

        file = read_bars(bars)
        long_and_fine = TIMEFRAMES[file.timeframe] < HOUR and file.last - file.first > 60 * DAY
        timeframe = "H1" if long_and_fine else file.timeframe
    return from_file(config, config.market(symbol or symbol_in(bars.name), timeframe), bars)


def split(data: Dataset) -> tuple[Dataset, Dataset, Dataset]:
    """Training bars, test bars, and both. Without 2023 and 2024, the latest bars in two halves."""
    time = data.bars.time
    start, middle, end = _YEARS
    if time[0] > start + 183 * DAY or time[-1] < middle + 183 * DAY:
        if len(time) < 2 * MIN_BARS - WINDOW:
            raise InputError(
                f"The demo needs {2 * MIN_BARS - WINDOW} bars to train and test on, and this "
                f"file has {len(time)}."
            )
        half = min((len(time) - WINDOW + 1) // 2, _MOST_BARS)
        start, middle, end = int(time[-2 * half]), int(time[-half]), int(time[-1]) + 1
    return data.between(start, middle), data.between(middle, end), data.between(start, end)


def symbol_in(file_name: str, otherwise: str = "EURUSD") -> str:
    """As the terminal names its exports: EURUSD_H1_..., EURUSDM5.csv, US500_H1..."""
    match = re.search(r"(?<![A-Z])[A-Z]{6}|^[A-Z]{2,3}\d{2,3}(?!\d)", file_name)
    return match.group() if match else otherwise
