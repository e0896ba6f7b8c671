"""Where in upstream's tree the timed GPU's new files go."""

from itertools import chain, count
from pathlib import Path

from gemmtune.io import yamlio
from gemmtune.library import LogicFile
from gemmtune.library.files.logic import SIZE_ORDER
from gemmtune.library.files.logic_text import LogicText
from gemmtune.library.tools.logic_tree import KIND_FOLDERS, LogicTree
from gemmtune.results.run import Run
from gemmtune.vendors.amd.emulation import Emulation, emulation_of, once_a_run
from gemmtune.vendors.amd.tables.upstream.own_files import OwnFiles
from gemmtune.vendors.amd.tables.upstream.sources import Sources

_INDEX_ORDERS = {"Equality": SIZE_ORDER, "GridBased": SIZE_ORDER, "Range": list(range(8))}
_FOLDER_NAMES = {"Prediction": "Origami"}


class Placement:
    def __init__(self, root: Path, emulation: Emulation, general_files: bool) -> None:
        self.tree = LogicTree(root)
        self.entry_of = Sources(self.tree, emulation.master.parent).entry_of
        self.device = emulation.selector.device
        self._files = OwnFiles(emulation, general_files)
        self._chip_label = f"_id{self.device.chip_id:x}" * self._files.is_other_chip
        self._of_arch = [each for each in self.tree.outlines if each.architecture == self.device.arch]
        self._own = [each for each in self._of_arch if self._owns(each)]
        self._taken: set[Path] = set()

    def _owns(self, logic: LogicFile) -> bool:
        return logic.architecture == self.device.arch and self._files.owns(logic.cu_count, logic.chip_ids)

    def may_change(self, logic: LogicFile) -> bool:
        return self._owns(logic) and self._files.may_change(logic.cu_count, logic.chip_ids)

    def blank(self, like: LogicFile, kind: str, in_its_shard: bool = False) -> LogicFile:
        """An empty file of this GPU, with the form, problem type and defaults of `like`."""
        if in_its_shard:
            return self._blank(like, kind, like.cu_count)
        counted = self._blank(like, kind, self.device.cus)
        # A shard with this count would hide a general row.
        is_general = self._files.changes_general and counted.shard_name not in self.tree.shards
        return self._blank(like, kind, None) if is_general else counted

    def _blank(self, like: LogicFile, kind: str, cu_count: int | None) -> LogicFile:
        neighbour = self._neighbour(like, cu_count)
        chip = [f"Device {self.device.chip_id:x}"] if self._files.is_other_chip else None
        entries = {key: value for key, value in like.entries.items() if key not in ("Library", "UseKdTree")}
        entries |= {
            "ScheduleName": neighbour.entries.get("ScheduleName"),
            "ArchitectureName": self.device.arch,
            "CUCount": cu_count,
            "DeviceNames": chip or neighbour.entries.get("DeviceNames"),
            "Solutions": [],
            "IndexOrder": _INDEX_ORDERS.get(kind),
            "ExactLogic": [] if kind in _INDEX_ORDERS else None,
            "LibraryType": kind,
        }
        return LogicFile(entries).in_form(like.form)

    def _neighbour(self, like: LogicFile, cu_count: int | None) -> LogicFile:
        """The file that a new one goes beside."""
        own = sorted([like] * self._owns(like) + self._own, key=lambda each: each.cu_count != cu_count)
        return next(iter(own or [like] * (like.architecture == self.device.arch) or self._of_arch), like)

    def text(self, logic: LogicFile) -> LogicText:
        return LogicText(logic, self.tree.build_defaults)

    def new_text(self, like: LogicFile, blank: LogicFile, suffix: str = "") -> LogicText:
        """At a free path in the tree. Reviewers and upstream's checks go by its folder."""
        stem, extension, compression = Path(like.source).name.rpartition(".y")
        folder = self._folder(self._neighbour(like, blank.cu_count), blank.kind)
        # A build for one chip or CU count leaves out each general file that one of its own is named after.
        label = self._chip_label + f"_{blank.cu_count}cu" * bool(blank.cu_count)
        name = f"{stem.removesuffix(label)}{suffix}{label}"
        endings = chain([""], (f"_Tuned{n}" for n in count(1)))
        paths = (folder / f"{name}{ending}{extension}{compression}" for ending in endings)
        path = next(path for path in paths if path not in self._taken and not path.exists())
        self._taken.add(path)
        text = yamlio.dumps(blank.document).encode()
        return LogicText(LogicFile(blank.document, path), self.tree.build_defaults, text)

    def forget_new_paths(self) -> None:
        self._taken.clear()

    def _folder(self, neighbour: LogicFile, kind: str) -> Path:
        folder = self.tree.relative(neighbour).parent
        of_kind = next((f for f in (folder, *folder.parents) if f.name.lower() in KIND_FOLDERS), None)
        folder = of_kind.parent if of_kind else folder
        if not self._owns(neighbour):
            cus = f"_{self.device.cus}cu" * (not self._files.is_largest)
            folder = folder.parent / f"{self.device.arch}{self._chip_label}{cus}"
        return self.tree.root / folder / (_FOLDER_NAMES.get(kind, kind) if of_kind else "")


@once_a_run
def placement_of(run: Run) -> Placement | None:
    """None without `logic`."""
    root = run.config.logic
    return Placement(root, emulation_of(run), run.config.general_files) if root else None
