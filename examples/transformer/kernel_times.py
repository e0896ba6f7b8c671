"""Turns the profiler's list of kernels into the time of each GEMM of a step."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from cases import GEMM_NAMES

# cuBLASLt's kernels have too many kinds of name to list, so a GEMM's are those that are not PyTorch's own.
_PYTORCH_KERNEL = re.compile(r"native|flash|memcpy", re.IGNORECASE)
_END_OF_STEP = "bitwise_not"


class Kernel(NamedTuple):
    name: str
    start_ns: int
    end_ns: int


class Step(NamedTuple):
    """Times in microseconds. The lists follow GEMM_NAMES, and each time in them is a mean over layers."""

    gemm_us: list[float]  # while one of its kernels ran, a split-K reduction included
    gemm_with_gaps_us: list[float]  # from its first kernel's start to its last kernel's end
    kernel_names: list[list[str]]
    other_us: float  # of the whole step's other kernels, which tuning should not change


def split_steps(kernels: Iterable[Kernel]) -> Iterator[list[Kernel]]:
    step: list[Kernel] = []
    for kernel in sorted(kernels, key=lambda kernel: kernel.start_ns):
        if _END_OF_STEP in kernel.name:
            yield step
            step = []
        else:
            step.append(kernel)


def measure_step(kernels: list[Kernel], layers: int) -> Step:
    """No two GEMMs of a layer are neighbours, so each unbroken run of cuBLASLt's kernels is one GEMM."""
    is_ours = {name: not _PYTORCH_KERNEL.search(name) for name in {kernel.name for kernel in kernels}}
    gemms, other_ns = [], 0
    for ours, group in groupby(kernels, key=lambda kernel: is_ours[kernel.name]):
        run = list(group)
        if ours and not all("memset" in kernel.name.lower() for kernel in run):
            gemms.append(run)
        else:
            other_ns += _busy_ns(run)
    if len(gemms) != layers * len(GEMM_NAMES):
        names = sorted(name[:80] for name, ours in is_ours.items() if ours)
        raise ValueError(f"found {len(gemms)} GEMMs in a step of {layers} layers, among the kernels {names}")
    by_gemm = [gemms[position :: len(GEMM_NAMES)] for position in range(len(GEMM_NAMES))]
    return Step(
        gemm_us=[sum(map(_busy_ns, runs)) / layers / 1000 for runs in by_gemm],
        gemm_with_gaps_us=[sum(map(_span_ns, runs)) / layers / 1000 for runs in by_gemm],
        kernel_names=[[kernel.name for kernel in runs[-1]] for runs in by_gemm],
        other_us=other_ns / 1000,
    )


def _busy_ns(kernels: list[Kernel]) -> int:
    """A reduction may be launched while its GEMM still runs, and that time counts once."""
    busy, covered_until = 0, 0
    for kernel in kernels:
        busy += max(0, kernel.end_ns - max(kernel.start_ns, covered_until))
        covered_until = max(covered_until, kernel.end_ns)
    return busy


def _span_ns(kernels: list[Kernel]) -> int:
    return max(kernel.end_ns for kernel in kernels) - kernels[0].start_ns
