"""Asking hipBLASLt what an application would get. It reads its settings once, so each call is a process."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gemmtune.backends.harness import Harness
from gemmtune.backends.hipblaslt import open_library
from gemmtune.backends.hipblaslt.environment import OVERRIDE_VARIABLE, worker_environment
from gemmtune.backends.hipblaslt.fresh import in_fresh_process
from gemmtune.backends.protocol import Extras, RefusedError, UnsupportedProblemError
from gemmtune.problems.problem import Problem

DEFAULT_WORKSPACE_BYTES = 76 * 2**20
_ANSWER_TIMEOUT_S = 300


@dataclass(frozen=True)
class Answer:
    index: int | None  # None if the library offers nothing
    fault: str | None = None  # why the problem could not be posed, or what was wrong with its launch


def ask_library(
    problems: Sequence[Problem],
    *,
    library_folder: Path | None,
    override_file: Path | None = None,
    launch: Collection[Problem] = (),
    environment: Mapping[str, str] | None = None,
) -> list[Answer]:
    """The library's first answer to each problem. Those in `launch` also run with it, and are checked.

    `environment` adds variables. Raises GemmtuneError if the process dies or hangs.
    """
    folder = str(library_folder.absolute()) if library_folder else None
    variables = worker_environment(os.environ, folder) | dict(environment or {})
    if override_file:
        variables[OVERRIDE_VARIABLE] = str(override_file.absolute())
    arguments = (folder, list(problems), set(launch))
    return list(in_fresh_process(_answers, arguments, variables, _ANSWER_TIMEOUT_S))


def _answers(folder: str | None, problems: list[Problem], launch: set[Problem]) -> Iterator[Answer]:
    library = open_library(folder)
    harness = Harness(library, "hot")
    # A query only notes which pointers are set.
    unread = Extras(*[library.runtime.allocate(256)] * len(Extras._fields))
    for problem in problems:
        posed = problem._replace(workspace=DEFAULT_WORKSPACE_BYTES) if problem.workspace is None else problem
        index = fault = None
        try:
            with closing(library.pose(posed, unread)) as gemm:
                pick = gemm.pick()
            index = pick.solution_index if pick else None
            if pick and problem in launch:
                with closing(harness.open(posed)) as bench:
                    fault = bench.check(pick.name)
        except UnsupportedProblemError as reason:
            fault = str(reason)
        except RefusedError as status:
            fault = f"the launch was refused: {status}"
        yield Answer(index, fault)
