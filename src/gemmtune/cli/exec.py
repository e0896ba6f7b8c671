"""`gemmtune exec`: run a command with a result on."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from gemmtune.io.errors import GemmtuneError
from gemmtune.workflow.application.result import call_log_of, deploy_folder, turned_on

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gemmtune exec RESULTS [--report FILE] -- COMMAND..."
    parser.add_argument(
        "results", type=Path, metavar="RESULTS", help="a run's directory, results/ or deploy/"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="list hits and misses in this CSV file; slows each call"
    )


def main(arguments: argparse.Namespace) -> int:
    words, deploy = arguments.words, deploy_folder(arguments.results)
    if not shutil.which(words[0]):
        exists = os.sep in words[0] and Path(words[0]).exists()
        print(f"gemmtune: {words[0]}: {'not executable' if exists else 'command not found'}", file=sys.stderr)
        return 126 if exists else 127
    if arguments.report:
        status = _run_reporting(words, deploy, arguments.report)
        if status < 0:
            with suppress(OSError):  # SIGKILL has no handler to reset
                signal.signal(-status, signal.SIG_DFL)
            signal.raise_signal(-status)
        return status
    environ = os.environ | turned_on(deploy, os.environ, words[0])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    return os.execvpe(words[0], words, environ)  # so the command has our streams, signals and exit status


def _run_reporting(words: list[str], deploy: Path, report: Path) -> int:
    from gemmtune.workflow.application.hits import is_replaceable, served, write_answers

    if not (log := call_log_of(deploy)):
        raise GemmtuneError("--report: no application calls this result's backend")
    if not is_replaceable(report):
        raise GemmtuneError(f"--report: {report} exists, and is not an earlier report. Name another file")
    untouched = log.untouched(os.environ)
    added = turned_on(deploy, untouched, words[0])
    # Beside the report, where the logs can still be found if we are killed as well.
    report.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(prefix=f"{report.stem}-logs-", dir=report.parent))
    status = _wait_for(words, log.recording(folder, untouched | added))
    answers = log.read(folder, deploy if added else None)
    write_answers(report, answers)
    shutil.rmtree(folder)
    print(f"gemmtune: {served(answers, deploy)}; {report} lists them", file=sys.stderr)
    return status


def _wait_for(words: list[str], environ: Mapping[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
            return
        with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
            if number in _FROM_TERMINAL and os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
                return  # the command has had it too
        child.send_signal(number)

    # Before it starts, or a signal could end us alone. Those that we ignore, it inherits as ignored.
    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    child = subprocess.Popen(words, env=environ, close_fds=False)
    for missed in early:
        child.send_signal(missed)
    return child.wait()
