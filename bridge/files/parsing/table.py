"""A file's cells as Arrow columns, each row traceable to its line.

Arrow imports pandas, which takes longer than reading most files, as soon as it is handed a
Python value or asked `to_numpy`. So this package does neither.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from bridge.errors import InputError
from bridge.files.parsing.layout import HEAD_LINES, Layout, cells, find_layout, roles_by_name
from bridge.files.parsing.source import refuse_oversize, unpacked

# What terminals, web sites and Excel write. Rows of digits are too little to choose among all.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251"]
_HEAD_BYTES = 1 << 16
_ONE_CELL = re.compile(rb'(?m)^"((?:[^"\r\n]++|"")*+)"[;,]*+(?=\r?$)')
_MAX_ODD_LINES = 10_000


@dataclass(slots=True)
class Table:
    layout: Layout
    columns: dict[str, pa.ChunkedArray]  # by role
    odd_lines: dict[int, str] = field(default_factory=dict)  # not of the table's width

    def __len__(self) -> int:
        return len(self.columns["date"])

    def line(self, row: int) -> int:
        line = int(row) + self.layout.lines_above + 1
        for odd in self.odd_lines:
            line += odd <= line
        return line

    def place(self, row: int) -> str:
        return f"{'line' if self.layout.separator else 'row'} {self.line(row)}"

    def cell(self, role: str, row: int) -> str:
        cell = self.columns[role][int(row)].cast(pa.string()).as_py()
        return str(cell or "").strip()[:40]

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")


def read_table(path: Path) -> Table:
    content = unpacked(path)
    if content.startswith(b"PAR1"):
        return _parquet(content)
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if decoded is None:
        raise InputError("it is neither text nor Parquet. Export the bars as CSV.")
    text = str(decoded)
    del content, decoded  # or a large file is in memory three times over
    content = text.encode()
    del text
    content = _out_of_one_column(content)
    return _text(content)


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(column.type == pa.string())


def floats(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """NaN where null. Raises `pa.ArrowInvalid` on text that is not a plain number."""
    return _to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)


def distinct(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """The different texts, and which of them each row has.

    Millions of rows hold only thousands of dates or prices, few enough to parse in Python.
    """
    encoded = column.dictionary_encode(null_encoding="encode")
    if not encoded.num_chunks:
        return [], np.empty(0, np.int32)
    texts = [text or "" for text in encoded.chunks[-1].dictionary.to_pylist()]
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks])
    return texts, _to_numpy(indices, np.int32, 0)


def parse_each(column: pa.ChunkedArray, parse: Callable[[str], float]) -> NDArray[np.float64]:
    texts, of_row = distinct(column)
    return np.array([parse(text) for text in texts], np.float64)[of_row]


def _to_numpy(column: pa.ChunkedArray, dtype: Any, null: float) -> NDArray[Any]:
    values = np.empty(len(column), dtype)
    start = 0
    for chunk in filter(len, column.chunks):
        part = values[start : start + len(chunk)]
        part[:] = np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * part.itemsize)
        if chunk.null_count:
            part[np.from_dlpack(chunk.is_null().cast(pa.uint8())) == 1] = null
        start += len(chunk)
    return values


def _out_of_one_column(content: bytes) -> bytes:
    """Excel puts each line of a file with another separator into one cell, and saves it quoted."""
    lines = content[:_HEAD_BYTES].splitlines()[:HEAD_LINES]
    if sum(bool(_ONE_CELL.match(line)) for line in lines) <= len(lines) / 2:
        return content
    return _ONE_CELL.sub(lambda line: line[1].replace(b'""', b'"'), content)


def _text(content: bytes) -> Table:
    refuse_oversize(row_count=content.count(b"\n" if b"\n" in content else b"\r") - 1)
    head = content[:_HEAD_BYTES].splitlines(keepends=True)[:HEAD_LINES]
    layout = find_layout([line.decode(errors="replace").rstrip("\r\n") for line in head])
    body = pa.py_buffer(content).slice(sum(map(len, head[: layout.lines_above])))
    table = Table(layout, {})

    def set_aside(row: Any) -> str:
        table.odd_lines[layout.lines_above + row.number] = row.text
        return "skip" if len(table.odd_lines) <= _MAX_ODD_LINES else "error"

    wanted = [str(column) for column in layout.roles.values()]
    try:
        read = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(
                column_names=[str(column) for column in range(layout.width)], use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
            ),
        )
    except pa.ArrowInvalid as error:
        _refuse_open_quote(content, layout)
        _refuse_broken_rows(table)
        raise InputError(f"it is not a table of bars ({str(error)[:120]!r}).") from None
    _refuse_broken_rows(table)
    lines_read = layout.lines_above + len(read) + len(table.odd_lines)
    if b'"' in content and lines_read < _line_count(content):
        _refuse_open_quote(content, layout)
    table.columns = dict(zip(layout.roles, read.columns, strict=True))
    return table


def _line_count(content: bytes) -> int:
    count = content.count(b"\n") + (not content.endswith((b"\n", b"\r")))
    return count + content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else count


def _refuse_open_quote(content: bytes, layout: Layout) -> None:
    """It would swallow the bars after it without a trace."""
    for number, line in enumerate(content.splitlines() if b'"' in content else [], 1):
        if number > layout.lines_above and line.count(b'"') % 2:
            raise InputError(f"line {number}: a quotation mark is not closed. Remove it.")


def _refuse_broken_rows(table: Table) -> None:
    """A line of another width may be a note, but not a bar."""
    layout = table.layout
    for line, text in table.odd_lines.items():
        row = cells(text[:_HEAD_BYTES].splitlines()[0], layout.separator) if text else []
        if any(re.match(r"\d", cell) for cell in row[: layout.roles["date"] + 1]):
            raise InputError(
                f"line {line}: {len(row)} cells where {layout.width} are expected, in "
                f"{text[:80]!r}. If the line is cut off, delete it; if numbers hold the "
                "separator, save the file with another one."
            )


def _parquet(content: bytes) -> Table:
    from pyarrow import parquet  # slow to import, and seldom needed

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        refuse_oversize(row_count=file.metadata.num_rows)
        header = file.schema_arrow.names
        roles = roles_by_name(header)
        read = file.read([header[column] for column in roles.values()], use_threads=False)
        columns = {role: _simplest(read[header[column]]) for role, column in roles.items()}
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(f"this Parquet file cannot be read ({error}). Write it again.") from None
    return Table(Layout(header, roles), columns)


def _simplest(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers and timestamps stay; dates, decimals and the like are read as their text."""
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp)
    stays = any(is_kind(column.type) for is_kind in kinds) and column.type != pa.float32()
    return column if stays else column.cast(pa.string())
