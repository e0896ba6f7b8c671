"""Timing with device events, with the host's launch cost kept out."""

import time
from collections.abc import Sequence

from gemmtune.measure.protocol import Job, RefusedError, Runtime

_CHUNK_JOBS = 1024
_ATTEMPTS = 3
_LEAD_JOBS = 6  # how far the host tries to stay ahead of the device
_STALL_JOBS = 16  # a stall lets it queue this many
_LOADING_US = 1000  # a job that takes the host longer has loaded a kernel, which waits for any stall to end


class Timer:
    """Stalls the device whenever its queue runs low, so that it never waits for the host inside a sample."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._events = [(runtime.create_event(), runtime.create_event()) for _ in range(_CHUNK_JOBS)]

    def time_us(self, jobs: Sequence[Job]) -> list[float | None]:
        """Each job's duration, or None if the library refused it."""
        times_us: list[float | None] = [None] * len(jobs)
        pending = list(range(len(jobs)))
        for attempt in range(_ATTEMPTS):
            overtaken = []
            for start in range(0, len(pending), _CHUNK_JOBS):
                chunk = pending[start : start + _CHUNK_JOBS]
                results = self._time_chunk([jobs[number] for number in chunk], caution=3**attempt)
                for number, (time_us, waited_for_host) in zip(chunk, results, strict=True):
                    times_us[number] = time_us
                    if waited_for_host:
                        overtaken.append(number)
            pending = overtaken
        return times_us

    def _time_chunk(self, jobs: Sequence[Job], caution: int) -> list[tuple[float | None, bool]]:
        runtime = self._runtime
        overtaken: list[bool | None] = []
        queued: list[object] = []  # the start events since the last stall
        host_us = 50.0
        for number, (job, (start, stop)) in enumerate(zip(jobs, self._events, strict=False)):
            if runtime.asynchronous and (not queued or runtime.reached(queued[-_LEAD_JOBS:][0])):
                runtime.stall(caution * host_us * min(_STALL_JOBS, len(jobs) - number + 3))
                queued = []
            began = time.perf_counter()
            try:
                if job.prepare:
                    job.prepare()
                runtime.record(start)
                job.timed()
            except RefusedError:
                overtaken.append(None)
                continue
            runtime.record(stop)
            queued.append(start)
            # A start that has passed already means the device caught up, as it does when a kernel loads.
            overtaken.append(runtime.asynchronous and runtime.reached(start))
            if (took_us := 1e6 * (time.perf_counter() - began)) < _LOADING_US:
                host_us = min(host_us + (min(took_us, 2 * host_us) - host_us) / 4, 200)
        runtime.synchronize()
        return [
            (None, False) if late is None else (runtime.elapsed_us(*events), late)
            for late, events in zip(overtaken, self._events, strict=False)
        ]
