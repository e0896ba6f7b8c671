"""Digests of what files hold. A library has gigabytes, so a file is read again only once it was touched."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gemmtune.io.files import write_text

_CACHE = Path(".snakemake/gemmtune-digests.json")
_CLOCK_TICK_NS = 2 * 10**9  # on the coarsest file systems: a second write within it leaves no trace
_LINK = "-> "
_CHUNK_BYTES = 1 << 20
# What tools leave beside files, and nobody would miss.
_LITTER_FOLDERS = {".git", ".snakemake", "__pycache__"}
_LITTER_PREFIXES = (".DS_Store", ".nfs", ".snakemake_timestamp", "Thumbs.db")
# `verify` may leave this in a finished deploy/ at any time. It is about the set, and no part of it.
HARM_FILE = "harm.txt"


def digest_of(value: object) -> str:
    def plain(other: object) -> object:
        return sorted(other) if isinstance(other, frozenset) else str(other)

    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()


def files_at(path: Path) -> Iterator[Path]:
    """The file itself, or those below a folder. A link counts as a file."""
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            is_litter = child.name in _LITTER_FOLDERS or child.name.startswith(_LITTER_PREFIXES)
            if not is_litter and child.name != HARM_FILE:
                yield from files_at(child)


def _cached() -> dict[str, list[str]]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_CACHE.read_bytes()))
    return {}


class Digests:
    def __init__(self) -> None:
        self._known = _cached()

    def save(self) -> None:
        """For later processes of the run in the working directory."""
        if _CACHE.parent.is_dir():
            with suppress(OSError):
                write_text(_CACHE, json.dumps(_cached() | self._known))

    def content(self, path: Path, first_bytes: int | None = None) -> str:
        """Empty if no file is there."""
        if not path.is_file():
            return ""
        status = path.stat()
        size = status.st_size if first_bytes is None else first_bytes
        # Unlike the modification time, the change time cannot be set, and moving a file alters it.
        state = f"{size} {status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        key = f"{path} {size}" if size != status.st_size else str(path)
        if (known := self._known.get(key)) and known[0] == state:
            return known[1]
        is_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
        digest = hashlib.sha256()
        with path.open("rb") as stream:
            for start in range(0, size, _CHUNK_BYTES):
                digest.update(stream.read(min(_CHUNK_BYTES, size - start)))
        if is_settled:
            self._known[key] = [state, digest.hexdigest()]
        return digest.hexdigest()

    def entry(self, path: Path) -> str:
        """For a file that a run writes, where a link is the thing written."""
        return f"{_LINK}{path.readlink()}" if path.is_symlink() else self.content(path)

    def matches(self, path: Path, entry: str) -> bool:
        """A copy such as `scp -r` makes has a link's target in its place."""
        found, target = self.entry(path), path.parent / entry.removeprefix(_LINK)
        return found == entry or (entry.startswith(_LINK) and found != "" and found == self.content(target))

    def entries(self, paths: Iterable[Path]) -> dict[str, str]:
        return {str(file): self.entry(file) for path in paths for file in files_at(path)}

    def tree(self, root: Path, without: Path | None = None) -> str:
        """A file, or the names and contents in a folder, wherever it lies. Links are followed.

        `without` is a folder to leave out where `root` contains it.
        """
        if without and root.resolve().is_relative_to(without):
            without = None
        contents, pending, seen = [], [(root, root.resolve())], set()
        while pending:
            name, real = pending.pop()
            if real in seen:
                continue
            seen.add(real)
            for file in files_at(real):
                if without and file.is_relative_to(without):
                    continue
                place = name / file.relative_to(real)
                if file.is_dir():
                    pending.append((place, file.resolve()))
                else:
                    contents.append((os.path.relpath(place, root), self.content(file)))
        return digest_of(contents)
