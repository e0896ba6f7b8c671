"""What one way of shipping achieved."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gemmtune.outcome import Outcome
from gemmtune.problems.problem import Problem


@dataclass(frozen=True)
class Route:
    """A route with no way to turn it on has not shipped, and its notes say why."""

    name: str
    served: Sequence[Outcome] = ()  # the problems that were shown to get their winner
    verified: str = ""  # how that was shown
    lines: Sequence[str] = ()  # shell lines that turn it on
    notes: Sequence[str] = ()
    left_out: Mapping[Problem, str] = field(default_factory=dict)  # winners it cannot carry, and why

    @property
    def shipped(self) -> bool:
        return bool(self.lines)


def export(variable: str, value: object) -> str:
    return f"export {variable}={shlex.quote(str(value))}"
