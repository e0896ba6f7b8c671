"""The compiled tables of an overlay: one small shard for each shard that holds winners.

A kernel is sought in the code object named after its shard, so winners from two shards cannot share one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.library import CompiledFile, Solution, write_compiled
from gemmtune.library.files.encodings import split_name
from gemmtune.library.files.problem_type import operation_identifier
from gemmtune.library.files.records import Record
from gemmtune.library.selection import records_for as make
from gemmtune.library.selection.predicates.hardware import PciChipId
from gemmtune.problems.problem import Size
from gemmtune.ship.rows import Row, Winners
from gemmtune.vendors.amd.emulation import Emulation
from gemmtune.vendors.amd.routes.overlay_format import OverlayFormat, kind_of, last_n


class OverlayTables(NamedTuple):
    hardware_row: Record  # goes first in the master
    shards: dict[str, CompiledFile]  # by prefix
    sources: dict[str, Path]  # by prefix: the installed file whose kernels it names
    inline_solutions: list[Record]  # winners that a library without lazy loading keeps in its master


def build_tables(rows: Sequence[Row], file_format: OverlayFormat) -> OverlayTables:
    emulation = file_format.emulation
    by_source: defaultdict[tuple[Path, str], list[tuple[Row, Solution]]] = defaultdict(list)
    for row in rows:
        solution = emulation.solution(row.solution)
        assert solution.path is not None
        by_source[solution.path.absolute(), operation_identifier(row.problem)].append((row, solution))

    shards, sources = {}, {}
    inline: dict[int, Record] = {}
    by_operation = defaultdict(list)
    for (source, operation), members in sorted(by_source.items(), key=lambda item: item[0]):
        node = _guarded_tables(members, file_format)
        records = {solution.index: solution.record for _, solution in members}
        if source == emulation.master:
            inline |= records
            by_operation[operation].append((make.predicate("TruePred"), node))
            continue
        # A running application loads shards late, by name, and must not get a later overlay's.
        digest = hashlib.sha256(repr((source.name, node)).encode()).hexdigest()[:12]
        prefix = f"TensileLibrary_Tuned{digest}_{emulation.provenance.arch}"
        shards[prefix] = CompiledFile([records[index] for index in sorted(records)], node, {}, False)
        sources[prefix] = source
        node = make.placeholder(prefix)
        outermost, *inner = _guards_of(split_name(source)[0], emulation) or [make.predicate("TruePred")]
        for guard in reversed(inner):
            node = make.rows("Problem", [(guard, node)])
        by_operation[operation].append((outermost, node))
    problem_map = make.problem_map({name: make.rows("Problem", each) for name, each in by_operation.items()})
    hardware_row = {"predicate": this_gpu(emulation), "library": problem_map}
    return OverlayTables(hardware_row, shards, sources, [*inline.values()])


def write_tuned_tables(winners: Winners, emulation: Emulation, destination: Path) -> None:
    """The overlay's exact rows and nothing else, as a small compiled library in the YAML encoding."""
    file_format = OverlayFormat(emulation, winners.run.outcomes)
    if not (rows := winners.rows_for(file_format).kept):
        return
    tables = build_tables(rows, file_format)
    root = {"type": "Hardware", "rows": [tables.hardware_row]}
    master = CompiledFile(tables.inline_solutions, root, {}, False)
    arch = emulation.provenance.arch
    for prefix, file in (tables.shards | {f"TensileLibrary_lazy_{arch}": master}).items():
        write_compiled(destination / f"{prefix}.yaml", file)


def this_gpu(emulation: Emulation) -> Record:
    """Only a library whose own master names a chip is known to read that predicate."""
    device, master_rows = emulation.selector.device, emulation.master_file.library.get("rows", [])
    if not device.chip_ids or not any("PciChipId" in repr(row["predicate"]) for row in master_rows):
        return make.hardware_predicate(device.arch, device.cus)
    predicate = make.hardware_predicate(device.arch, device.cus, [device.chip_id])
    # The predicate also holds on the chips that fall back to this one.
    others = [c for c in range(0x7500, 0x7600) if device.chip_id in device._replace(chip_id=c).chip_ids[1:]]
    predicate["value"]["value"] += [make.negation(PciChipId.write(value=c)) for c in others]
    return predicate


def _guarded_tables(members: Sequence[tuple[Row, Solution]], file_format: OverlayFormat) -> Record:
    """Guards go inside the shard, so that all epilogues share one extra load of the code object."""
    guards, entries, ranges = {}, defaultdict(list), []
    for row, solution in sorted(members, key=lambda member: member[0].problem.size):
        problem = row.problem
        guard = file_format.guard(*(each.problem for each in row.reached))
        entry = problem.size, solution.index, row.gflops
        if last_n(row) > problem.n:
            # Range tables came with 7.1. Any version has grids, and a grid of one point always answers.
            ranges.append((make.all_of([*_within(row), *guard]), _table("GridBased", [entry])))
            continue
        # A shard may hold several problem types, and of equal keys in one table only one is tried.
        name = repr((guard, kind_of(problem)))
        guards[name] = guard
        entries[name].append(entry)
    exact = [
        (make.all_of([*guard, _at_most(entries[name][-1][0])]), _table("Equality", entries[name]))
        for name, guard in guards.items()
    ]
    return make.rows("Problem", exact + ranges)


def _table(kind: str, entries: Sequence[tuple[Size, int, float]]) -> Record:
    marker = make.predicate("EqualityMatching" if kind == "Equality" else "TruePred")
    return make.rows("Problem", [(marker, make.matching(kind, entries))])


def _within(row: Row) -> list[Record]:
    first = row.problem.size
    return [
        *(make.predicate("SizeEqual", index=axis, value=first[axis]) for axis in (0, 2, 3)),
        make.predicate("SizeGreaterThan", index=1, value=first[1] - 1),
        make.predicate("SizeLessThan", index=1, value=last_n(row) + 1),
    ]


def _at_most(size: Size) -> Record:
    """In a table's order. For a larger key, 6.4 reads past the end of an Equality table, and may crash."""
    equal = [make.predicate("SizeEqual", index=axis, value=value) for axis, value in enumerate(size)]
    below = [
        make.all_of([*equal[:axis], make.predicate("SizeLessThan", index=axis, value=value)])
        for axis, value in enumerate(size)
    ]
    return make.predicate("Or", value=[*below, make.all_of(equal)])


def _guards_of(prefix: str, emulation: Emulation) -> list[Record]:
    """The problem predicates on the master's way to a shard, which are in that build's own dialect."""
    pending: list[tuple[Record, list[Record]]] = [(emulation.master_file.library, [])]
    while pending:
        node, guards = pending.pop()
        if node["type"] == "Placeholder" and node["value"] == prefix:
            return guards
        pending += [(child, guards) for child in node.get("map", {}).values()]
        for row in node.get("rows", []):
            pending.append(
                (row["library"], [*guards, row["predicate"]] if node["type"] == "Problem" else guards)
            )
    raise GemmtuneError(f"{emulation.master}: no placeholder leads to {prefix}")
