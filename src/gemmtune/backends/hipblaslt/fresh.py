"""Running a generator in a new process with its own environment, where a crash or a hang is survivable."""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from gemmtune.errors import GemmtuneError

T = TypeVar("T")


def in_fresh_process(
    generator: Callable[..., Iterator[T]],
    arguments: tuple[Any, ...],
    environment: Mapping[str, str],
    timeout_s: float,
) -> Iterator[T]:
    """Yield what `generator(*arguments)` yields. Each item has `timeout_s` to arrive."""
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
    with ours, tempfile.TemporaryFile() as output:
        with theirs:
            process = subprocess.Popen(
                command, env=environment, pass_fds=[theirs.fileno()], stdout=output, stderr=output
            )
        try:
            ours.send((generator, arguments))
            while ours.poll(timeout_s):
                item = ours.recv()
                if isinstance(item, StopIteration):
                    return
                if isinstance(item, GemmtuneError):
                    raise item
                yield item
            raise GemmtuneError(f"the library gave no answer within {timeout_s:g} s")
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout_s)
            status = process.returncode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            output.seek(0)
            last_words = output.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise GemmtuneError(f"the library's process died ({cause}): {last_words[:200]}") from None
        finally:
            process.kill()
            process.wait()


def _serve(connection: Connection) -> None:
    generator, arguments = connection.recv()
    try:
        for item in generator(*arguments):
            connection.send(item)
        connection.send(StopIteration())
    except GemmtuneError as error:
        connection.send(GemmtuneError(str(error)))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
