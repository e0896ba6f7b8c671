"""The two compiled forms of a refit: a small library of its own, and the installed shard with it added."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from gemmtune.library import CompiledFile, read_compiled, write_compiled
from gemmtune.library.files.records import Record
from gemmtune.library.selection import records_for as make
from gemmtune.tables.target import MLP
from gemmtune.vendors.amd.emulation import Emulation
from gemmtune.vendors.amd.routes.overlay_tables import this_gpu
from gemmtune.vendors.amd.tables.refit import Refit

_LARGEST_SIZE = 2**31 - 1


def compiled_rows(refit: Refit) -> Record:
    rows = [(refit.guard, refit.node)]
    if refit.pins:
        # For a key above its last, ROCm 6.4 reads past the end of an Equality table. None is above this.
        pins = {**refit.pins, (_LARGEST_SIZE,) * 4: min(refit.pins.values())}
        table = make.matching("Equality", [(key, index, 0.0) for key, index in pins.items()])
        rows.insert(0, (make.predicate("EqualityMatching"), table))
    return make.rows("Problem", rows)


def add_to_small_library(
    refit: Refit, guards: Iterable[Record], emulation: Emulation, folder: Path
) -> list[Path]:
    """The table alone, in the compiled YAML encoding, behind whatever the folder's master holds already."""
    arch = emulation.provenance.arch
    master_path = folder / f"TensileLibrary_lazy_{arch}.yaml"
    master = (
        read_compiled(master_path) if master_path.exists() else CompiledFile([], make.rows("Hardware", []))
    )
    paths = (folder / f"TensileLibrary_{refit.kind}{number}_{arch}.yaml" for number in count())
    path = next(path for path in paths if not path.exists())
    records = [refit.table.shard.solutions[index].record for index in refit.indices]
    write_compiled(path, CompiledFile(records, compiled_rows(refit)))
    node = make.rows("Problem", [(guard, make.placeholder(path.stem)) for guard in guards])
    master.library["rows"].append({"predicate": this_gpu(emulation), "library": node})
    write_compiled(master_path, master)
    return [path, master_path]


def changed_shard(path: Path, refits: Sequence[Refit], emulation: Emulation) -> CompiledFile:
    """The installed shard, with each refit in front of its table, where only the timed GPU enters it."""
    file = read_compiled(path)
    # As in a build, where an MLP has a shard of its own in front.
    for refit in sorted(refits, key=lambda refit: (refit.replaces, refit.kind != MLP)):
        rows, number = next(_rows_holding(file.library, refit.table.node.record))
        own = make.rows("Hardware", [(this_gpu(emulation), compiled_rows(refit))])
        rows.insert(number, {"predicate": make.predicate("TruePred"), "library": own})
    return file


def _rows_holding(node: Record, table: Record) -> Iterator[tuple[list[Record], int]]:
    for child in node.get("map", {}).values():
        yield from _rows_holding(child, table)
    for number, row in enumerate(node.get("rows", [])):
        if row["library"] == table:
            yield node["rows"], number
        yield from _rows_holding(row["library"], table)
