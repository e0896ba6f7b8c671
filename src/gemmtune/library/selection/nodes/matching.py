"""The Matching node: a table of sizes, and a rule for finding a problem in it."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby

import msgspec

from gemmtune.io.errors import GemmtuneError
from gemmtune.library.files.logic import DISTANCE_NAMES
from gemmtune.library.files.records import LIST, Record, having, one_of
from gemmtune.library.selection.features import PROPERTIES, SIZES, read_features
from gemmtune.library.selection.nodes.base import NODES, Shard, Single
from gemmtune.library.selection.nodes.distances import DISTANCES, TableKey, nearest
from gemmtune.library.selection.nodes.grid import Grid
from gemmtune.library.selection.nodes.kd_tree import KdTree
from gemmtune.library.selection.nodes.row_order import loaded_order
from gemmtune.library.selection.posed import Mode, Posed
from gemmtune.library.selection.query import Choice, Node, Query, TableRow
from gemmtune.library.selection.solution import Solution

UNBOUNDED = -1
KD_TREE = "a grid has UseKdTree, and its search follows a change that upstream has not merged"
_KEY_LENGTHS = {"GridBased": (4,), "JSD": (3,), "Range": (2, 4, 6, 8)}


class _StoredRow(msgspec.Struct, gc=False):
    """Tables reach 130,000 rows, too many to check one by one in Python."""

    key: TableKey
    speed: float = 0.0
    index: int | None = None
    value: Record | None = None  # a node, in place of an index


@NODES.register
class Matching(Node):
    fields = having(
        properties=LIST,
        table=LIST,
        distance=one_of(f"one of {', '.join(DISTANCE_NAMES)}", DISTANCE_NAMES),
    )

    def __init__(self, record: Record, place: str, shard: Shard) -> None:
        super().__init__(record, place)
        self.distance: str = record["distance"]
        if self.distance == "GridBased" and record.get("useKdTree"):
            self.caveat = KD_TREE
        elif self.distance == "Random":
            self.caveat = "the distance is random"
        self.properties = read_features(PROPERTIES, record["properties"], f"{place}.properties")
        length = len(self.properties)
        if not length or length not in _KEY_LENGTHS.get(self.distance, (length,)):
            raise GemmtuneError(f"{place}.properties: {self.distance} cannot use {length} properties")
        self.is_keyed_by_sizes = tuple(map(type, self.properties)) == SIZES
        self._stored = self._read_rows(shard)
        self.leaves = list(dict.fromkeys(node for _, node in self._stored))
        self.members = [solution for leaf in self.leaves if type(leaf) is Single for solution in leaf.members]

    def _read_rows(self, shard: Shard) -> list[tuple[_StoredRow, Node]]:
        place, length = f"{self.place}.table", len(self.properties)
        try:
            stored = msgspec.convert(self.record["table"], list[_StoredRow])
        except msgspec.ValidationError as error:
            cause, _, inside = str(error).partition(" - at `$")
            raise GemmtuneError(f"{place}{inside.rstrip('`')}: {cause}") from None
        single = cache(lambda index: Single(Single.write(index=index), "", shard))  # one for all its rows
        rows: list[tuple[_StoredRow, Node]] = []
        for number, row in enumerate(stored):
            if len(row.key) != length:
                raise GemmtuneError(f"{place}[{number}]: key must be a list of {length} integers")
            if row.index is None:
                if row.value is None:
                    raise GemmtuneError(f"{place}[{number}]: the key index is missing")
                rows.append((row, shard.read_node(row.value, f"{place}[{number}].value")))
            elif row.index in shard.solutions:
                rows.append((row, single(row.index)))
            else:
                shard.note_missing(row.index, f"{place}[{number}]")
        return rows

    @cached_property
    def rows(self) -> list[TableRow]:
        """As upstream's loader leaves them: by key, and among equal keys the fastest first."""
        rows = [TableRow(row.key, row.speed, node) for row, node in self._stored]
        return [rows[place] for place in loaded_order([(*row.key, -row.speed) for row in rows])]

    @cached_property
    def keys(self) -> list[TableKey]:
        return [row.key for row in self.rows]

    @cached_property
    def rows_by_key(self) -> dict[TableKey, list[TableRow]]:
        """An Equality or a Range table tries only the first row with a key."""
        return {key: list(rows) for key, rows in groupby(self.rows, lambda row: row.key)}

    def is_tied(self, key: TableKey) -> bool:
        """Whether the loader's sort decides which solution comes first."""
        first, *rest = self.rows_by_key[key]
        return any(row.speed == first.speed and row.node is not first.node for row in rest)

    @property
    def kind(self) -> str:
        return self.distance

    def children(self) -> Iterable[tuple[None, Node]]:
        return [(None, leaf) for leaf in self.leaves if type(leaf) is not Single]

    def key_of(self, query: Query) -> TableKey:
        return query.problem[:4] if self.is_keyed_by_sizes else tuple(each(query) for each in self.properties)

    def specialise(self, example: Posed) -> bool:
        """Whether any row could serve these traits. If none can, a search would walk the whole table."""
        return any(type(leaf) is not Single for leaf in self.leaves) or any(
            example.traits[solution.predicate] is not None for solution in self.members
        )

    def top(self, query: Query, count: int) -> list[Choice]:
        key = self.key_of(query)
        if self.distance == "GridBased":
            if not query.is_worth_searching(self):
                return []
            rows = self._kd_tree.rows(key, count) if self.caveat == KD_TREE and key[2] == 1 else []
            found = [*dict.fromkeys(filter(None, (query.usable(self.rows[row]) for row in rows)))]
            found = found or self._grid.search(key, count, query.usable, query.traits.options.fold_batch)
            return [Choice(solution, "GridBased", self.caveat) for solution in found]
        if self.distance in DISTANCES:
            is_naive = query.traits.options.naive_search
            solution = nearest(DISTANCES[self.distance], self.rows, key, query.usable, is_naive)
        else:
            found_key = key if self.distance == "Equality" else self._range_holding(key)
            solution = query.usable(self.rows_by_key[found_key][0]) if found_key in self.rows_by_key else None
        return [Choice(solution, self.distance, self.caveat)] if solution else []

    def all(self, query: Query, mode: Mode) -> Iterator[Solution]:
        for leaf in self.leaves:
            yield from leaf.all(query, mode)

    @cached_property
    def _grid(self) -> Grid[TableRow]:
        return Grid(self.keys, self.rows, list({row.node: row for row in self.rows}.values()))

    @cached_property
    def _kd_tree(self) -> KdTree:
        return KdTree(self.keys)

    def _range_holding(self, key: TableKey) -> TableKey | None:
        sizes = key[::2]
        for bounds in self.keys:
            if bounds[0] > sizes[0]:
                break
            if not 0 <= bounds[1] < sizes[0] and all(
                low <= size and (size <= high or high == UNBOUNDED)
                for size, low, high in zip(sizes, bounds[::2], bounds[1::2], strict=True)
            ):
                return bounds
        return None

    def __str__(self) -> str:
        return f"{self.distance} table of {len(self._stored)} rows"
