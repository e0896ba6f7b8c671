"""Which logic is the timed GPU's own, and whether a table can be replaced for that GPU alone.

Upstream's general files are the largest part's and the base chip's, and other GPUs fall back to them. A file
with a CU count serves no other count, but its shard is asked before every general one.
"""

import re
from collections.abc import Iterable, Sequence

from gemmtune.library import Solution
from gemmtune.library.selection.device import BASE_GFX950_CHIP_ID, USUAL_CUS
from gemmtune.library.selection.nodes.base import Shard
from gemmtune.library.selection.predicates.hardware import CUCount, PciChipId
from gemmtune.problems.problem import Problem
from gemmtune.vendors.amd.emulation import Emulation
from gemmtune.vendors.amd.tables.installed import InstalledTable


class OwnFiles:
    def __init__(self, emulation: Emulation, general_files: bool) -> None:
        self._emulation = emulation
        self.device = device = emulation.selector.device
        self.is_other_chip = device.chip_id != BASE_GFX950_CHIP_ID and any(
            "_ID" in shard for shard in emulation.shard_order
        )
        usual = USUAL_CUS.get(device.arch, device.cus)
        # HIP counts the CUs of an RDNA part in pairs.
        self.is_largest = device.cus == usual or (device.arch.startswith("gfx1") and 2 * device.cus == usual)
        self.changes_general = general_files and self.is_largest

    def owns(self, cu_count: int | None, chip_ids: Sequence[int]) -> bool:
        if self.is_other_chip:
            has_chip = [*chip_ids] == [self.device.chip_id]
        else:
            has_chip = not chip_ids or BASE_GFX950_CHIP_ID in chip_ids
        return has_chip and (cu_count == self.device.cus or (not cu_count and self.is_largest))

    def may_change(self, cu_count: int | None, chip_ids: Sequence[int]) -> bool:
        return self.owns(cu_count, chip_ids) and (bool(cu_count) or self.changes_general)

    def why_irreplaceable(
        self, table: InstalledTable, example: Problem, winners: Iterable[Solution]
    ) -> str | None:
        """None if the table can be changed where it is, or copied into a shard of this GPU's own."""
        hardware = _hardware(table.shard)
        if self.may_change(*hardware):
            return None
        if not self.is_largest:
            # On such a part a general solution is launched without its XCC mapping, and a copy with it.
            return "it is a larger GPU's"
        if not self._would_hide(table, example, winners):
            return None
        hint = " (`general_files: true` changes it for all)" * self.owns(*hardware)
        return f"it serves other GPUs too{hint}, and a copy for this one would hide rows that come before it"

    def _would_hide(self, table: InstalledTable, example: Problem, winners: Iterable[Solution]) -> bool:
        order, name = self._emulation.shard_order, table.shard.name
        if name not in order or table.parent.rows[0][1] is not table.node:
            return True
        earlier = order[: order.index(name)]
        ahead = [each for each in self._emulation.shards_of_type(example) if each.name in earlier]
        if not all(self.may_change(*_hardware(each)) for each in ahead):
            return True
        # Among one GPU's shards, the shorter name comes first.
        types = {_type_name(each) for each in (*(s.name for s in ahead), *(w.shard for w in winners))}
        return any(len(each) >= len(_type_name(name)) for each in types - {_type_name(name)})


def _hardware(shard: Shard) -> tuple[int | None, list[int]]:
    parts = [*next(iter(shard.solutions.values())).hardware_predicate.walk()]
    counts = (part.value for part in parts if isinstance(part, CUCount))
    return next(counts, None), [part.value for part in parts if isinstance(part, PciChipId)]


def _type_name(shard: str) -> str:
    return re.split(r"_(?:CU\d|ID[\da-f]|gfx|fallback)", shard)[0]
