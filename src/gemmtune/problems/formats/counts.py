"""Logs without repeats, which keep each record's count in a column, or in front as `uniq -c` does."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from gemmtune.io.csvio import find_header, open_table
from gemmtune.io.errors import at
from gemmtune.problems.formats.blocks import read_lines
from gemmtune.problems.formats.headings import CALLS_COLUMNS
from gemmtune.problems.values import parse_named, parse_whole

Piece = tuple[bytes, int, int]  # text, the number of lines before it, and how many times it counts

# After a tab or a colon, numbers that only rise are those of `cat -n` or `grep -n`. `history` has two spaces.
_IN_FRONT = re.compile(
    rb"(?m)^ *([1-9][0-9]{0,8})(?:[ ,;]|x |(\t|: ?))"
    rb'(?="?(?:\S*-bench |- \{|\[\S+ \S+\[Trace\]|\w+TunableOp_))'
)
_HEADER_REACH = 3  # lines from a header to its first row


def counted_pieces(path: Path, head: bytes, first_record: int | None) -> Iterator[Piece] | None:
    """None if the log, which starts with `head`, has no counts."""
    if first_record:
        above = head.splitlines(keepends=True)[max(first_record - 1 - _HEADER_REACH, 0) : first_record - 1]
        for name in CALLS_COLUMNS:
            header = find_header(io.StringIO(b"".join(above).decode(errors="replace"), newline=""), [name])
            if header and len(header[2]) > 1:
                return _in_column(path, name)
    front = _IN_FRONT.search(head)
    if front and front[2]:
        numbers = [int(number) for number, _ in _IN_FRONT.findall(head)]
        if numbers == sorted(set(numbers)):
            return None
    if front and head.count(b"\n", 0, front.start()) < (first_record or len(head)):
        return _in_front(path)
    return None


def _in_column(path: Path, name: str) -> Iterator[Piece]:
    with open_table(path, [name]) as table:
        for line, cells in table.rows:
            if len((record := max(cells, key=len)).split()) > 1:
                with at(f"{path}: line {line}"):
                    calls = parse_named(name, cells[table.columns.index(name)] or 1, parse_whole)
                yield f"{record}\n".encode(), line - 1, calls


def _in_front(path: Path) -> Iterator[Piece]:
    for number, line in read_lines(path):
        front = _IN_FRONT.match(line := line.removeprefix(b"\xef\xbb\xbf"))
        yield (line[front.end() :], number - 1, int(front[1])) if front else (line, number - 1, 1)
