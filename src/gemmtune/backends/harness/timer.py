"""Timing with device events, with the host's launch cost kept out."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gemmtune.backends.harness.buffers import Buffer
from gemmtune.backends.protocol import RefusedError, Runtime

_CHUNK_JOBS = 24
_ATTEMPTS = 3
_MAX_GATE_FILLS = 100


class Job(NamedTuple):
    timed: Callable[[], None]
    warm_up: Callable[[], None] | None = None


class Timer:
    """Queues jobs behind a stretch of busy work, the gate, so that the device never waits for the host."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._events = [(runtime.create_event(), runtime.create_event()) for _ in range(_CHUNK_JOBS)]
        self._gate = Buffer(runtime)
        self._fill_us = math.inf
        self._host_us_per_job = 50.0
        if runtime.asynchronous:
            self._gate.reserve(2 * runtime.cache_bytes)
            self._fill_us = max(1.0, min(self._fill_time_us() for _ in range(3)))

    def time_us(self, jobs: Sequence[Job]) -> list[float | None]:
        """Each job's duration, or None if the library refused it."""
        times_us: list[float | None] = [None] * len(jobs)
        pending = list(range(len(jobs)))
        for attempt in range(_ATTEMPTS):
            overtaken = []
            for start in range(0, len(pending), _CHUNK_JOBS):
                chunk = pending[start : start + _CHUNK_JOBS]
                results = self._time_chunk([jobs[number] for number in chunk], gate_factor=1.5 * 3**attempt)
                for number, (time_us, waited_for_host) in zip(chunk, results, strict=True):
                    times_us[number] = time_us
                    if waited_for_host:
                        overtaken.append(number)
            pending = overtaken
        return times_us

    def _time_chunk(self, jobs: Sequence[Job], gate_factor: float) -> list[tuple[float | None, bool]]:
        runtime = self._runtime
        gate_us = gate_factor * self._host_us_per_job * len(jobs)
        for _ in range(min(_MAX_GATE_FILLS, math.ceil(gate_us / self._fill_us))):
            self._fill_gate()
        overtaken: list[bool | None] = []
        host_us = []
        for job, (start, stop) in zip(jobs, self._events, strict=False):
            began = time.perf_counter()
            try:
                if job.warm_up:
                    job.warm_up()
                runtime.record(start)
                job.timed()
            except RefusedError:
                overtaken.append(None)
                continue
            runtime.record(stop)
            # A start that has passed already means the device caught up, as it does when a kernel loads.
            overtaken.append(runtime.asynchronous and runtime.reached(start))
            host_us.append(1e6 * (time.perf_counter() - began))
        runtime.synchronize()
        if host_us:
            self._host_us_per_job = min(200.0, sorted(host_us)[len(host_us) // 2])
        return [
            (None, False) if late is None else (runtime.elapsed_us(*events), late)
            for late, events in zip(overtaken, self._events, strict=False)
        ]

    def _fill_gate(self) -> None:
        self._runtime.fill(self._gate.address, 0, self._gate.size_bytes)

    def _fill_time_us(self) -> float:
        start, stop = self._events[0]
        self._fill_gate()
        self._runtime.record(start)
        self._fill_gate()
        self._runtime.record(stop)
        self._runtime.synchronize()
        return self._runtime.elapsed_us(start, stop)
