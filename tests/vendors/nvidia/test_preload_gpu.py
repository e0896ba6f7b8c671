"""The preload route with the real cuBLAS, and with PyTorch."""

import csv
import importlib.util
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from ship.runs import ship, win
from vendors.nvidia.preloading import FIXTURES, GPU_KINDS, MIB, linear

from gemmtune.measure.protocol import Extras
from gemmtune.problems import load_workload
from gemmtune.results.verified import TokenRange, write_ranges
from gemmtune.vendors.nvidia.preload.library import capture_variables
from gemmtune.vendors.nvidia.vendor import Nvidia

pytestmark = pytest.mark.gpu
needs_pytorch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

APPLICATION = [sys.executable, "-W", "error:bgemm", "-W", "error:gemm", FIXTURES / "pytorch_calls.py"]
LISTED = linear(2048, 48, 4096)  # as from a list of sizes, so not marked as classic


def challenger(gemm):
    """A split one where that fits, since it uses the caller's workspace."""
    kernels = sorted(gemm.kernels(), key=lambda each: not each.workspace_bytes)
    return next(each for each in kernels if not gemm.is_default(each.name))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Nvidia().open_library(None)


def as_wins(library, problems):
    extras, outcomes = Extras.unread(library.runtime.allocate(256)), []
    for problem in problems:
        with closing(library.pose(problem, extras)) as gemm:
            outcomes.append(win(problem, gemm.pick(), challenger(gemm)))
    return outcomes


def shipped_lines(library, outcomes):
    route = ship(outcomes, library.provenance)["preload"]
    assert route["problems"] == len(outcomes), route["notes"]
    return route["lines"]


def captured_from(calls):
    variables = capture_variables(Path("calls"), os.environ)
    done = subprocess.run(
        [*APPLICATION, calls], env=os.environ | variables, stderr=subprocess.PIPE, text=True
    )
    assert done.returncode == 0 and "uncovered" not in done.stderr, done.stderr
    return load_workload(["calls/*.csv"]).calls


def answers_to(calls, lines):
    script, reporting = "\n".join([*lines, 'exec "$@"']), os.environ | {"GEMMTUNE_REPORT": "hits.csv"}
    subprocess.run(["sh", "-c", script, "sh", *APPLICATION, calls], env=reporting, check=True)
    return [(row["n"], row["answer"]) for row in csv.DictReader(Path("hits.csv").read_text().splitlines())]


def test_the_winner_of_each_attribute_is_served_in_a_fresh_process(library):
    shipped_lines(library, as_wins(library, GPU_KINDS.values()))


@needs_pytorch
def test_what_pytorch_calls_is_captured_served_and_still_right(library):
    captured = captured_from("plain")
    assert {(each.api, each.workspace >= MIB) for each in captured} == {("classic", True), ("lt", True)}
    outcomes = as_wins(library, [LISTED, *(each for each in captured if each.n not in (12, 20, LISTED.n))])
    first = next(
        each
        for each in outcomes
        if each.problem == linear(2048, 16, 4096, api="classic", workspace=each.problem.workspace)
    )
    write_ranges([TokenRange(first.problem, 9, 16, first.winner.name)])
    answers = answers_to("plain", shipped_lines(library, outcomes))
    assert {each for each in answers if each[1] != "hit"} == {("20", "no_entry")}
    assert len(answers) == len(captured)


@needs_pytorch
def test_so_are_its_fp8_products_and_its_settings(library):
    captured = captured_from("attributes")
    assert {each.scale_ab for each in captured} == {"none", "scalar", "vector", "1x128", "128x128/1x128"}
    assert any(each.fast_accum for each in captured) and any(each.sm_count for each in captured)
    assert {each.api for each in captured if each.reduction_mask == 2} == {"classic", "lt"}
    assert {each.api for each in captured if each.compute_type == "fp16"} == {"classic", "lt"}
    answers = answers_to("attributes", shipped_lines(library, as_wins(library, captured)))
    assert [answer for _, answer in answers] == ["hit"] * len(captured)


@needs_pytorch
def test_so_is_cublas_hgemm(library):
    captured = captured_from("half")
    assert {(each.compute_type, each.batch) for each in captured} == {("fp16", 1), ("fp16", 3)}
    assert answers_to("half", shipped_lines(library, as_wins(library, captured))) == [("24", "hit")] * 2
