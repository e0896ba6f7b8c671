"""The process that runs kernels, seen from outside. Kernels crash and hang, so they never run in ours."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from gemmtune.backends.devices import lease
from gemmtune.backends.registry import backend_module
from gemmtune.config import Config
from gemmtune.errors import GemmtuneError
from gemmtune.problems.problem import Problem
from gemmtune.records import Provenance, Status

_START_TIMEOUT_S = 600
_SINGLE_THREADED = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class WorkerFaultError(Exception):
    """The process died or stopped answering. The next call starts another."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Worker:
    """Starts on first use and stays, because loading kernels is slow."""

    def __init__(
        self,
        factory: str,
        arguments: tuple[Any, ...],
        environment: Mapping[str, str],
        expected: Provenance | None = None,
    ) -> None:
        """`factory` is the `module:function` that makes the Backend from `arguments`."""
        self._greeting = (factory, arguments)
        self._environment = {**environment, **_SINGLE_THREADED}
        self._provenance = expected
        self._resources = ExitStack()
        self._connection: Connection[Any, Any] | None = None

    @property
    def provenance(self) -> Provenance:
        self._connect()
        assert self._provenance
        return self._provenance

    def call(self, problem: Problem | None, method: str, *arguments: Any, timeout_s: float) -> Any:
        """Call a method of the problem's Bench (`gemm.pick` reaches its Gemm), or of the Backend."""
        return self._exchange(self._connect(), (problem, method, arguments), timeout_s)

    def close(self) -> None:
        self._connection = None
        self._resources.close()

    def _connect(self) -> "Connection[Any, Any]":
        if self._connection is None:
            self._connection = self._spawn()
            try:
                found: Provenance = self._exchange(self._connection, self._greeting, _START_TIMEOUT_S)
            except WorkerFaultError as fault:
                raise GemmtuneError(f"the backend did not start: {fault}") from fault
            expected = self._provenance = self._provenance or found
            if found.fingerprint != expected.fingerprint:
                raise GemmtuneError(
                    f"the run was planned for {_describe(expected)}, but this is {_describe(found)}. "
                    "Make one kind of device visible, and add `--forcerun plan`"
                )
        return self._connection

    def _spawn(self) -> "Connection[Any, Any]":
        ours, theirs = Pipe()
        self._resources.enter_context(ours)
        self._output = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gemmtune.measure.server", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                # Ctrl-C must reach only us, or it would be recorded as a kernel's crash.
                start_new_session=True,
            )
        self._resources.callback(self._process.wait)
        self._resources.callback(self._process.kill)
        return ours

    def _exchange(self, connection: "Connection[Any, Any]", message: object, timeout_s: float) -> Any:
        try:
            connection.send(message)
            if connection.poll(timeout_s):
                answer = connection.recv()
                if isinstance(answer, Exception):
                    raise answer
                return answer
            fault = WorkerFaultError(Status.HUNG, f"no answer in {timeout_s:.3g} s")
        except (EOFError, ConnectionError):
            fault = WorkerFaultError(Status.CRASHED, self._cause_of_death())
        self.close()
        raise fault

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 1000))
        last_lines = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([signal.strsignal(-code) or "" if code < 0 else f"exit status {code}", *last_lines])


def _describe(provenance: Provenance) -> str:
    settings = "".join(f", {key}={value}" for key, value in provenance.settings.items())
    return f"{provenance.device} ({provenance.cus} units), library build {provenance.library_build}{settings}"


def leased_worker(config: Config, expected: Provenance | None = None) -> AbstractContextManager[Worker]:
    """A worker that times on the configured backend."""
    folder = str(config.library) if config.library else None
    environment = backend_module(config.backend).worker_environment(os.environ, folder)
    arguments = (config.backend, folder, config.cache)
    factory = "gemmtune.backends.registry:open_backend"
    return worker_on_device(config.backend, factory, arguments, environment, expected)


@contextmanager
def worker_on_device(
    backend: str,
    factory: str,
    arguments: tuple[Any, ...],
    environment: Mapping[str, str],
    expected: Provenance | None = None,
) -> Iterator[Worker]:
    """A `Worker` that is alone on one of the backend's devices, and ends with the block."""
    with (
        lease(backend, os.environ) as selection,
        closing(Worker(factory, arguments, {**environment, **selection}, expected)) as worker,
    ):
        yield worker
