"""Nodes that lead to other nodes. A branch without an answer falls through to the next."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar

from gemmtune.io.errors import GemmtuneError
from gemmtune.library.files.records import (
    LIST,
    MAP,
    TEXT,
    Record,
    Registry,
    check_fields,
    having,
    map_of,
    one_of,
)
from gemmtune.library.selection.device import BASE_GFX950_CHIP_ID
from gemmtune.library.selection.nodes.base import NODES, Shard
from gemmtune.library.selection.posed import Mode, Posed
from gemmtune.library.selection.predicates.base import HARDWARE, PROBLEM, Domain, Predicate
from gemmtune.library.selection.predicates.hardware import holds_only_by_fallback
from gemmtune.library.selection.predicates.traits import TypesEqual
from gemmtune.library.selection.query import Choice, Node, Query
from gemmtune.library.selection.solution import Solution

STREAM_K_METHOD = 2
_MAX_NAME_BYTES = 255 - len(".dat.zlib")


class Rows(Node):
    fields = having(rows=LIST)
    registry: ClassVar[Registry[Predicate]]

    def __init__(self, record: Record, place: str, shard: Shard) -> None:
        super().__init__(record, place)
        self.rows: list[tuple[Predicate, Node]] = []
        for number, row in enumerate(record["rows"]):
            self.read_row(row, f"{place}.rows[{number}]", shard)

    def read_row(self, row: Record, place: str, shard: Shard) -> None:
        check_fields(row, {"predicate": MAP, "library": MAP}, place)
        predicate = Domain(self.registry, shard.leaves).read(row["predicate"], f"{place}.predicate")
        self.rows.append((predicate, shard.read_node(row["library"], f"{place}.library")))

    def children(self) -> list[tuple[Predicate, Node]]:
        return self.rows

    def specialise(self, example: Posed) -> tuple[list[tuple[Predicate, Node]], bool]:
        """The rows that these traits leave open, and whether sizes may still close some."""
        traits = example.traits
        rows = [row for row in self.rows if traits[row[0]] is not None and not is_hidden(row[0], example)]
        return rows, any(traits[predicate] for predicate, _ in rows)

    def top(self, query: Query, count: int) -> list[Choice]:
        choices: list[Choice] = []
        prediction_only = query.traits.options.prediction_only
        for predicate, child in query.open_rows(self):
            if prediction_only and predicate.tag in ("EqualityMatching", "RangeMatching"):
                query.best_may_differ = True
                continue
            choices += query.top(child, count - len(choices))
            if len(choices) >= count:
                break
        return choices

    def best(self, query: Query) -> Choice | None:
        for _, child in query.open_rows(self):
            if choice := query.best(child):
                return choice
        return None


def is_hidden(predicate: Predicate, query: Posed) -> bool:
    """Every query skips a Stream-K row, unless the selection method asks for it."""
    return predicate.tag == "ExperimentalStreamK" and query.traits.options.selection_method != STREAM_K_METHOD


@NODES.register
class Hardware(Rows):
    registry = HARDWARE

    def top(self, query: Query, count: int) -> list[Choice]:
        if query.traits.device.chip_id != BASE_GFX950_CHIP_ID:
            query.best_may_differ = True
        return super().top(query, count)

    def best(self, query: Query) -> Choice | None:
        """A row for another chip, which this one falls back to, comes last."""
        rows = sorted(query.open_rows(self), key=lambda row: holds_only_by_fallback(row[0], query))
        return next(filter(None, (query.best(child) for _, child in rows)), None)

    def all(self, query: Query, mode: Mode) -> Iterator[Solution]:
        for _, child in query.open_rows(self):
            yield from child.all(query, mode)


@NODES.register
class ProblemRows(Rows):
    tag = "Problem"
    registry = PROBLEM

    def all(self, query: Query, mode: Mode) -> Iterator[Solution]:
        for predicate, child in self.rows:
            if not (is_hidden(predicate, query) or self._cannot_support(predicate, child, query)):
                yield from child.all(query, mode)

    @staticmethod
    def _cannot_support(predicate: Predicate, child: Node, query: Query) -> bool:
        """A shard's solutions repeat its guard's types, so the support check need not load other types."""
        return (
            query.traits.is_support_check
            and isinstance(child, Placeholder)
            and any(isinstance(part, TypesEqual) and not query.holds(part) for part in predicate.conjuncts())
        )


@NODES.register
class ProblemMap(Node):
    fields = having(
        property=map_of(type=one_of("OperationIdentifier", ["OperationIdentifier"])),
        map=MAP,
    )

    def __init__(self, record: Record, place: str, shard: Shard) -> None:
        super().__init__(record, place)
        self.map = {
            key: shard.read_node(node, f"{place}.map[{key!r}]") for key, node in record["map"].items()
        }

    def children(self) -> Iterable[tuple[None, Node]]:
        return [(None, child) for child in self.map.values()]

    def top(self, query: Query, count: int) -> list[Choice]:
        child = self.map.get(query.traits.operation)
        return query.top(child, count) if child else []

    def best(self, query: Query) -> Choice | None:
        child = self.map.get(query.traits.operation)
        return query.best(child) if child else None

    def all(self, query: Query, mode: Mode) -> Iterator[Solution]:
        for operation, child in self.map.items():
            if mode is Mode.HARDWARE_ONLY or operation == query.traits.operation:
                yield from child.all(query, mode)


@NODES.register
class Placeholder(Node):
    """Stands for a shard, which is loaded on first use."""

    fields = having(value=TEXT)

    def __init__(self, record: Record, place: str, shard: Shard) -> None:
        super().__init__(record, place)
        self.name: str = check_shard_name(record["value"], place)
        if shard.open_shard is None:
            raise GemmtuneError(f"{place}: a Placeholder belongs in a master, not in a shard")
        self._open_shard = shard.open_shard

    @cached_property
    def root(self) -> Node:
        return self._open_shard(self.name, self.place).checked().root

    def top(self, query: Query, count: int) -> list[Choice]:
        return query.top(self.root, count)

    def best(self, query: Query) -> Choice | None:
        return query.best(self.root)

    def all(self, query: Query, mode: Mode) -> Iterable[Solution]:
        return self.root.all(query, mode)

    def __str__(self) -> str:
        return f"shard {self.name}"


def check_shard_name(name: str, place: str) -> str:
    """A shard lies beside its master, so its name is never a path."""
    is_plain = name.isprintable() and len(name.encode()) <= _MAX_NAME_BYTES and not set(name) & set("/\\")
    if not is_plain or name in ("", ".", ".."):
        raise GemmtuneError(f"{place}: {name[:200]!r} does not name a file in the library's folder")
    return name
