"""Runs the jobs named as arguments once. Without any, it times jobs on request."""

import re
import sys
import time
import warnings

import jobs
import torch
from processes import serve
from torch.profiler import ProfilerActivity, profile

_GEMM_KERNEL = re.compile(r"nvjet|gemm|gemv|splitk|cublas", re.IGNORECASE)
_OTHER_LIBRARYS_KERNEL = re.compile(r"fprop|conv|fmha|flash|sdpa|cudnn", re.IGNORECASE)
_PROFILE_MARGIN_S = 0.02  # the profiler drops kernels at the edges of its window
_OUTPUT_SAMPLES = 20_000


class Application:
    def load(self, name: str, inputs: str) -> None:
        self._job = None
        torch.cuda.empty_cache()
        self._job = getattr(jobs, name)(inputs)
        self._job.run()
        self._rest()

    def output(self) -> list[float]:
        values = self._job.output().flatten()
        sample = values[:: max(1, len(values) // _OUTPUT_SAMPLES)].float().tolist()
        self._rest()
        return sample

    def wall_ms(self) -> float:
        self._warm_up()
        start = time.perf_counter()
        self._job.run()
        torch.cuda.synchronize()
        elapsed_s = time.perf_counter() - start
        self._rest()
        return 1000 * elapsed_s

    def start_profiler(self) -> None:
        """The first start takes seconds, which all processes can spend at once."""
        with profile(activities=[ProfilerActivity.CUDA]):
            torch.zeros(1, device="cuda").item()

    def gemm_ms(self) -> float:
        """While a GEMM kernel ran. A split-K reduction may overlap its GEMM, and that time counts once."""
        self._warm_up()
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            time.sleep(_PROFILE_MARGIN_S)
            self._job.run()
            torch.cuda.synchronize()
            time.sleep(_PROFILE_MARGIN_S)
        self._rest()
        busy_ns = covered_until_ns = 0
        for start_ns, end_ns in sorted(
            (event.start_ns(), event.end_ns())
            for event in profiler.profiler.kineto_results.events()
            if event.device_type() == torch.autograd.DeviceType.CUDA
            and _GEMM_KERNEL.search(event.name())
            and not _OTHER_LIBRARYS_KERNEL.search(event.name())
        ):
            busy_ns += max(0, end_ns - max(start_ns, covered_until_ns))
            covered_until_ns = max(covered_until_ns, end_ns)
        return busy_ns / 1e6

    def _warm_up(self) -> None:
        if self._job.is_large:
            self._job.run()
        torch.cuda.synchronize()

    def _rest(self) -> None:
        torch.cuda.synchronize()
        if self._job.is_large:
            torch.cuda.empty_cache()


if __name__ == "__main__":
    # PyTorch answers a failed cuBLASLt call with a warning and another kernel, which would be timed instead.
    warnings.filterwarnings("error", message=".*Will attempt to recover")
    warnings.filterwarnings("ignore", message=".*Profiler clears events")
    torch.set_grad_enabled(False)
    if not sys.argv[1:]:
        serve(Application())
    for job in sys.argv[1:]:
        Application().load(job, "captured")
