"""The PyTorch process that is measured. Only its environment differs from side to side.

It takes one JSON request a line on standard input, `[method, argument, ...]`, and answers each with a line.
"""

import json
import os
import statistics
import sys
import time
import warnings
from itertools import pairwise

import numpy as np
import torch
from cases import MODELS, Case
from stack import build_layers, build_step
from torch.profiler import ProfilerActivity, profile

GRAPH_STEPS = 5
EAGER_STEPS = 2
# The profiler drops kernels that seem to lie outside its window, and the GPU's clock is not quite the host's.
PROFILE_MARGIN_S = 0.1


class Application:
    def load(self, cases: list[list]) -> dict[str, str]:
        """Build every case and run it once, which is all that a log needs."""
        self.cases = [Case(*case) for case in cases]
        layers = {
            name: build_layers(MODELS[name]) for name in dict.fromkeys(case.model for case in self.cases)
        }
        self.steps = [build_step(layers[case.model], case) for case in self.cases]
        for step in self.steps:
            step()
        torch.cuda.synchronize()
        return {"device": torch.cuda.get_device_name(), "torch": torch.__version__}

    def capture_graphs(self) -> None:
        self.graphs, self.outputs = [], []
        stream = torch.cuda.Stream()
        for step in self.steps:
            with torch.cuda.stream(stream):
                step()  # so that this stream has its workspace before the capture
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream):
                self.outputs.append(step())
            graph.replay()
            torch.cuda.synchronize()
            self.graphs.append(graph)

    def save_outputs(self, path: str) -> None:
        """What each graph computed in its latest replay."""
        np.savez(path, *(output.float().cpu().numpy() for output in self.outputs))

    def time_graph(self, index: int) -> float:
        """A step's time on the GPU in microseconds, with no host time in it."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(GRAPH_STEPS + 1)]
        for event in events:  # the replay before the first event is the warm-up
            self.graphs[index].replay()
            event.record()
        torch.cuda.synchronize()
        return statistics.median(1000 * start.elapsed_time(stop) for start, stop in pairwise(events))

    def time_eager(self, index: int) -> float:
        """A step's wall time without a graph, where every GEMM asks the heuristic."""
        times_us = []
        for _ in range(EAGER_STEPS):
            start = time.perf_counter()
            self.steps[index]()
            torch.cuda.synchronize()
            times_us.append(1e6 * (time.perf_counter() - start))
        return min(times_us)

    def start_profile(self) -> None:
        self.marker = torch.zeros(1, dtype=torch.int32, device="cuda")
        self.profiler = profile(activities=[ProfilerActivity.CUDA])
        self.profiler.start()
        time.sleep(PROFILE_MARGIN_S)

    def profile_graph(self, index: int, steps: int) -> None:
        """Each step is followed by a kernel that nothing else launches."""
        for _ in range(steps):
            self.graphs[index].replay()
            self.marker.bitwise_not_()
        torch.cuda.synchronize()

    def stop_profile(self) -> dict[str, list]:
        """What ran on the GPU, as `[position in names, start_ns, end_ns]`."""
        time.sleep(PROFILE_MARGIN_S)
        self.profiler.stop()
        names: dict[str, int] = {}
        # The raw events: `profiler.events()` would spend longer building its tree than the example runs.
        kernels = [
            (names.setdefault(event.name(), len(names)), event.start_ns(), event.end_ns())
            for event in self.profiler.profiler.kineto_results.events()
            if event.device_type() == torch.autograd.DeviceType.CUDA
        ]
        return {"names": list(names), "kernels": kernels}


def serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is not an answer
    # PyTorch answers a failed cuBLASLt call with a warning and another kernel, which would be timed instead.
    warnings.filterwarnings("error", message=".*Will attempt to recover")
    warnings.filterwarnings("ignore", message=".*Profiler clears events")
    torch.set_grad_enabled(False)
    application = Application()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(application, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    serve()
