"""What `tune` and `exec` do with any command."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from gemmtune.cli.main import main
from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_text
from gemmtune.problems import Problem
from gemmtune.results.capture import Capture, write_capture
from gemmtune.results.config import Config
from gemmtune.results.config_file import read_settings
from gemmtune.results.outcome import Verdict
from gemmtune.results.verification import Effect, Verification, write_verification
from gemmtune.ship.env_script import env_script
from gemmtune.workflow import chain
from gemmtune.workflow.application.capture import capture
from gemmtune.workflow.application.result import turned_on
from gemmtune.workflow.chain import STEPS
from gemmtune.workflow.pipeline import decide

LAUNCHER = r"printf '[rank0]: RuntimeError: no memory\nChildFailedError: \n====\n'; exit 1"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(autouse=True)
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deploy = tmp_path / "results/deploy"
    write_text(deploy / "env.sh", env_script("hipblaslt", deploy, ['export TUNED="$gemmtune_deploy"']))
    return deploy


@pytest.mark.parametrize("options", [[], ["--report", "hits.csv"]])
def test_exec_passes_on_streams_signals_and_the_exit_status(result, options):
    script = (
        'trap "echo term >&2; exit 7" TERM; read line; echo "$line $TUNED $1"; while :; do sleep 0.05; done'
    )
    command = ["-m", "gemmtune", "exec", ".", *options, "--", "sh", "-c", script, "sh", "--help"]
    with subprocess.Popen([sys.executable, *command], **PIPES) as process:
        print("hello", file=process.stdin, flush=True)
        assert process.stdout.readline() == f"hello {result} --help\n"
        process.terminate()
        assert process.stderr.readline() == "term\n"
        assert process.wait() == 7


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_env_sh_finds_its_folder_and_leaves_the_shell_as_it_was(result, shell):
    def sourced(folder, **variables):
        script = 'set -eu; . "$0/env.sh"; echo "${TUNED:-off} $1 ${gemmtune_deploy:-}"'
        return subprocess.run(
            [shell, "-c", script, folder, "kept"], env=os.environ | variables, **PIPES
        ).stdout

    assert sourced("results/deploy") == f"{result} kept \n"
    moved = result.rename(result.with_name("moved here"))
    assert sourced(moved) == (f"{moved} kept \n" if shell == "bash" else "off kept \n")
    assert sourced(moved, GEMMTUNE_DEPLOY=str(moved)) == f"{moved} kept \n"


@pytest.mark.parametrize("is_killed", [False, True])
def test_no_worker_outlives_the_job_that_started_its_command(is_killed):
    """One has a session of its own, as under torchrun, and one has lost its environment."""
    script = f"setsid sleep 100 & env -i sleep 100 & sleep 0.3; echo on; {'wait' * is_killed}"
    program = f"""
import os
from gemmtune.workflow.application.process import Command, run_command
run_command(Command(["sh", "-c", {script!r}]), os.environ, lambda *_: False)"""
    with subprocess.Popen([sys.executable, "-c", program], **PIPES) as job:
        job.stdout.readline()
        if is_killed:
            job.send_signal(signal.SIGKILL)
        assert job.communicate(timeout=60) == ("", "")  # a sleeper would hold the pipes open


def test_every_run_reads_a_redirected_input_from_its_start():
    Path("prompts").write_text("one\n")
    words = [sys.executable, "-m", "gemmtune", "verify", ".", "--runs", "3", "--", "sh", "-c", "cat >> seen"]
    with Path("prompts").open() as prompts:
        subprocess.run(words, stdin=prompts, capture_output=True)
    assert Path("seen").read_text() == 8 * "one\n"


def test_a_signal_that_comes_while_the_command_starts_reaches_it():
    program = """import os, signal, subprocess
from gemmtune.cli.main import main
start = subprocess.Popen.__init__
def signalled(self, words, **options):
    start(self, words, **options)
    if words[0] == "sleep":
        os.kill(os.getpid(), signal.SIGTERM)
subprocess.Popen.__init__ = signalled
main(["exec", ".", "--report", "hits.csv", "--", "sleep", "20"])"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert done.returncode == -signal.SIGTERM and Path("hits.csv").exists()


def verify(when_tuned, *words):
    """The command is the same, whatever it does when tuned."""
    Path("app.sh").write_text(f'[ -n "$TUNED" ] || exec echo 100.0 ms; {when_tuned}')
    return main(["verify", ".", "--runs", "3", "--metric", r"(\S+) ms", "--", "sh", "app.sh", *words])


@pytest.mark.parametrize(
    ("when_tuned", "harm"),
    [("echo 80.0 ms", ""), ("echo 100.0 ms", ""), ("echo 120.0 ms", "slower"), ("false", "fails when tuned")],
)
def test_a_verdict_against_the_result_keeps_it_and_every_copy_off(result, when_tuned, harm):
    assert verify(when_tuned) == bool(harm)
    shutil.copytree(result, "a copy")
    execute = [sys.executable, "-m", "gemmtune", "exec"]
    for words in [
        [*execute, ".", "--"],
        [*execute, "a copy", "--report", "hits.csv", "--"],
        ["bash", "-euc", '. "a copy/env.sh"; "$@"', "bash"],
    ]:
        done = subprocess.run([*words, "printenv", "TUNED"], **PIPES)
        assert done.returncode == bool(harm)
        assert (f"verify found harm ({harm}, " in done.stderr) == bool(harm)


