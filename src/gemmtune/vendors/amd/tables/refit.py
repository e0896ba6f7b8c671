"""A fitted change to an installed table, as data. Solutions are named by their compiled indices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gemmtune.library.files.records import Record
from gemmtune.vendors.amd.tables.installed import InstalledTable
from gemmtune.vendors.amd.tables.repoint import PointedRow, RowKey


@dataclass(frozen=True)
class Refit:
    kind: str  # as it is scored. A table that is to stay as it is gets Range rows in front
    table: InstalledTable
    node: Record
    guard: Record  # the predicate of its row in the shard
    grid: Mapping[RowKey, PointedRow] = field(default_factory=dict)
    pins: Mapping[RowKey, int] = field(default_factory=dict)  # measured sizes that are to keep their pick

    @property
    def form(self) -> str:
        """The kind of table that is written."""
        return str(self.node.get("distance", self.node["type"]))

    @property
    def replaces(self) -> bool:
        """Whether it takes the installed table's place. If not, that table answers behind it."""
        return self.form == self.table.node.kind

    @property
    def ranges(self) -> list[tuple[RowKey, int]]:
        rows = self.node["table"] if self.form == "Range" else []
        return [(tuple(row["key"]), row["index"]) for row in rows]

    @property
    def indices(self) -> list[int]:
        listed = (row if type(row) is int else row["index"] for row in self.node["table"])
        return sorted({*listed, *self.pins.values()})
