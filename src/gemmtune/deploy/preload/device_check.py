"""Asks the real cuBLASLt for its picks, in a fresh process that has the preload library and its table."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gemmtune.backends.cublaslt import open_library, worker_environment
from gemmtune.backends.protocol import Extras
from gemmtune.deploy.preload.table import Entry
from gemmtune.errors import GemmtuneError
from gemmtune.problems.problem import Problem
from gemmtune.tables.spans import with_tokens


def unserved(entries: Sequence[Entry], loader_lists: Mapping[str, str], table: Path) -> set[Entry]:
    """The entries that are not the heuristic's first answer at both ends of their token range."""
    environment = worker_environment(os.environ, None) | {"GEMMTUNE_TABLE": str(table), "GEMMTUNE_REPORT": ""}
    for name, first in loader_lists.items():
        environment[name] = ":".join(filter(None, [first, environment.get(name)]))
    asked = [(entry, n) for entry in entries for n in {entry.first_n, entry.last_n}]
    picks = ask_picks([with_tokens(entry.problem, n) for entry, n in asked], environment)
    return {entry for (entry, _), pick in zip(asked, picks, strict=True) if pick != entry.solution}


def ask_picks(problems: Sequence[Problem], environment: Mapping[str, str]) -> list[str | None]:
    command = [sys.executable, "-c", f"import {__name__} as check; check.print_picks()"]
    done = subprocess.run(
        command, input=json.dumps(problems), env=environment, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        raise GemmtuneError(f"the check on the device ended with status {done.returncode}")
    picks: list[str | None] = json.loads(done.stdout)
    return picks


def print_picks() -> None:
    library = open_library(None)
    address = library.runtime.allocate(256)  # nothing is launched, so only its alignment matters
    picks = []
    for cells in json.load(sys.stdin):
        gemm = library.pose(Problem(*cells), Extras(address, address, address, address))
        pick = gemm.pick()
        picks.append(pick and pick.name)
        gemm.close()
    print(json.dumps(picks))
