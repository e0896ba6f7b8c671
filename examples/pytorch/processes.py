"""Long-lived processes that answer requests, so that several can take turns on one GPU."""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

GEMMTUNE = (sys.executable, "-m", "gemmtune")
# Untouched means without these.
_SETTINGS = ("TORCH_BLAS_", "TORCH_CUBLASLT_", "CUBLAS", "PYTORCH_TUNABLEOP_", "GEMMTUNE_")


class RequestError(Exception):
    pass


class Process:
    def __init__(self, popen: subprocess.Popen) -> None:
        self._popen = popen

    def send(self, *request: Any) -> None:
        print(json.dumps(request), file=self._popen.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        line = self._popen.stdout.readline()
        return json.loads(line) if line else {"error": f"a process ended with status {self._popen.wait()}"}

    def run_on(self, cores: set[int]) -> None:
        """Its main thread alone."""
        with suppress(ProcessLookupError):  # the next request reports that
            os.sched_setaffinity(self._popen.pid, cores)

    def ask(self, *request: Any) -> Any:
        return ask_all([self], [request])[0]


def ask_all(processes: Sequence[Process], requests: Sequence[Sequence[Any]]) -> list[Any]:
    """All at once, so not for what is timed."""
    for process, request in zip(processes, requests, strict=True):
        process.send(*request)
    replies = [process.receive() for process in processes]
    for reply in replies:
        if "error" in reply:
            raise RequestError(reply["error"])
    return [reply["answer"] for reply in replies]


def untouched_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}


def tune_script(script: Path, jobs: Sequence[str], folder: Path, setting: str) -> None:
    """Without `verify`, since the caller takes its own turns. `setting` is a config key and its value."""
    options = ["--directory", str(folder), "--runs", "0", "--config", setting]
    command = [*GEMMTUNE, "tune", *options, "--", sys.executable, str(script), *jobs]
    subprocess.run(command, env=untouched_environment(), check=True)


@contextmanager
def running(
    script: Path, variables: Sequence[dict[str, str]], launcher: Sequence[str] = ()
) -> Iterator[list[Process]]:
    """A process for each set of variables. Leaving the block waits until all have written their reports."""
    environment = untouched_environment() | {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        popens = [
            stack.enter_context(
                subprocess.Popen([*launcher, sys.executable, script], env=environment | added, **pipes)
            )
            for added in variables
        ]
        yield [Process(popen) for popen in popens]
        for popen in popens:
            popen.stdin.close()


def serve(application: object) -> None:
    """The other end: calls the application's methods."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is not a reply
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"answer": getattr(application, method)(*arguments)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)
