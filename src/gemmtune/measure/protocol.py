"""What a backend provides. Everything here runs inside the worker process.

A vendor's backend is a `Library` on a `Runtime`; `harness.Harness` adds buffers, timing and validation.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate, Provenance

Launch = Callable[[int, int, int, int], None]
"""Queues one product on the runtime's stream, given the addresses of A, B, C and D."""


class UnsupportedProblemError(Exception):
    """The problem cannot run here, for the reason given. It is skipped."""


class RefusedError(Exception):
    """The library turned a launch down, and the device is still usable."""


class Conditions(NamedTuple):
    """The device's state at one moment; None where the driver does not tell."""

    clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    throttling: str = ""
    other_processes: int = 0

    @property
    def warning(self) -> str | None:
        causes = [f"the GPU was throttled ({self.throttling})"] if self.throttling else []
        causes += ["another process was using the GPU"] if self.other_processes else []
        return " and ".join(causes) or None


class PowerMeter(Protocol):
    """The device's power, read often enough to tell one short turn from the next."""

    def speed_share(self, power_share: float, flops_per_byte: float) -> float:
        """A product's speed while it draws this share of the limit, over its speed at the limit."""

    def power_shares(self, began_at: float, ended_at: float) -> list[float]:
        """Of the limit: the readings that were taken wholly between these values of `time.time()`."""

    def clock_share(self) -> float:
        """The present clock over the highest."""


class Runtime(Protocol):
    """One device and one stream of its own. A failed call raises RuntimeError, which ends the worker."""

    asynchronous: bool  # False where a launch has finished when it returns
    cache_bytes: int  # the last-level cache, which is not always the L2 that the driver reports
    fnuz: bool  # whether `fp8` and `bf8` mean the FNUZ encodings
    meter: PowerMeter | None

    def allocate(self, size_bytes: int) -> int:
        """Return an address aligned to 256 bytes, or raise MemoryError."""

    def free(self, address: int) -> None: ...
    def fill(self, address: int, byte: int, size_bytes: int) -> None: ...
    def copy(self, destination: int, source: int, size_bytes: int) -> None: ...

    def upload(self, address: int, data: NDArray[Any]) -> None:
        """Copy a contiguous array to the device, in stream order, and wait."""

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        """Fill a contiguous array from the device, in stream order, and wait."""

    def stall(self, duration_us: float) -> None:
        """Hold the stream for about this long, writing no memory: a dirty cache slows the next sample."""

    def synchronize(self) -> None: ...
    def create_event(self) -> Any: ...
    def record(self, event: Any) -> None: ...

    def reached(self, event: Any) -> bool:
        """Whether the device has already passed the event. Never waits."""

    def elapsed_us(self, start: Any, stop: Any) -> float: ...

    def capture(self, launches: Callable[[], None]) -> Any | None:
        """A graph of what `launches` queues, ready to replay; None if it cannot be captured."""

    def replay(self, graph: Any) -> None: ...
    def destroy_graph(self, graph: Any) -> None: ...
    def conditions(self) -> Conditions: ...


class Extras(NamedTuple):
    """Addresses of the buffers that stay the same for every launch of a problem.

    The harness sizes, fills and checks them. A backend passes on those that the problem's attributes ask for.
    """

    workspace: int
    bias: int  # elements of `bias_type`; an output where the problem asks for the bias's gradient
    scale_a: int  # in the type and the layout of A's kind of scale
    scale_b: int
    scale_c: int = 0  # one float32, like the next two
    scale_d: int = 0
    amax_d: int = 0  # an output: the largest magnitude in D before its scale
    aux: int = 0  # m by n; written by a forward epilogue, read by a gradient
    alpha: int = 0  # in `compute_type`, for a problem whose alpha and beta lie on the device
    beta: int = 0

    @classmethod
    def unread(cls, address: int) -> "Extras":
        """For questions that launch nothing: a library only looks at whether an address is null."""
        return cls._make([address] * len(cls._fields))


class Gemm(Protocol):
    """One problem, posed to the library."""

    def pick(self) -> Candidate | None:
        """The library's own choice. The search process asks this before anything else."""

    def ranking(self) -> list[Candidate]:
        """The solutions that the library ranks, best first. The confirming process asks this first."""

    def kernels(self) -> list[Candidate]:
        """Every kernel that can run the problem, with one launch setting each. Siblings may be left out."""

    def siblings(self, names: Sequence[str]) -> list[Candidate]:
        """The kernels that these stand for, because they are about as fast."""

    def variants(self, name: str) -> list[Candidate]:
        """The same kernel with its other valid launch settings."""

    def resolve(self, name: str) -> Candidate | None:
        """Rebuild a solution from its stored name; None if it cannot run the problem."""

    def counterparts(self, name: str) -> list[Candidate]:
        """The solutions that correspond to a name from another build of the library."""

    def launcher(self, name: str) -> Launch:
        """Both this call and the launch may raise RefusedError."""

    def close(self) -> None: ...


class LoadedLibrary(Protocol):
    """A GEMM library on one device."""

    runtime: Runtime
    provenance: Provenance
    scales_wide_outputs: bool  # False where `scale_cd` leaves a C or a D of more than 8 bits alone

    def pose(self, problem: Problem, extras: Extras) -> Gemm:
        """May raise UnsupportedProblemError."""


class Job(NamedTuple):
    timed: Callable[[], None]
    prepare: Callable[[], None] | None = None  # runs just before, outside the sample


class Rig(Protocol):
    """What a way of timing works with: one problem, its buffers and the timer."""

    problem: Problem
    runtime: Runtime
    cold: bool
    best_us: float  # the shortest launch so far

    def launch(self, name: str, count: int, b_address: int | None = None) -> None:
        """Queue launches, each on the next operands."""

    def take_b(self) -> int:
        """The address of the next B."""

    def time_us(self, jobs: Sequence[Job]) -> list[float | None]: ...


class Regime(Protocol):
    """A way of timing."""

    def samples_us(self, rig: Rig, names: Sequence[str], rounds: int) -> list[list[float] | None]:
        """Up to `rounds` samples of each solution, taken in turns. Empty where the regime does not apply."""


class Bench(Protocol):
    """One problem with its buffers. A time is that of one launch; None means the launch was refused."""

    gemm: Gemm

    def screen(self, names: Sequence[str]) -> list[float | None]:
        """One cheap sample of each, in microseconds."""

    def compare(
        self, names: Sequence[str], rounds: int, regime: Regime | None = None
    ) -> list[list[float] | None]:
        """The regime's careful samples, by default in bursts."""

    def check(self, name: str) -> str | None:
        """What is wrong with the solution's output, if anything."""

    def close(self) -> None: ...


class Backend(Protocol):
    provenance: Provenance

    def objection(self, problem: Problem) -> str | None:
        """Why the problem cannot run here, as far as that can be told without buffers."""

    def picks(self, problems: Sequence[Problem]) -> list[Candidate | None]:
        """The library's own choices, which takes no buffers either."""

    def open(self, problem: Problem) -> Bench: ...
    def conditions(self) -> Conditions: ...
