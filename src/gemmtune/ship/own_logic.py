"""The regenerated tables of a library that has no upstream build: cuBLASLt, the CPU, or a recording's."""

import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gemmtune.library import load_library
from gemmtune.library.files.problem_type import OWN_ATTRIBUTES
from gemmtune.problems.problem import unsupported
from gemmtune.results.run import LOGIC, RESULTS, SELECTION, Run, read_scores
from gemmtune.results.verified import passed_tables
from gemmtune.ship.route import Shipment, published
from gemmtune.ship.rows import Winners, winner_of


def describe_passed(tables: Iterable[dict[str, Any]]) -> list[str]:
    return [
        f"The {table['kind']} table for {table['family']} passed on unseen sizes, "
        + ("and changes untuned ones." if table["active"] else "but a better one answers in its place.")
        for table in tables
    ]


def copy_logic(files: Iterable[str], destination: Path) -> None:
    """`files` are relative to results/."""
    for name in files:
        target = destination / (RESULTS / name).relative_to(LOGIC)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(RESULTS / name, target)


def write_tables(run: Run, destination: Path) -> Shipment:
    passed = passed_tables()
    exact_files = read_scores().get("exact_files", [])
    copy_logic([*exact_files, *(name for table in passed for name in table["files"])], destination)
    winners = [outcome for outcome in run.outcomes if outcome.ships]
    reasons = ((each.problem, unsupported(each.problem, OWN_ATTRIBUTES)) for each in winners)
    served, left_out = [], {problem: reason for problem, reason in reasons if reason}
    if not destination.exists():
        return Shipment(left_out=left_out)
    selector = load_library(destination).selector(None, run.provenance.cus or None)
    for outcome in (each for each in winners if each.problem not in left_out):
        if (pick := selector.pick(outcome.problem)) and pick.name == winner_of(outcome).name:
            served.append(outcome)
        else:
            left_out[outcome.problem] = "it shares a row with another problem, or is outside `max_kernels`"
    notes = [
        "No installed library reads these tables. A program of your own can, with this command or with "
        "gemmtune.library.load_library.",
        *describe_passed(passed),
    ]
    if not (served or passed):
        return Shipment(left_out=left_out)
    line = shlex.join(["gemmtune", "select", str(published(destination)), str(SELECTION.absolute())])
    verified = "read back by selecting from these files" if served else "scored on unseen sizes"
    return Shipment(served, verified, [line], notes, left_out)


class OwnLogicRoute:
    name, title = "logic", "Logic files"

    def write(self, winners: Winners, folder: Path) -> Shipment:
        return write_tables(winners.run, folder / "logic")
