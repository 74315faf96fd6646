"""Numbers as people write them: decimal commas, grouped thousands, words for 'none'."""

import math
import re
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bridge.files.parsing.layout import PRICES
from bridge.files.parsing.table import Table, distinct, floats, is_text, parse_each

UNREADABLE = math.inf  # NaN is a cell that is empty or says so

_NONE = {"", "-", "null", "nan", "na", "n/a", "#n/a", "none"}
_DRESSING = re.compile(r"[\s'\"$€£¥]|(?<=\d) ?[A-Z]{3}$|;+$")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_EVIDENCE_ROWS = 5000


def read_numbers(table: Table) -> dict[str, NDArray[np.float64]]:
    """The prices, and volume and spread where the file has them."""
    mark = _decimal_mark(table)
    roles = [role for role in (*PRICES, "volume", "spread") if role in table.columns]
    return {role: numbers(table.columns[role], mark) for role in roles}


def numbers(column: pa.ChunkedArray, decimal_mark: str) -> NDArray[np.float64]:
    if decimal_mark == "." or not is_text(column):
        with suppress(pa.ArrowException):
            return floats(column)
    return parse_each(column.cast(pa.string()), partial(number, decimal_mark=decimal_mark))


def number(text: str, decimal_mark: str) -> float:
    text = _DRESSING.sub("", text)
    if text.lower() in _NONE:
        return math.nan
    grouping = "," if decimal_mark == "." else "."
    whole, mark, fraction = text.partition(decimal_mark)
    if grouping in fraction or (grouping in whole and not _GROUPED[grouping].fullmatch(whole)):
        return UNREADABLE
    try:
        return float(whole.replace(grouping, "") + (mark and ".") + fraction)
    except ValueError:
        return UNREADABLE


def _decimal_mark(table: Table) -> str:
    """By the first prices that can be read in only one way."""
    columns = [table.columns[role][:_EVIDENCE_ROWS] for role in PRICES]
    texts = [text for column in columns if is_text(column) for text in distinct(column)[0]]
    if not any("," in text for text in texts):
        return "."
    readable = {mark: sum(math.isfinite(number(text, mark)) for text in texts) for mark in ".,"}
    if readable["."] != readable[","]:
        return max(readable, key=readable.__getitem__)
    if table.layout.separator == ";" or table.layout.from_terminal:
        return ","  # semicolons go with decimal commas, and MetaTrader never groups digits
    role, row = next(
        (role, row)
        for role in PRICES
        for row in range(min(len(table), _EVIDENCE_ROWS))
        if "," in table.cell(role, row)
    )
    raise table.error(
        row,
        f"the comma in {table.cell(role, row)!r} could mark decimals or thousands. "
        "Save the prices with a decimal point and no grouping.",
    )
