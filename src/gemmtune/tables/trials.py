"""What the fit step hands to the score step."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from gemmtune.files import write_json
from gemmtune.problems.problem import Problem
from gemmtune.run import WORK

TRIALS = WORK / "tables" / "trials.json"


class Trial(NamedTuple):
    """What a table answered for a problem that was kept out of its fitting."""

    problem: Problem
    choices: tuple[str, ...]


@dataclass
class FamilyTrials:
    by_kind: dict[str, list[Trial]] = field(default_factory=dict)
    range_probes: list[Problem] = field(default_factory=list)  # token counts timed only to score the Range


def write_trials(families: dict[str, FamilyTrials]) -> None:
    write_json(TRIALS, {family: vars(trials) for family, trials in families.items()})


def read_trials() -> dict[str, FamilyTrials]:
    return {
        family: FamilyTrials(
            {
                kind: [Trial(Problem(*cells), tuple(names)) for cells, names in trials]
                for kind, trials in stored["by_kind"].items()
            },
            [Problem(*cells) for cells in stored["range_probes"]],
        )
        for family, stored in json.loads(TRIALS.read_bytes()).items()
    }
