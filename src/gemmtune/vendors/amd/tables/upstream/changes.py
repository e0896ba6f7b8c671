"""Changed logic files as something to review: a patch, incremental files and a summary."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_bytes, write_text
from gemmtune.io.wording import counted
from gemmtune.library import Device, LogicFile, read_logic, write_logic
from gemmtune.library.files.logic import LogicRow
from gemmtune.library.selection.device import BASE_GFX950_CHIP_ID
from gemmtune.library.tools.logic_tree import LogicTree

PATCH, INCREMENTAL, SUMMARY = "change.patch", "incremental", "README.md"


class Change(NamedTuple):
    files: Sequence[Path]  # in the tree
    findings: Sequence[str]  # lines of Markdown: the gains, and the picks that change


def write_change(tree: LogicTree, source: Path, change: Change, folder: Path, device: Device) -> str:
    """The files' new contents are below `source`. Returns the totals in words."""
    patch = b""
    table = ["| File | Rows added | Rows changed | Solutions added | Removed |", "|---" * 5 + "|"]
    notes: dict[str, None] = {}
    totals = [0, 0, 0, 0]
    for path in sorted(change.files):
        after = read_logic(source / path)
        is_new = not (tree.root / path).exists()
        before = LogicFile(after.entries | {"Solutions": [], "ExactLogic": []}) if is_new else tree.read(path)
        patch += _unified_diff(Path(os.devnull) if is_new else tree.root / path, source / path, path)
        old_rows = set(before.rows)
        rows = [row for row in after.rows if row not in old_rows]
        added_rows = len(after.rows) - len(before.rows)
        added = len(after.solutions) - len(before.solutions)
        counts = added_rows, len(rows) - added_rows, max(added, 0), max(-added, 0)
        totals = [total + number for total, number in zip(totals, counts, strict=True)]
        table.append(f"| `{path}`{' (new)' * is_new} | {' | '.join(map(str, counts))} |")
        if is_new:
            write_bytes(folder / INCREMENTAL / path, (source / path).read_bytes())
        elif rows:
            write_logic(folder / INCREMENTAL / path, _incremental(after, rows))
        else:
            notes["TensileMergeLibrary cannot remove solutions, so only the patch makes this change."] = None
        notes |= dict.fromkeys(_other_devices(after, device))
    write_bytes(folder / PATCH, patch)
    title = f"# {folder.name} for {device}"
    parts = [title, "", *table, "", *change.findings, "", *(f"- {note}" for note in notes), ""]
    write_text(folder / SUMMARY, "\n".join([*parts, *_commands(tree, folder, can_merge=not totals[-1])]))
    nouns = ("adds", "row"), ("changes", "row"), ("adds", "solution"), ("REMOVES", "solution")
    return ", ".join(f"{verb} {counted(n, noun)}" for (verb, noun), n in zip(nouns, totals, strict=True) if n)


def _unified_diff(old: Path, new: Path, name: Path) -> bytes:
    """difflib takes minutes on a large logic file, whose lines repeat."""
    labels = [os.devnull if str(old) == os.devnull else f"a/{name}\t", f"b/{name}\t"]
    command = ["diff", "--text", "-u", *(f"--label={label}" for label in labels), "--", str(old), str(new)]
    finished = subprocess.run(command, capture_output=True, check=False)
    if finished.returncode > 1:
        raise GemmtuneError(finished.stderr.decode(errors="replace").strip())
    return finished.stdout


def _incremental(logic: LogicFile, rows: Sequence[LogicRow]) -> LogicFile:
    """These rows and their solutions.

    The merge takes a solution's label to be its position, and fills gaps with defaults of its own.
    """
    positions = {old: new for new, old in enumerate(sorted({row.position for row in rows}))}
    wanted = set(rows)
    written = zip(logic.rows, logic.entries["ExactLogic"], strict=True)
    own = {
        "Solutions": [logic.solution(old) | {"SolutionIndex": new} for old, new in positions.items()],
        "ExactLogic": [
            [sizes, [positions[row.position], row.speed]] for row, (sizes, _) in written if row in wanted
        ],
    }
    return LogicFile(logic.entries | own).in_form(logic.form)


def _other_devices(logic: LogicFile, device: Device) -> list[str]:
    notes = [f"Measured on {device} alone."]
    if not logic.cu_count:
        notes.append(
            f"With `general_files`, {device.arch} devices with other CU counts get these answers too, "
            "where their own files have none."
        )
    if BASE_GFX950_CHIP_ID in logic.chip_ids:
        notes.append(
            f"By upstream's design, the other gfx950 chips fall back to {BASE_GFX950_CHIP_ID:x}'s files "
            "where their own have no answer. No logic file can exempt them."
        )
    return notes


def _commands(tree: LogicTree, folder: Path, can_merge: bool) -> list[str]:
    """Relative to the change's folder, so that it can be moved or sent."""
    incremental = folder / INCREMENTAL
    folders = sorted({path.parent.relative_to(incremental) for path in incremental.rglob("*.y*")})
    merges = []
    for each in folders:
        base = str(tree.root / each)
        merges += [shlex.join(["mkdir", "-p", base])] * (not (tree.root / each).exists())
        merges.append(shlex.join(["TensileMergeLibrary", base, f"{INCREMENTAL}/{each}", base]))
    lines = ["From this folder:", "", "```sh", f"patch -p1 -d {shlex.quote(str(tree.root))} < {PATCH}"]
    if folders and can_merge:
        lines += ["# or, with upstream's tool:", *merges]
    return [*lines, "# after the rebuild:", "gemmtune check . LIBRARY", "```", ""]
