"""Progress lines for a stage."""

import logging
import time

from gemmtune.io.wording import rough_duration

logger = logging.getLogger(__name__)

_INTERVAL_S = 5
# The estimates count as if they had held for this share of the stage. A worker's start and a batch's
# load fall on the first few tasks, and would otherwise be multiplied by all the rest.
_TRUSTED_SHARE = 0.1


class Progress:
    """Says how far a stage is. The time left scales the estimates by how they have held so far."""

    def __init__(self, title: str, units: str, costs_s: list[float], ends_at: float) -> None:
        self._title, self._units, self._costs_s, self._ends_at = title, units, costs_s, ends_at
        self._started = self._shown = time.time()
        self.done = self.skipped = 0

    def advance(self, *, skipped: bool = False) -> None:
        self.done += 1
        self.skipped += skipped
        now = time.time()
        finished = self.done == len(self._costs_s)
        if finished or now - self._shown >= _INTERVAL_S:
            self._shown, elapsed_s = now, now - self._started
            trusted_s = _TRUSTED_SHARE * sum(self._costs_s)
            slowdown = (elapsed_s + trusted_s) / (sum(self._costs_s[: self.done]) + trusted_s)
            left_s = slowdown * sum(self._costs_s[self.done :])
            left = f"about {rough_duration(max(0, min(left_s, self._ends_at - now)))} left"
            state = f"took {rough_duration(elapsed_s)}" if finished else left
            logger.info("%s: %d of %d %s, %s", self._title, self.done, len(self._costs_s), self._units, state)
