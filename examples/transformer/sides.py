"""The three sides of the comparison: the same application in three environments, taking turns."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, permutations
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case

# PyTorch asks cuBLASLt's heuristic for a layer without bias only with the first of these. The second, in
# KiB, matches the workspace that classic cuBLAS gets on an H100.
SETTINGS = {"TORCH_BLAS_PREFER_CUBLASLT": "1", "CUBLASLT_WORKSPACE_SIZE": "32768"}
SIDES = ("default", "untuned", "tuned")
PROFILED_STEPS = 3  # in a turn; the first is a warm-up

_CONTROLLED = ("TORCH_BLAS_", "TORCH_CUBLASLT_", "CUBLAS", "PYTORCH_TUNABLEOP_", "GEMMTUNE_")


class Side:
    def __init__(self, name: str, process: subprocess.Popen) -> None:
        self.name, self.process = name, process

    def send(self, *request: Any) -> None:
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        sys.exit(f"the {self.name} side ended with status {self.process.wait()}; its message is above")

    def ask(self, *request: Any) -> Any:
        self.send(*request)
        return self.receive()


@contextmanager
def running(environments: dict[str, dict[str, str]]) -> Iterator[list[Side]]:
    """Leaving the block waits for each process to exit, which is when its log or report is complete."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_CONTROLLED)}
    command = [sys.executable, str(Path(__file__).with_name("application.py"))]
    with ExitStack() as stack:
        sides = []
        for name, added in environments.items():
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=inherited | added, text=True
            )
            sides.append(Side(name, stack.enter_context(process)))
        yield sides
        for side in sides:
            side.process.stdin.close()


def ask_all(sides: list[Side], *request: Any) -> dict[str, Any]:
    """All at once, so only for what is not timed."""
    for side in sides:
        side.send(*request)
    return {side.name: side.receive() for side in sides}


def output_differences(sides: list[Side]) -> dict[str, list[float]]:
    """For each side and case, how far the output is from the untuned side's, in relative norm."""
    outputs = {}
    with tempfile.TemporaryDirectory() as scratch:
        for side in sides:
            side.ask("save_outputs", path := f"{scratch}/{side.name}.npz")
            with np.load(path) as stored:
                outputs[side.name] = list(stored.values())
    return {
        name: [
            float(np.linalg.norm(output - reference) / np.linalg.norm(reference))
            for output, reference in zip(outputs[name], outputs["untuned"], strict=True)
        ]
        for name in ("default", "tuned")
    }


def take_turns(
    sides: list[Side], cases: list[Case], rounds: int, method: str, *arguments: Any
) -> dict[str, list]:
    """Each side's answers by case and round. The rounds go through every order of the sides."""
    answers = {side.name: [[] for _ in cases] for side in sides}
    for index in range(len(cases)):
        for order in islice(cycle(permutations(sides)), rounds):
            for side in order:
                answers[side.name][index].append(side.ask(method, index, *arguments))
    return answers
