"""What gemmtune cannot emulate of the library or its logic, found before any timing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.wording import counted
from gemmtune.library import Library
from gemmtune.library.files.logic import KINDS
from gemmtune.library.selection.nodes.matching import KD_TREE
from gemmtune.library.tools.logic_tree import LogicTree
from gemmtune.problems.problem import Problem
from gemmtune.results.config import Config
from gemmtune.results.records import Provenance
from gemmtune.vendors.amd.emulation import Emulation, library_folder
from gemmtune.vendors.amd.hipblaslt.tables import selector_for


def describe_unknowns(config: Config, provenance: Provenance, problems: Sequence[Problem]) -> Iterator[str]:
    if not (folder := library_folder(config, provenance)):
        return
    try:
        library = Emulation(folder, provenance).library
    except GemmtuneError as error:
        yield f"{error}. There will be no overlay, and no changes for upstream's tree."
        return
    yield from _dependent(library, provenance, problems, "a refitted table, an overlay row or a logic row")
    if config.logic:
        try:
            yield from _in_tree(config.logic, provenance, problems)
        except GemmtuneError as error:
            yield f"{error}. There will be no changes for upstream's tree."


def _in_tree(root: Path, provenance: Provenance, problems: Sequence[Problem]) -> Iterator[str]:
    tree = LogicTree(root)
    for each in tree.outlines:
        if each.architecture == provenance.arch and each.kind not in KINDS:
            yield f"{each.source}: gemmtune does not know {each.kind} tables, and leaves this one as it is."
    yield from _dependent(
        tree.library(provenance.arch), provenance, problems, "a refitted table or a logic row"
    )


def _dependent(
    library: Library, provenance: Provenance, problems: Sequence[Problem], cost: str
) -> Iterator[str]:
    for cause, dependent in selector_for(library, provenance).unknowns(problems).items():
        some = f"{counted(len(dependent), 'problem')}, such as {dependent[0].label},"
        effect = (
            "may have other picks than the emulated ones" if cause == KD_TREE else f"may go without {cost}"
        )
        yield f"{cause}. {some} {effect}."
