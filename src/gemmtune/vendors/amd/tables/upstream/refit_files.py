"""A refit as changed and new files of upstream's logic tree."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gemmtune.io.errors import GemmtuneError
from gemmtune.library import LogicFile, write_logic
from gemmtune.library.files.logic_text import LogicText
from gemmtune.tables.target import GRID, MLP, PREDICTION, RANGE
from gemmtune.vendors.amd.tables.refit import Refit
from gemmtune.vendors.amd.tables.upstream.placement import Placement


def write_logic_files(refit: Refit, placement: Placement, folder: Path) -> list[Path]:
    """At their paths in the tree. No two refits write one file, so each can be taken without the others."""
    files = _RefitFiles(refit, placement)
    if refit.form == MLP:
        logic = files.mlp()
        write_logic(path := folder / placement.tree.relative(logic), logic)
        return [path]
    if files.is_in_place:
        texts = list(files.grid() if refit.form == GRID else files.pruned())
    else:
        texts = [files.ranges() if refit.form == RANGE else files.copy()]
    if refit.pins:
        texts.append(files.new_table("Equality", f"_TunedPins{refit.kind}", refit.pins.items()))
    changed = {folder / placement.tree.relative(text.logic): text for text in texts if text.changed}
    for path, text in changed.items():
        text.write(path)
    return list(changed)


class _RefitFiles:
    def __init__(self, refit: Refit, placement: Placement) -> None:
        self.refit, self.placement = refit, placement
        self.example = self.source(refit.indices[0])[0]
        self.is_in_place = refit.replaces and placement.may_change(self.example)

    def source(self, index: int) -> tuple[LogicFile, int]:
        entry = self.placement.entry_of(self.refit.table.shard.solutions[index])
        return entry.logic, entry.position

    def texts(self) -> list[LogicText]:
        """Of the installed table."""
        files = self.placement.tree.files_of(self.example.shard_name)
        return [self.placement.text(file) for file in files if file.kind == self.refit.form]

    def grid(self) -> list[LogicText]:
        texts = self.texts()
        places: dict[Sequence[int], list[tuple[LogicText, int, int]]] = {}
        for text in texts:
            for number, (key, position, _) in enumerate(text.logic.rows):
                places.setdefault(key, []).append((text, number, position))
        for key, (index, origin, is_repointed) in sorted(self.refit.grid.items()):
            if origin not in places:
                raise GemmtuneError(f"{self.example.source}: lacks the installed grid's row {list(origin)}")
            # Rows that share a key all get the solution that answers now, as a new row may shuffle them.
            is_pointed = is_repointed or len(places[origin]) > 1
            for text, number, position in places[origin][: None if key == origin else 1]:
                position = text.adopt(*self.source(index)) if is_pointed else position
                if key != origin:
                    text.append_row(key, position, 0.0)
                elif is_pointed:
                    text.point_row(number, position)
        return texts

    def pruned(self) -> Iterator[LogicText]:
        members = {each.index for each in self.refit.table.node.members}
        dropped = [self.source(index) for index in members.difference(self.refit.node["table"])]
        for text in self.texts():
            text.drop_solutions([position for file, position in dropped if file is text.logic])
            yield text

    def copy(self) -> LogicText:
        """The whole changed table, in this GPU's own shard, which is asked before the general one."""
        rows = ((key, row.solution_index) for key, row in sorted(self.refit.grid.items()))
        text = self.new_table(self.refit.form, "_Tuned", rows)
        for index in self.refit.node["table"] if self.refit.form == PREDICTION else ():
            text.adopt(*self.source(index))
        return text

    def ranges(self) -> LogicText:
        """Always a new file: TensileMergeLibrary copies that, but cuts the keys of one that it merges."""
        return self.new_table(RANGE, f"_Tuned{self.refit.kind}", self.refit.ranges)

    def new_table(self, kind: str, suffix: str, rows: Iterable[tuple[Sequence[int], int]]) -> LogicText:
        blank = self.placement.blank(self.example, kind, in_its_shard=self.is_in_place)
        text = self.placement.new_text(self.example, blank, suffix)
        for key, index in rows:
            text.append_row(key, text.adopt(*self.source(index)), 0.0)
        return text

    def mlp(self) -> LogicFile:
        """Its metric puts it in a shard of its own, in front, which selection method 1 opens."""
        node, solutions = self.refit.node, self.refit.table.shard.solutions
        text = self.new_table(MLP, "_TunedMLP", [])
        entries = [text.copy_of(*self.source(index), solutions[index].logic_index) for index in node["table"]]
        library = {"table": [0, len(entries)], "mlp": node["mlp"], "problemFeatures": node["problemFeatures"]}
        own = {"Solutions": entries, "Library": library, "PerfMetric": "ExperimentalMLP"}
        return LogicFile(text.logic.entries | own, text.logic.path)
