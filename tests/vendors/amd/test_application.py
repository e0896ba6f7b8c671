"""From a command to a moved result. The application is the real hipblaslt-bench, in two processes."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import venv
from types import SimpleNamespace

import pytest
from vendors.amd.clients import bench_arguments, problem, rivals, tile
from vendors.amd.real import Fate
from vendors.amd.test_workflow import winners

from gemmtune.problems import load_workload

TUNED = [problem(m=384, n=200, k=128, dtype="fp16"), problem(m=64, n=32, k=96, dtype="fp16")]
OTHER = problem(m=80, n=40, k=64, dtype="fp16")
TEXT = ["010", "a b", "{x}", "$(false)", "it's", "--dry-run", "--", "yes"]
# The bench's own figure, which is the last cell of its result row.
METRIC = ["--metric", r"^ +T,N,0,1,384,.*,([\d.]+)$", "--better", "lower"]


def bench(gpu, p, iterations=4):
    options = ["--use_gpu_timer", "--print_kernel_info", "-i", str(iterations), "-j", "1"]
    return [str(gpu.root / "bin/hipblaslt-bench"), *options, *bench_arguments(p)]


def gemmtune(gpu, *words, cwd=None):
    return gpu.run("python", "-m", "gemmtune", *words, cwd=cwd)


def launched(done):
    assert done.returncode == 0, done.stderr
    return re.search(r"--Solution name: +(\w+)", done.stdout)[1]


@pytest.fixture(scope="module")
def tuned(hipblaslt, older_hipblaslt, tmp_path_factory):
    """Left to itself, gemmtune would load the older installation."""
    folder = tmp_path_factory.mktemp("application")
    fast = {p: rivals(hipblaslt, p)[0] for p in TUNED}
    gpu = hipblaslt.on(fates=[Fate("fast", tile(each), m=p.m) for p, each in fast.items()])
    lines = [
        'printf "%s\\n" "$HIPBLASLT_LOG_MASK/$OMP_NUM_THREADS/$*" >> runs',
        *(f"{shlex.join(bench(gpu, p))} > {p.m}.out &" for p in TUNED),
        "wait; cat 384.out; [ ! -d deep ] || . deep/more",
    ]
    (folder / "app.sh").write_text("\n".join(lines))
    options = ["-d", "my run", "--config", "backend=hipblaslt", "tables=none", "--runs", "3", *METRIC]
    shell = gpu.on(env={"ROCM_PATH": older_hipblaslt.root, "OMP_NUM_THREADS": 7})

    def tune(*more):
        done = gemmtune(shell, "tune", *options, *more, "--", "sh", "app.sh", *TEXT, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stderr

    tune("--until", "capture")
    return SimpleNamespace(gpu=gpu, folder=folder, fast=fast, tune=tune, said=tune(), run=folder / "my run")


@pytest.fixture
def elsewhere(tuned, tmp_path):
    """Another container: deploy/ came without its links, and the same build is in another place."""
    root, deploy = tmp_path / "rocm", tmp_path / "copied deploy"
    shutil.copytree(tuned.run / "results/deploy", deploy, symlinks=True)
    for link in filter(lambda path: path.is_symlink(), list(deploy.rglob("*"))):
        link.unlink()
    (tables := root / "lib/hipblaslt/library").mkdir(parents=True)
    for path in tuned.gpu.tables.iterdir():
        (tables / path.name).symlink_to(path)
    for runtime in tuned.gpu.root.glob("lib/libamdhip64*"):
        (root / "lib" / runtime.name).symlink_to(runtime)
    return tuned.gpu.on(env={"ROCM_PATH": root, "XDG_CACHE_HOME": tmp_path / "cache"}), deploy, tables


def test_the_command_is_captured_once_tuned_and_seen_to_be_faster(tuned):
    results = tuned.run / "results"
    assert winners(results) == {p: each.name for p, each in tuned.fast.items()}
    runs = (tuned.folder / "runs").read_text().splitlines()
    assert [run.split("/")[0] for run in runs] == ["40", "", "40", *[""] * 6]
    assert {run.split("/", 1)[1] for run in runs} == {f"7/{' '.join(TEXT)}"}
    summary = json.loads((results / "summary.json").read_text())
    assert summary["provenance"]["details"]["library_folder"] == str(tuned.gpu.tables)
    assert summary["application"]["served"] == {"calls": 10, "hits": 10, "time_share": 1}
    assert "Verdict  faster: " in tuned.said
    assert shlex.split(tuned.said.splitlines()[-1]) == [
        *("gemmtune", "exec", str(results), "--", "sh", "app.sh", *TEXT)
    ]


def test_a_finished_run_is_captured_again_and_times_only_what_is_new(tuned):
    runs = (tuned.folder / "runs").read_text()
    said = tuned.tune()
    assert (tuned.folder / "runs").read_text().count("\n") == runs.count("\n") + 1
    assert "Verdict  faster: " in said and "plan: " not in said


def test_a_moved_result_launches_the_winners(tuned, tmp_path):
    moved = tuned.run.rename(tmp_path / "it's $(moved)")
    try:
        for p, winner in tuned.fast.items():
            log = tmp_path / f"{p.m}.launches"
            done = gemmtune(tuned.gpu.on(launches=log), "exec", moved, "--", *bench(tuned.gpu, p))
            assert (launched(done), done.stderr) == (winner.name, "")
            assert {tile(SimpleNamespace(name=line)) for line in log.read_text().splitlines()} == {
                tile(winner)
            }
    finally:
        moved.rename(tuned.run)


def test_a_copy_in_another_container_is_linked_to_the_build_there(tuned, elsewhere):
    gpu, deploy, tables = elsewhere
    script = (
        'set -eu; . "$0"/env.sh; . "$0"/env.sh; readlink "$HIPBLASLT_TENSILE_LIBPATH"/*.co >&2; exec "$@"'
    )
    sourced = subprocess.run(
        ["bash", "-c", script, deploy, *bench(gpu, TUNED[0])],
        env=os.environ | gpu.environment,
        capture_output=True,
        text=True,
    )
    assert launched(sourced) == tuned.fast[TUNED[0]].name
    assert {os.path.dirname(line) for line in sourced.stderr.splitlines()} == {str(tables)}  # noqa: PTH120
    homeless = gpu.on(env={"XDG_CACHE_HOME": "/dev/null", "TMPDIR": deploy.parent})
    assert launched(gemmtune(homeless, "exec", deploy, "--", *bench(gpu, TUNED[0]))) == launched(sourced)


def test_a_wheels_copy_is_sought_in_the_commands_own_environment(tuned, elsewhere, older_hipblaslt, tmp_path):
    gpu, deploy, tables = elsewhere
    manifest = json.loads((deploy / "library.json").read_text())
    manifest["home"] = "/gone/site-packages/torch/lib/hipblaslt/library"
    (deploy / "library.json").write_text(json.dumps(manifest))
    for name, bundled in ("same", tables), ("other", older_hipblaslt.tables):
        venv.create(tmp_path / name, symlinks=True)
        (lib := next((tmp_path / name).glob("lib/*/site-packages")) / "torch/lib").mkdir(parents=True)
        (lib / "hipblaslt").symlink_to(bundled.parent)
        is_on = "import os; print('HIPBLASLT_TENSILE_LIBPATH' in os.environ)"
        done = gemmtune(gpu, "exec", deploy, "--", tmp_path / name / "bin/python", "-c", is_on)
        assert done.stdout == f"{name == 'same'}\n"


def test_another_build_or_gpu_runs_untuned_and_says_so_in_one_line(tuned, older_hipblaslt):
    for gpu, cause in [
        (
            older_hipblaslt.on(env={"LD_LIBRARY_PATH": older_hipblaslt.root / "lib"}),
            "another hipBLASLt build",
        ),
        (tuned.gpu.on("gfx1201"), "tuned on gfx1100 with 48 CUs, and this is gfx1201 with 32 CUs"),
        (tuned.gpu.on(cus=42), "this is gfx1100 with 42 CUs"),
    ]:
        done = gemmtune(gpu, "exec", tuned.run, "--", *bench(gpu, TUNED[0]))
        assert launched(done) == launched(gpu.run("hipblaslt-bench", *bench(gpu, TUNED[0])[1:]))
        (line,) = done.stderr.splitlines()
        assert cause in line and line.endswith("running untuned")


def test_hits_and_misses_survive_a_kill_and_the_misses_can_be_tuned(tuned, tmp_path):
    gpu, report, launches = tuned.gpu, tmp_path / "hits.csv", tmp_path / "launches"
    script = f"""
        {shlex.join(bench(gpu, TUNED[0]))}
        FAKE_HIP_LAUNCHES={launches} {shlex.join(bench(gpu, OTHER, 10**8))} &
        until [ "$(cat {launches} | wc -l)" -gt 50 ]; do sleep 0.05; done 2>/dev/null
        kill -9 $!; wait; kill -9 $$"""
    done = gemmtune(gpu, "exec", tuned.run, "--report", report, "--", "sh", "-c", script)
    assert done.returncode == -signal.SIGKILL and "gemmtune: served " in done.stderr
    with report.open() as stream:
        calls = {(int(row["m"]), row["answer"]): int(row["calls"]) for row in csv.DictReader(stream)}
    assert calls.keys() == {(384, "hit"), (OTHER.m, "no_entry")}
    assert calls[384, "hit"] == 5
    assert calls[OTHER.m, "no_entry"] >= len(launches.read_text().splitlines()) - 1
    assert {p.m for p in load_workload([report]).calls} == {384, OTHER.m}

    copy = shutil.copytree(tuned.run, tmp_path / "extended", symlinks=True)
    # A change that no file named by the command, and no variable, shows.
    (tuned.folder / "deep").mkdir()
    (tuned.folder / "deep/more").write_text(shlex.join(bench(gpu, OTHER._replace(k=32))))
    try:
        said = tuned.tune("-d", copy, "--config", f"problems={report}", "--until", "plan")
    finally:
        shutil.rmtree(tuned.folder / "deep")
    assert "plan: 4 problems" in said and "2 still to time" in said


def test_ctrl_c_ends_only_the_capture_of_a_server(hipblaslt, tmp_path):
    server = f"{shlex.join(bench(hipblaslt, OTHER))} >/dev/null; sleep 600 & echo $!; wait"
    words = ["tune", "--config", "backend=hipblaslt", "--until", "capture", "--", "sh", "-c", server]
    with subprocess.Popen(
        [hipblaslt.python, "-m", "gemmtune", *words],
        cwd=tmp_path,
        env=os.environ | hipblaslt.environment,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        assert run.stdout.read() == b""  # which the server's worker would hold open
    assert run.returncode == 0
    assert json.loads((tmp_path / "results/capture/capture.json").read_text())["was_stopped"]
    assert [p.m for p in load_workload([tmp_path / "results/capture/calls.csv"]).calls] == [OTHER.m]
