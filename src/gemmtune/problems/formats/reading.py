"""What the readers share."""

from typing import NamedTuple

from gemmtune.problems.workload import Workload


class Options(NamedTuple):
    default_dtype: str = "bf16"
    layout: str | None = None  # blas or linear, if the user said


class Reading(NamedTuple):
    how: str  # the format and the layout taken, for the user to check
    workload: Workload