def test_only_the_command_that_was_harmed_can_lift_its_verdict(result):
    verify("echo 120.0 ms", "--key=secret")
    assert "secret" not in (result / "harm.txt").read_text()
    assert verify("echo 80.0 ms", "another") == 0 and not turned_on(result, {}, "sh")
    assert verify("echo 80.0 ms", "--key=secret") == 0 and turned_on(result, {}, "sh")


def test_a_deploy_that_has_lost_its_verdict_is_verified_again(result):
    write_verification(Verification(Effect.SLOWER))
    assert STEPS["verify"].left_undone()
    verify("echo 120.0 ms")
    assert not STEPS["verify"].left_undone()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["exec", "nowhere", "--", "true"], 1, "nowhere holds no result"),
        (["exec", ".", "--", "no-such-program"], 127, "no-such-program: command not found"),
        (["exec", ".", "--report", "results/deploy/env.sh", "--", "true"], 1, "not an earlier report"),
        (["verify", ".", "--", "no-such-program"], 1, "cannot start"),
        (["verify", ".", "--", "false"], 1, "untouched, `false` exited with status 1"),
        (["verify", ".", "--", "sh", "-c", LAUNCHER], 1, "after printing '[rank0]: RuntimeError: no memory'"),
        (["verify", ".", "--runs", "2", "--", "true"], 1, "at least 3"),
    ],
)
def test_a_mistake_gets_one_line(capsys, words, status, cause):
    assert main(words) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def settings(text):
    Path("configs").mkdir(exist_ok=True)
    Path("configs/config.yaml").write_text(text)
    return read_settings([Path("configs/config.yaml")], {}, Path.cwd())


def test_a_configs_command_runs_in_its_folder():
    found = settings("backend: hipblaslt\ncommand: python app.py --name 'a b'")
    assert found["command"] == ["python", "app.py", "--name", "a b"]
    assert Path(found["command_folder"]) == Path("configs").absolute()


@pytest.mark.parametrize(
    ("name", "is_input"),
    [("app", True), ("sizes.yaml", True), ("src/model.py", True), ("log.txt", False), ("notes.txt", False)],
)
def test_a_command_is_captured_again_when_a_file_that_it_may_read_changes(name, is_input):
    for each in name, "app", "src/train.py", "log.txt":
        write_text(Path(each), "#!/bin/sh\necho again >> log.txt\n")
    Path("app").chmod(0o755)
    time.sleep(0.02)  # one tick of the file system's clock
    log = Mock(library_name="none", recording=lambda *_: {}, logged_library=lambda _: None)
    log.read.return_value = {(Problem.create(m=8, n=8, k=8), "no_entry"): 1}
    capture(Config(command=["./app", "src/train.py", "--sizes=sizes.yaml", "log.txt"]), log, "BLAS", {})
    Path(name).touch()
    assert not STEPS["capture"].left_undone()
    Path(name).write_text("changed")
    assert bool(STEPS["capture"].left_undone()) == is_input


@pytest.mark.parametrize("is_server", [False, True])
@pytest.mark.parametrize("verdict", [Verdict.TIE, Verdict.NOT_TIMED])
def test_a_capture_outlives_its_report_only_for_a_server_with_more_to_time(monkeypatch, is_server, verdict):
    monkeypatch.setattr(chain.paths, "read_outcomes", lambda: [Mock(verdict=verdict)])
    write_capture(Capture(None, was_stopped=is_server))
    chain.release_capture()
    assert (not STEPS["capture"].left_undone()) == (is_server and verdict == Verdict.NOT_TIMED)


@pytest.mark.parametrize(
    ("variable", "is_input"),
    [("BATCH", True), ("MODEL_ID", True), ("SSH_TTY", False), ("SLURM_JOB_ID", False), ("OLDPWD", False)],
)
def test_a_stopped_run_captures_again_for_a_variable_but_not_for_a_login(monkeypatch, variable, is_input):
    def given():
        digests = decide(settings("backend: hipblaslt\ncommand: app")).digests
        return [digests[key] for key in STEPS["capture"].given]

    monkeypatch.setattr("gemmtune.vendors.registry._installed", lambda module: True)  # the `rocm` extra
    before = given()
    monkeypatch.setenv(variable, "changed")
    assert (given() != before) == is_input


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("command: [app, --steps, 010]", "entry 3: write it in quotes"),
        ("command: app 'open", "no closing quotation"),
        ("command: app\nruns: 2", "at least 3"),
        ("command: app\nmetric: score (.*)", "which way is better"),
        ("command: app\nbackend: cpu", "takes a GPU's library"),
    ],
)
def test_a_config_that_cannot_work_is_refused_before_the_command_runs(text, cause):
    with pytest.raises(GemmtuneError, match=cause):
        decide(settings(text))
