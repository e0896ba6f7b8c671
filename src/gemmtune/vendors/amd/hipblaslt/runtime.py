"""The first visible AMD GPU, through HIP."""

import ctypes
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rocm.bindings import hip

from gemmtune.measure.protocol import Conditions, PowerMeter, RefusedError
from gemmtune.problems.dtypes import uses_fnuz
from gemmtune.vendors.amd.hipblaslt.sysfs import Monitor

# The Infinity Cache lies behind the L2 that HIP reports. Each figure is the largest for its architecture.
_INFINITY_CACHE_MIB = {
    "gfx942": 256,
    "gfx950": 256,
    "gfx1030": 128,
    "gfx1100": 96,
    "gfx1101": 64,
    "gfx1102": 32,
    "gfx1151": 32,
    "gfx1200": 32,
    "gfx1201": 64,
}
_MEMORY_PER_CACHE_BYTE = 64  # the least on any of those; it keeps the harness's pools within a small device
_USLEEP_ADDRESS = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value


def checked(result: tuple[Any, ...]) -> Any:
    """The bindings never raise: they return a status, then any values."""
    if result[0] is hip.hipError_t.hipErrorOutOfMemory:
        hip.hipGetLastError()  # or the library's next launch would report it as its own
        raise MemoryError
    if result[0] != 0:
        raise RuntimeError(result[0].name)
    return result[1] if len(result) > 1 else None


def last_level_cache_bytes(arch: str, l2_bytes: int, memory_bytes: int) -> int:
    if arch not in _INFINITY_CACHE_MIB and arch.startswith(("gfx94", "gfx95", "gfx12")):
        arch = "gfx942"  # too large a guess costs memory; too small a one gives warm timings
    return max(l2_bytes, min(_INFINITY_CACHE_MIB.get(arch, 0) << 20, memory_bytes // _MEMORY_PER_CACHE_BYTE))


def _chip_id() -> int | None:
    """Older runtimes do not know this attribute."""
    status, chip_id = hip.hipDeviceGetAttribute(hip.hipDeviceAttribute_t.hipDeviceAttributePciChipId, 0)
    hip.hipGetLastError()
    return int(chip_id) if status == 0 else None


class HipRuntime:
    asynchronous = True
    meter: PowerMeter | None = None

    def __init__(self) -> None:
        checked(hip.hipGetDeviceCount())
        checked(hip.hipSetDevice(0))
        device = checked(hip.hipGetDeviceProperties(0))
        self.gcn_arch_name: str = device.gcnArchName
        self.arch = self.gcn_arch_name.partition(":")[0]
        self.name: str = device.name or self.arch
        self.cus: int = device.multiProcessorCount
        self.cache_bytes = last_level_cache_bytes(self.arch, device.l2CacheSize, device.totalGlobalMem)
        self.fnuz = uses_fnuz(self.arch)
        self.monitor = Monitor(device.pciDomainID, device.pciBusID, device.pciDeviceID)
        self.chip_id = _chip_id() or self.monitor.chip_id
        self.stream = checked(hip.hipStreamCreate())  # Stream-K kernels can hang on the null stream
        self._can_stall = hip.has_symbol("hipLaunchHostFunc")
        self._has_graphs = hip.has_symbol("hipGraphUpload")

    def allocate(self, size_bytes: int) -> int:
        return int(checked(hip.hipMalloc(max(size_bytes, 1))))

    def free(self, address: int) -> None:
        self.synchronize()
        checked(hip.hipFree(address))

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        checked(hip.hipMemsetAsync(address, byte, size_bytes, self.stream))

    def copy(self, destination: int, source: int, size_bytes: int) -> None:
        self._copy(destination, source, size_bytes, hip.hipMemcpyKind.hipMemcpyDeviceToDevice)

    def upload(self, address: int, data: NDArray[Any]) -> None:
        self._copy(address, data.ctypes.data, data.nbytes, hip.hipMemcpyKind.hipMemcpyHostToDevice)
        self.synchronize()

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        self._copy(data.ctypes.data, address, data.nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToHost)
        self.synchronize()

    def stall(self, duration_us: float) -> None:
        """HIP's own thread sleeps in the stream's place, which needs neither a kernel nor Python's lock."""
        if self._can_stall:
            checked(hip.hipLaunchHostFunc(self.stream, _USLEEP_ADDRESS, math.ceil(duration_us)))

    def synchronize(self) -> None:
        checked(hip.hipStreamSynchronize(self.stream))

    def create_event(self) -> Any:
        return checked(hip.hipEventCreate())

    def record(self, event: Any) -> None:
        checked(hip.hipEventRecord(event, self.stream))

    def reached(self, event: Any) -> bool:
        return hip.hipEventQuery(event)[0] is not hip.hipError_t.hipErrorNotReady

    def elapsed_us(self, start: Any, stop: Any) -> float:
        return 1000 * float(checked(hip.hipEventElapsedTime(start, stop)))

    def capture(self, launches: Callable[[], None]) -> Any | None:
        mode = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        if not self._has_graphs or hip.hipStreamBeginCapture(self.stream, mode)[0] != 0:
            return None
        executable, complete = None, False
        with suppress(RefusedError):
            launches()
            complete = True
        status, graph = hip.hipStreamEndCapture(self.stream)
        if status == 0:
            with suppress(RuntimeError):
                executable = checked(hip.hipGraphInstantiateWithFlags(graph, 0)) if complete else None
            checked(hip.hipGraphDestroy(graph))
        if executable is None:
            hip.hipGetLastError()
        else:  # or the first replay would pay for the upload between its events
            checked(hip.hipGraphUpload(executable, self.stream))
        return executable

    def replay(self, graph: Any) -> None:
        checked(hip.hipGraphLaunch(graph, self.stream))

    def destroy_graph(self, graph: Any) -> None:
        checked(hip.hipGraphExecDestroy(graph))

    def conditions(self) -> Conditions:
        return self.monitor.conditions()

    def _copy(self, destination: int, source: int, size_bytes: int, kind: Any) -> None:
        checked(hip.hipMemcpyAsync(destination, source, size_bytes, kind, self.stream))
