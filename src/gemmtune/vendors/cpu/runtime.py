"""The host as a device: memory is NumPy's, and an event is a reading of the clock."""

import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from gemmtune.measure.protocol import Conditions, PowerMeter

_ALIGNMENT_BYTES = 256
_USUAL_CACHE_KIB = 32 * 1024


class HostRuntime:
    asynchronous = False
    meter: PowerMeter | None = None
    fnuz = False

    def __init__(self) -> None:
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        self.cache_bytes = 1024 * max(
            (int(s.read_text().strip("K\n")) for s in sizes), default=_USUAL_CACHE_KIB
        )
        self._allocations: dict[int, NDArray[np.uint8]] = {}

    def allocate(self, size_bytes: int) -> int:
        # Linux grants any request and kills the process later, so ask first.
        if size_bytes > psutil.virtual_memory().available // 2:
            raise MemoryError
        block = np.empty(size_bytes + _ALIGNMENT_BYTES, np.uint8)
        block.fill(0)
        address = block.ctypes.data + -block.ctypes.data % _ALIGNMENT_BYTES
        self._allocations[address] = block
        return address

    def free(self, address: int) -> None:
        del self._allocations[address]

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        ctypes.memset(address, byte, size_bytes)

    def copy(self, destination: int, source: int, size_bytes: int) -> None:
        ctypes.memmove(destination, source, size_bytes)

    def upload(self, address: int, data: NDArray[Any]) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        ctypes.memmove(data.ctypes.data, address, data.nbytes)

    def stall(self, duration_us: float) -> None:
        time.sleep(duration_us / 1e6)

    def synchronize(self) -> None:
        """Every launch has already finished."""

    def create_event(self) -> list[int]:
        return [0]

    def record(self, event: list[int]) -> None:
        event[0] = time.perf_counter_ns()

    def reached(self, event: list[int]) -> bool:
        return True

    def elapsed_us(self, start: list[int], stop: list[int]) -> float:
        return (stop[0] - start[0]) / 1000

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        return launches

    def replay(self, graph: Callable[[], None]) -> None:
        graph()

    def destroy_graph(self, graph: Callable[[], None]) -> None:
        """A host graph is only a function."""

    def conditions(self) -> Conditions:
        return Conditions()
