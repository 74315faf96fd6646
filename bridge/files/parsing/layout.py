"""Where a file's table starts, what separates its cells and what each column holds."""

import csv
import re
from dataclasses import dataclass
from functools import cache

from bridge.errors import InputError

PRICES = ("open", "high", "low", "close")

# By role, the best name first.
_NAMES = {
    "date": "datetime timestamp date opentime gmttime localtime dtyyyymmdd day time t "
    "datum fecha data дата 日期 日付 日時 zeit index indexlevel",
    "clock": "time hour uhrzeit zeit hora время 时间 時間",
    "open": "open o eröffnung apertura abertura ouverture otwarcie открытие 开盘 始値",
    "high": "high h max hoch máximo máxima massimo plushaut najwyzszy максимум 最高 高値",
    "low": "low l min tief mínimo mínima minimo plusbas najnizszy минимум 最低 安値",
    "close": "close c closelast last price schluss schlusskurs cierre fechamento chiusura clôture "
    "zamkniecie закрытие 收盘 終値 último ultimo dernier",
    "volume": "tickvolume tickvol volume vol v",
    "spread": "spread spreadpoints",
}
# Investing.com translates its header into some thirty languages, but keeps this order.
_INVESTING_COM = {"date": 0, "close": 1, "open": 2, "high": 3, "low": 4}
_DECORATION = re.compile(r"\(.*?\)|\[.*?\]|[\W\d_]")
_QUALIFIER = re.compile(r"^(?:bid|mid)(?=.)|(?<=.)(?:bid|price|utc|gmt|价)$")
_NUMBER = re.compile(r"[-+$]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?")
_STAMP = re.compile(r"\d{5}|\d+[-./ 年] ?\w+[-./ 月] ?\d|[A-Za-z]{3,9}\.? \d+,? \d")
_CLOCK = re.compile(r"\d\d?:\d\d.*")
_SEPARATORS = "\t;,| "
HEAD_LINES = 100


@dataclass(frozen=True, slots=True)
class Layout:
    header: list[str]  # empty if the file has none
    roles: dict[str, int]  # the column of each key of `_NAMES` that is there
    separator: str = ""
    width: int = 0
    lines_above: int = 0

    @property
    def from_terminal(self) -> bool:
        """Whether it has columns that only MetaTrader writes."""
        return bool({"tickvolume", "tickvol", "realvolume"} & set(map(_plain, self.header)))


def cells(line: str, separator: str) -> list[str]:
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])
    return [cell.strip() for cell in row]


def find_layout(lines: list[str]) -> Layout:
    """From a file's first lines, which may hold titles and notes above the table."""
    partial_header: list[str] = []
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            row = cells(line, separator)
            named = _named_roles(row)
            prices = sum(role in named for role in PRICES)
            if prices == len(PRICES) and (separator != " " or "date" in named):
                return _below_header(lines, number, separator)
            if prices and len(named) > 1 and len(row) > 2 and separator != " ":
                partial_header = row  # or a title
            if prices < 2 and {"bid", "ask"} <= set(map(_plain, row)):
                raise InputError("it holds ticks, not bars. Export bars (Symbols > Bars).")
            if number and len(row) in (6, 7) and _STAMP.match(row[0]) and row[-1].endswith("%"):
                return Layout([], _INVESTING_COM, separator, len(row), number)
            if not partial_header and (roles := _positional_roles(row)):
                return Layout([], roles, separator, len(row), number)
    if partial_header:
        raise _lacking(partial_header, _named_roles(partial_header))
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise InputError("it is empty. Export it again.")
    raise InputError(
        f"no bars were found in it; it begins {first[:60]!r}. A bar file has a time, open, high, "
        "low and close in each row, either in that order or under those names."
    )


def roles_by_name(header: list[str]) -> dict[str, int]:
    roles = _named_roles(header)
    # Else the first column: a pandas index, or yfinance's corner cell.
    likely = [column for column, name in enumerate(header) if re.search("(?i)time|date", name)]
    if free := [column for column in (*likely, 0) if column not in roles.values()]:
        roles.setdefault("date", free[0])
    if not {"date", *PRICES} <= roles.keys():
        raise _lacking(header, roles)
    return roles


def _lacking(header: list[str], roles: dict[str, int]) -> InputError:
    missing = " or ".join(role for role in ("date", *PRICES) if role not in roles)
    return InputError(
        f"it has no {missing} column, only {', '.join(header)[:200]!r}. "
        "Export time, open, high, low and close."
    )


def _plain(name: str) -> str:
    name = name.lower()
    if re.search("[a-z]", name):  # an accent may have been saved in any code page
        name = name.encode("ascii", "ignore").decode()
    return _QUALIFIER.sub("", _DECORATION.sub("", name))


@cache
def _plain_names(names: str) -> list[str]:
    return [_plain(name) for name in names.split()]


def _named_roles(header: list[str]) -> dict[str, int]:
    plain = [_plain(name) for name in header]
    if "open" not in plain:  # R writes EURUSD.Open, and others ask_open
        prefix = next((name.removesuffix("open") for name in plain if name.endswith("open")), "")
        plain = [name.removeprefix(prefix) for name in plain]
    roles: dict[str, int] = {}
    for role, names in _NAMES.items():
        columns = (plain.index(name) for name in _plain_names(names) if name in plain)
        column = next((column for column in columns if column not in roles.values()), None)
        if column is not None:
            roles[role] = column
    return roles


def _below_header(lines: list[str], header_line: int, separator: str) -> Layout:
    header = cells(lines[header_line], separator)
    roles = roles_by_name(header)
    # Rows of units, or yfinance's ticker rows, may come before the first bar.
    for number in range(header_line + 1, len(lines)):
        row = cells(lines[number], separator)
        if any(_NUMBER.fullmatch(cell) or _STAMP.match(cell) for cell in row):
            padded = not any(row[len(header) :]) and not any(header[len(row) :])
            width = len(row) if padded and len(row) > max(roles.values()) else len(header)
            return Layout(header, roles, separator, width, number)
    raise InputError("it has a header but no bars. Export it again.")


def _positional_roles(row: list[str]) -> dict[str, int]:
    """Without a header: a date, perhaps a time of day, four prices, and what MetaTrader adds."""
    date = next((column for column, cell in enumerate(row[:3]) if _STAMP.match(cell)), None)
    if date is None or len(row) < date + 5:
        return {}
    after = row[date + 1]
    compact_clock = len(row[date]) == 8 and after.isdigit() and (len(after) == 6 or after[0] == "0")
    names = ["date", "clock"] if _CLOCK.fullmatch(after) or compact_clock else ["date"]
    prices = row[date + len(names) :][:4]
    if len(prices) < 4 or not any(map(_NUMBER.fullmatch, prices)):
        return {}
    roles = dict(zip([*names, *PRICES, "volume"], range(date, len(row)), strict=False))
    if len(row) == 9 and roles.get("clock") == 1 and row[8].isdigit():
        roles["spread"] = 8  # the terminal's export, its header cut off
    return roles
