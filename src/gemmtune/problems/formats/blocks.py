"""A file of any size as blocks of whole lines."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gemmtune.io.csvio import MAX_LINE_CHARS, open_bytes
from gemmtune.io.errors import GemmtuneError

logger = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 20

_MAX_RECORD_LINES = 200
_INSIDE_RECORD = re.compile(rb"(?<=\\\n)|(?<=\\\r\n)|[\s}0-9>*]|//|i!|-[-a-z0-9]|[\w.]+(?: -|\r?\n)|.{0,3}\Z")


def read_blocks(path: Path) -> Iterator[bytes]:
    """Only the last block can end without a line end. A gzip stream that stops early gives what it has."""
    pending = bytearray()
    with open_bytes(path) as stream:
        try:
            # `read` would discard the data in hand when a gzip stream breaks off.
            while data := stream.read1(BLOCK_BYTES):
                pending += data
                if len(pending) >= BLOCK_BYTES and b"\n" in data and (end := _record_end(pending)):
                    yield bytes(pending[:end])
                    del pending[:end]
                elif len(pending) > MAX_LINE_CHARS:
                    raise GemmtuneError(
                        f"{path}: a line is longer than the limit of {MAX_LINE_CHARS >> 20} MiB"
                    )
        except EOFError:
            logger.warning("%s: warning: the gzip data is cut short; reading what there is", path)
    yield bytes(pending)


def _record_end(text: bytearray) -> int:
    """Where to end a block so that a record of several lines stays in one piece, or 0."""
    end = last_end = text.rfind(b"\n") + 1
    for _ in range(_MAX_RECORD_LINES):
        if not end or not _INSIDE_RECORD.match(text, end):
            return end
        end = text.rfind(b"\n", 0, end - 1) + 1
    return last_end


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Numbered lines, with their line ends."""
    return enumerate((line for block in read_blocks(path) for line in block.splitlines(keepends=True)), 1)


def is_unfinished_line(path: Path, number: int) -> bool:
    """Whether this is the last line and has no line end, as when its writer was killed."""
    return any(each == number and not line.endswith((b"\n", b"\r")) for each, line in read_lines(path))


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    """Put the line in front of a complaint. If it is the last and is cut short, only warn."""
    try:
        yield
    except GemmtuneError as error:
        if not is_unfinished_line(path, number):
            raise GemmtuneError(f"{path}: line {number}: {error}") from None
        warn_cut_short(path, number)


def warn_cut_short(path: Path, line: int) -> None:
    logger.warning("%s: line %d: warning: the last line is cut short and was left out", path, line)
