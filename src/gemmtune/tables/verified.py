"""What passed the gate, in the forms that the ways of shipping need. Paths are within the run's directory."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gemmtune.files import write_json
from gemmtune.problems.problem import Problem
from gemmtune.run import WORK

VERIFIED = WORK / "tables" / "verified"
SHARDS = VERIFIED / "shards"
_RANGES = VERIFIED / "ranges.json"


class TokenRange(NamedTuple):
    """A solution for every n from `n_low` to `n_high`, both included. Exact sizes take precedence."""

    problem: Problem  # at n_high; `spans.with_tokens` gives it at another n
    n_low: int
    n_high: int
    solution: str
    workspace_bytes: int  # an upper estimate, at n_high


def verified_ranges() -> list[TokenRange]:
    """The intervals of Range tables that passed, without those that merely keep the pick or lost a probe."""
    stored = json.loads(_RANGES.read_bytes()) if _RANGES.exists() else []
    return [TokenRange(Problem(*cells), *rest) for cells, *rest in stored]


def write_ranges(ranges: Iterable[TokenRange]) -> None:
    write_json(_RANGES, list(ranges))


def verified_shards() -> list[Path]:
    """For hipBLASLt, replacements for the installed shards of the same names, with the passed tables."""
    return sorted(SHARDS.glob("*.dat"))
