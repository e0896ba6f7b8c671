"""The config's `problems` list: files, globs, grids and models."""

import glob
import logging
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gemmtune.errors import GemmtuneError
from gemmtune.problems.filters import apply_filter
from gemmtune.problems.formats import read_file
from gemmtune.problems.formats.reading import Options
from gemmtune.problems.grid import expand_grid
from gemmtune.problems.values import check_keys, parse_layout, parse_named
from gemmtune.problems.workload import Workload, counted

logger = logging.getLogger(__name__)

Entry = str | PathLike[str] | Mapping[str, Any]


def load_workload(
    entries: Iterable[Entry], *, default_dtype: str = "bf16", filter: Mapping[str, Any] | None = None
) -> Workload:
    """Read and merge a config's `problems`, then apply its `filter`. Logs how each entry was read."""
    workload = Workload()
    for number, entry in enumerate(entries, 1):
        for source, part in _read_entry(f"problems entry {number}", entry, default_dtype):
            calls = counted(sum(part.calls.values()), "call")
            logger.info("%s: %s, %s", source, counted(len(part.calls), "problem"), calls)
            workload.merge(part)
    return apply_filter(workload, filter) if filter else workload


def resolve_entries(entries: Iterable[Entry], base: Path) -> list[Entry]:
    """Make each entry's path absolute, taking relative ones from the folder `base`."""

    def resolve(name: object) -> str:
        path = Path(str(name)).expanduser()
        is_pattern = glob.escape(str(path)) != str(path) and not (base / path).exists()
        return str(Path(glob.escape(str(base.absolute())) if is_pattern else base.absolute()) / path)

    return [
        {key: resolve(value) if key in ("file", "model") else value for key, value in entry.items()}
        if isinstance(entry, Mapping)
        else resolve(entry)
        for entry in entries
    ]


def entry_files(entries: Iterable[Entry]) -> list[Path]:
    """The files that `load_workload` reads."""
    names = [
        entry.get("file", entry.get("model")) if isinstance(entry, Mapping) else entry for entry in entries
    ]
    return list(dict.fromkeys(path for name in names if name is not None for path in _files(str(name))))


def _read_entry(place: str, entry: Entry, default_dtype: str) -> Iterator[tuple[str, Workload]]:
    entry = entry if isinstance(entry, Mapping) else {"file": entry}
    try:
        if "file" not in entry:
            yield f"{place} (grid)", expand_grid(entry, default_dtype)
            return
        check_keys(entry, required=["file"], optional=["layout"])
        layout = parse_named("layout", entry["layout"], parse_layout) if "layout" in entry else None
    except GemmtuneError as error:
        raise GemmtuneError(f"{place}: {error}") from None
    for path in _files(str(entry["file"])):
        how, part = read_file(path, Options(default_dtype, layout))
        yield f"{path} ({how})", part


def _files(name: str) -> list[Path]:
    if Path(name).exists():
        return [Path(name)]
    paths = [Path(match) for match in sorted(glob.glob(name, recursive=True))]  # noqa: PTH207
    if not paths:
        raise GemmtuneError(f"{name}: no such file")
    return paths
