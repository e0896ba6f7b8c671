"""The first visible NVIDIA GPU, through the CUDA driver API."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gemmtune.measure.protocol import Conditions, PowerMeter, RefusedError
from gemmtune.vendors.nvidia.cublaslt.monitor import Monitor

# Spins until the device's nanosecond timer has advanced by its argument. The driver compiles it.
_STALL_PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry stall(.param .u64 duration_ns) {
    .reg .pred %waiting;
    .reg .u64 %now, %until;
    ld.param.u64 %until, [duration_ns];
    mov.u64 %now, %globaltimer;
    add.u64 %until, %until, %now;
SPIN:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %waiting, %now, %until;
    @%waiting bra SPIN;
    ret;
}
\0"""


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, then any values."""
    if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result[0].name)
    return result[1] if len(result) > 1 else None


class Queued(NamedTuple):
    """A kernel, or another operation on a stream."""

    name: str  # with its block and its shared memory
    grid: tuple[int, ...] = ()


def _describe_node(node: Any) -> Queued:
    kind = _checked(driver.cuGraphNodeGetType(node))
    if kind != driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL:
        return Queued(kind.name)
    launch = _checked(driver.cuGraphKernelNodeGetParams(node))
    name = b""
    with suppress(RuntimeError):  # drivers before CUDA 12.3 name no kernel
        name = _checked(
            driver.cuFuncGetName(launch.func) if int(launch.func) else driver.cuKernelGetName(launch.kern)
        )
    grid, block = (
        tuple(getattr(launch, f"{level}Dim{axis}") for axis in "XYZ") for level in ("grid", "block")
    )
    return Queued(f"{name.decode()} {block} {launch.sharedMemBytes}", grid)


class CudaRuntime:
    asynchronous = True
    fnuz = False

    def __init__(self) -> None:
        _checked(driver.cuInit(0))
        device = _checked(driver.cuDeviceGet(0))
        _checked(driver.cuCtxSetCurrent(_checked(driver.cuDevicePrimaryCtxRetain(device))))
        self.stream = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))

        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(driver.cuDeviceGetAttribute(key, device)))

        self.name: str = _checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
        self.capability_major = attribute("COMPUTE_CAPABILITY_MAJOR")
        self.arch = f"sm_{self.capability_major}{attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        self.cache_bytes = attribute("L2_CACHE_SIZE")
        self.driver_version = str(_checked(driver.cuDriverGetVersion()))
        module = _checked(driver.cuModuleLoadData(_STALL_PTX))
        self._stall = _checked(driver.cuModuleGetFunction(module, b"stall"))
        bus_id = _checked(driver.cuDeviceGetPCIBusId(32, device)).partition(b"\0")[0]
        self._monitor = Monitor(bus_id, self.arch)
        self.meter: PowerMeter | None = self._monitor if self._monitor.is_meter else None

    def allocate(self, size_bytes: int) -> int:
        return int(_checked(driver.cuMemAlloc(size_bytes)))

    def free(self, address: int) -> None:
        self.synchronize()
        _checked(driver.cuMemFree(address))

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        _checked(driver.cuMemsetD8Async(address, byte, size_bytes, self.stream))

    def copy(self, destination: int, source: int, size_bytes: int) -> None:
        _checked(driver.cuMemcpyDtoDAsync(destination, source, size_bytes, self.stream))

    def upload(self, address: int, data: NDArray[Any]) -> None:
        _checked(driver.cuMemcpyHtoDAsync(address, data.ctypes.data, data.nbytes, self.stream))
        self.synchronize()

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        _checked(driver.cuMemcpyDtoHAsync(data.ctypes.data, address, data.nbytes, self.stream))
        self.synchronize()

    def stall(self, duration_us: float) -> None:
        arguments = ((int(1000 * duration_us),), (ctypes.c_uint64,))
        _checked(driver.cuLaunchKernel(self._stall, 1, 1, 1, 1, 1, 1, 0, self.stream, arguments, 0))

    def synchronize(self) -> None:
        _checked(driver.cuStreamSynchronize(self.stream))

    def create_event(self) -> Any:
        return _checked(driver.cuEventCreate(0))

    def record(self, event: Any) -> None:
        _checked(driver.cuEventRecord(event, self.stream))

    def reached(self, event: Any) -> bool:
        return bool(driver.cuEventQuery(event)[0] != driver.CUresult.CUDA_ERROR_NOT_READY)

    def elapsed_us(self, start: Any, stop: Any) -> float:
        return 1000 * float(_checked(driver.cuEventElapsedTime(start, stop)))

    def capture(self, launches: Callable[[], None]) -> Any | None:
        with self._captured(launches) as graph:
            if graph is None:
                return None
            executable = _checked(driver.cuGraphInstantiate(graph, 0))
        # Otherwise the first replay would pay for the upload between its events.
        _checked(driver.cuGraphUpload(executable, self.stream))
        return executable

    def queued_by(self, launch: Callable[[], None]) -> tuple[Queued, ...] | None:
        """What the launch would put on the stream. Nothing runs. None if it is refused."""
        with self._captured(launch) as graph:
            if graph is None:
                return None
            _, _, count = driver.cuGraphGetNodes(graph, 0)
            return tuple(map(_describe_node, _checked(driver.cuGraphGetNodes(graph, count))))

    @contextmanager
    def _captured(self, launches: Callable[[], None]) -> Iterator[Any | None]:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _checked(driver.cuStreamBeginCapture(self.stream, mode))
        complete = False
        with suppress(RefusedError):
            launches()
            complete = True
        status, graph = driver.cuStreamEndCapture(self.stream)
        captured = status == driver.CUresult.CUDA_SUCCESS
        yield graph if captured and complete else None
        if captured:
            _checked(driver.cuGraphDestroy(graph))

    def replay(self, graph: Any) -> None:
        _checked(driver.cuGraphLaunch(graph, self.stream))

    def destroy_graph(self, graph: Any) -> None:
        _checked(driver.cuGraphExecDestroy(graph))

    def conditions(self) -> Conditions:
        return self._monitor.conditions()
