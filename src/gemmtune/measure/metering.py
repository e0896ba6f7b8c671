"""A launch's time at the power limit, from a short turn and the power that was drawn during it.

The clock follows a kernel's hunger slowly, and swings by several percent as it does. Scaling by the power
takes out both effects.
"""

import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from gemmtune.measure.protocol import Job, PowerMeter, Rig
from gemmtune.problems.problem import moved_bytes

_LEAD_IN_TURNS = 6
_NEAR_THE_LIMIT = 1.1  # after a rest the device draws far more, where the meter's scaling does not hold


class _Turn(NamedTuple):
    time_us: float
    power_share: float
    speed_share: float
    clock_share: float


def times_at_limit_us(
    rig: Rig, meter: PowerMeter, turns: Sequence[Job], is_settled: Callable[[list[float]], bool]
) -> list[float] | None:
    """Of the turns, until their times settle the question. None if one was refused, or missed twice."""
    for _ in range(_LEAD_IN_TURNS):
        if (lead_in := _take(rig, meter, turns[0])) is None:
            return None
        if lead_in.power_share <= _NEAR_THE_LIMIT:
            break
    taken = []
    for turn in turns:
        if (each := _take(rig, meter, turn)) is None:
            return None
        taken.append(each)
        if is_settled(_scaled_us(taken)):
            break
    return _scaled_us(taken)


def _scaled_us(taken: Sequence[_Turn]) -> list[float]:
    # Spare power speeds a kernel up only until the clock is at its top.
    least = min(each.clock_share for each in taken)
    return [each.time_us * max(each.speed_share, least) for each in taken]


def _take(rig: Rig, meter: PowerMeter, turn: Job) -> _Turn | None:
    for _ in range(2):
        (time_us,) = rig.time_us([turn])
        ended_at = time.time()
        if time_us and (shares := meter.power_shares(ended_at - time_us / 1e6, ended_at)):
            share, flops_per_byte = fmean(shares), rig.problem.flops / moved_bytes(rig.problem)
            return _Turn(time_us, share, meter.speed_share(share, flops_per_byte), meter.clock_share())
    return None
