"""Tables as spreadsheets save them, and CSV that a spreadsheet opens safely."""

import _csv
import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import replacing

MAX_TITLE_LINES = 200
MAX_LINE_CHARS = 32 << 20  # Tensile's headers, with a column per kernel, reach megabytes.
_MAX_TITLE_CHARS = 1000
SEPARATORS = ",;\t|"  # the last is Markdown's

_MARKDOWN = re.compile(r"\*\*|`|^[-|:+ ]*+$")  # emphasis, and the rule under a header
_FORMULA = re.compile(r"(?!-[\d.]+(?:[eE][-+]?\d+)?\Z)(?:\s*[=+\-@]|[\t\r])")


class CsvTable(NamedTuple):
    header: list[str]  # as written, less the spaces around each name
    columns: list[str]  # the header through `column_name`
    rows: Iterator[tuple[int, list[str]]]  # a line number, and one stripped cell for each column
    titles: Sequence[str] = ()  # the lines above the header


def column_name(heading: str) -> str:
    """Turn `Time us` or ` TIME_US` into `time_us`."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open a plain or gzipped file. Reading a gzip stream that stops early raises `EOFError`."""
    try:
        with path.open("rb") as stream:
            yield (gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise GemmtuneError(f"{path}: the gzip data is damaged: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise GemmtuneError(f"{error.filename}: {error.strerror}") from None


@contextmanager
def open_table(path: Path, required: Collection[str]) -> Iterator[CsvTable]:
    """Stream a table. Its header is the first line that has all the `required` columns.

    Blank rows, comment rows and repeats of the header are passed over, and short rows are padded.
    """
    with open_bytes(path) as stream:
        lines = _lines(path, io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline=""))
        titles: list[str] = []
        found = find_header(_noting(lines, titles), required)
        if found is None:
            raise GemmtuneError(
                f"{path}: no header with the columns {', '.join(required)}, separated by commas, "
                f"semicolons, tabs or bars, in the first {MAX_TITLE_LINES} lines"
            )
        line, separator, header = found
        most_cells = len(header)
        while header and not header[-1]:
            header.pop()  # spreadsheets save empty columns too
        columns = [column_name(heading) for heading in header]
        for name in required:
            if columns.count(name) > 1:
                raise GemmtuneError(f"{path}: line {line}: two columns are named {name}")
        yield CsvTable(header, columns, _rows(path, lines, line, separator, header, most_cells), titles[:-1])


def _noting(lines: Iterable[str], noted: list[str]) -> Iterator[str]:
    for line in lines:
        noted.append(line[:_MAX_TITLE_CHARS])
        yield line


def find_header(lines: Iterable[str], required: Collection[str]) -> tuple[int, str, list[str]] | None:
    """Consume `lines` up to the header, and return its line number, separator and cells."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        for separator in SEPARATORS:
            try:
                header = [cell.strip() for cell in next(_reader([line], separator), [])]
            except csv.Error:
                continue  # a title need not be valid CSV
            if set(map(column_name, set(header))).issuperset(required):
                return number, separator, header
    return None


def write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV. None is an empty cell, a boolean is 0 or 1, and text never becomes a formula."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_text, header))
    writer.writerows(
        [_text(cell) if isinstance(cell, str) else int(cell) if type(cell) is bool else cell for cell in row]
        for row in rows
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """`write_rows` to a file, atomically."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, header, rows)


@lru_cache(maxsize=4096)
def _text(cell: str) -> str:
    # The csv module leaves a carriage return unquoted, where it would start a row.
    return ("'" + cell if _FORMULA.match(cell) else cell).replace("\r", "\n")


def _reader(lines: Iterable[str], separator: str) -> "_csv.Reader":
    if separator == "|":
        plain = (_MARKDOWN.sub("", line) for line in lines)
        return csv.reader(plain, delimiter=separator, quoting=csv.QUOTE_NONE)
    # Without `strict`, one unclosed quote would swallow the rest of the file.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _lines(path: Path, text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARS):
        if len(line) == MAX_LINE_CHARS:
            raise GemmtuneError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARS >> 20} MiB")
        if "\0" in line:
            raise GemmtuneError(f"{path}: not UTF-8 text (UTF-16, or a workbook?); save it as CSV UTF-8")
        yield line


def _rows(
    path: Path, lines: Iterator[str], header_line: int, separator: str, header: list[str], most_cells: int
) -> Iterator[tuple[int, list[str]]]:
    reader = _reader(lines, separator)
    width = len(header)
    next_line = header_line + 1
    try:
        for raw in reader:
            line, next_line = next_line, header_line + reader.line_num + 1
            cells = list(map(str.strip, raw))
            if not any(cells) or (cells[0][:1] == "#" and not any(cells[1:])):
                continue
            if len(cells) != width:
                if any(cells[most_cells:]):
                    raise GemmtuneError(
                        f"{path}: line {line}: {len(cells)} cells under {width} headings; "
                        f"is there an unquoted {separator!r} inside a value?"
                    )
                cells = (cells + [""] * width)[:width]
            if cells != header and any(cells):
                yield line, cells
    except csv.Error as error:
        raise GemmtuneError(
            f"{path}: line {next_line}: broken quotes or an oversized cell: {error}"
        ) from None
