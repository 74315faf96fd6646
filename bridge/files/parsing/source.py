"""A file's content, unpacked and within the size limit."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from bridge.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 20_000_000
_MAX_PACKING_RATIO = 100  # bars pack about sixfold
_SMALL_BYTES = 50_000_000

_WORKBOOK = "this is a spreadsheet workbook. Save its sheet as CSV."


def refuse_oversize(byte_count: int = 0, row_count: int = 0) -> None:
    if byte_count > MAX_BYTES or row_count > MAX_ROWS:
        raise InputError(
            f"it is over the limit of {MAX_BYTES / 1e9:g} GB unpacked or {MAX_ROWS:,} rows. "
            "Export a shorter period or a coarser timeframe."
        )


def unpacked(path: Path) -> bytes:
    """The kind of file is told by its first bytes, never by its name."""
    try:
        if path.is_dir():
            raise InputError("this is a folder. Name one bar file in it.")
        refuse_oversize(path.stat().st_size)
        with path.open("rb") as file:
            content = file.read() if path.is_file() else _bounded(file, lambda: MAX_BYTES)
        if content.startswith(b"\x1f\x8b"):
            return _gunzipped(content)
        if content.startswith(b"PK\x03\x04"):
            return _only_table(zipfile.ZipFile(io.BytesIO(content)))
    except FileNotFoundError:
        raise InputError("there is no such file.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"the archive cannot be unpacked ({error}). Get it again.") from None
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror}).") from None
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(_WORKBOOK)
    return content


def _gunzipped(packed: bytes) -> bytes:
    # The trailer states the size, but is noise in a cut-off file, and can lie.
    stated = int.from_bytes(packed[-4:], "little")
    if stated < len(packed) * _MAX_PACKING_RATIO:
        refuse_oversize(stated)
    source = io.BytesIO(packed)
    with gzip.GzipFile(fileobj=source) as file:
        if len(packed) > _SMALL_BYTES:  # its start tells too; a quarter off allows for chance
            refuse_oversize(len(file.read(1 << 22)) * len(packed) // source.tell() * 3 // 4)
            file.seek(0)
        return _bounded(file, source.tell)


def _bounded(file: IO[bytes] | gzip.GzipFile, packed_bytes: Callable[[], int]) -> bytes:
    content = io.BytesIO()
    while block := file.read(1 << 22):
        content.write(block)
        refuse_oversize(content.tell())
        if content.tell() > max(_SMALL_BYTES, packed_bytes() * _MAX_PACKING_RATIO):
            raise InputError(
                f"it unpacks to over the limit of {_MAX_PACKING_RATIO} times its size, "
                "which bars never do. Export them again."
            )
    return content.getvalue()


def _only_table(archive: zipfile.ZipFile) -> bytes:
    """HistData packs its CSV with a text report."""
    members = [member for member in archive.infolist() if not member.is_dir()]
    members = [member for member in members if not member.filename.startswith("__MACOSX/")]
    if any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
        raise InputError(_WORKBOOK)
    tables = [member for member in members if member.filename.lower().endswith(".csv")] or members
    if len(tables) != 1:
        raise InputError(f"the archive holds {len(tables)} files. Unpack it and name one.")
    refuse_oversize(tables[0].file_size)
    with archive.open(tables[0]) as file:
        return _bounded(file, lambda: tables[0].compress_size)
