"""The C library, preloaded into a process that calls a fake classic cuBLAS."""

import subprocess

import pytest
from vendors.nvidia.preloading import (
    CLASSIC,
    FIXTURES,
    FORMAT_1_TABLE,
    H100,
    MIB,
    PICK,
    SPLIT,
    STREAM,
    WINNER,
    WORKSPACE,
    built,
    entry,
    linear,
    on_fake_and_real_descriptors,
    question,
    run_application,
    sanitized,
)

from gemmtune.io.compiler import run_compiler
from gemmtune.problems import load_workload
from gemmtune.vendors.nvidia.calls import PreloadReports
from gemmtune.vendors.nvidia.cublaslt.names import AlgoConfig
from gemmtune.vendors.nvidia.preload.table import write_table


def classic(**fields):
    return linear(api="classic", **fields)


PROBLEM = classic()
CALLS = [
    (PROBLEM, None),
    *((classic(**{size: 48}), None) for size in "mnk"),
    (classic(trans_a="N"), None),
    (classic(trans_b="T"), None),
    (classic(beta=1), None),
    (classic(dtype="fp16"), None),
    *((classic(dtype="fp16", compute_type="fp16", beta=beta), None) for beta in (0, 1)),
    (classic(reduction_mask=2), None),
    (classic(c_type="fp32"), None),
    (classic(dtype="int8", c_type="int32"), None),
    (classic(lda=2048, ldb=4096, ldc=1024), None),
    (classic(batch=4), None),
    (classic(batch=4, stride_a=0, stride_b=MIB, stride_c=2 * MIB, stride_d=2 * MIB), None),
    (classic(dtype="fp16", c_type="fp32"), "cublasSgemmEx"),
    (classic(dtype="fp16", compute_type="fp16", n=40), "cublasHgemm"),
    (classic(dtype="fp16", compute_type="fp16", batch=3, beta=1), "cublasHgemmStridedBatched"),
    (classic(dtype="fp32"), "cublasSgemm_v2"),
    (classic(dtype="tf32"), "cublasSgemm_v2"),
    (classic(dtype="fp64"), "cublasDgemm_v2"),
    (classic(dtype="fp64", beta=1), "cublasDgemm_v2"),
    (classic(dtype="fp32", batch=3, trans_b="T"), "cublasSgemmStridedBatched"),
    (classic(dtype="fp64", batch=3, lda=2048), "cublasDgemmStridedBatched"),
]
QUESTIONS = [question(problem, function=function) for problem, function in CALLS]


@pytest.fixture(scope="module")
def untouched():
    session = run_application(QUESTIONS, {})
    assert set(session.firsts) == {CLASSIC}
    return [answer["product"] for answer in session.answers]


@on_fake_and_real_descriptors
def test_each_call_gets_its_own_solution_for_the_product_that_it_asked_for(ask, untouched, major):
    names = [AlgoConfig(66, tile).name for tile in range(len(CALLS))]
    entries = [entry(problem, name) for (problem, _), name in zip(CALLS, names, strict=True)]
    session = ask(entries, [question(problem, function=function, major=major) for problem, function in CALLS])
    assert (session.firsts, session.messages) == (names, [])
    assert [answer["product"] for answer in session.answers] == untouched
    assert {(answer["product"][0], *answer["workspace"]) for answer in session.answers} == {
        (STREAM, WORKSPACE, 32 * MIB)
    }


def test_every_other_call_reaches_cublas_as_it_was(ask, untouched):
    session = ask([entry(classic(beta=1))], QUESTIONS)
    assert session.firsts == [WINNER if problem == classic(beta=1) else CLASSIC for problem, _ in CALLS]
    assert [answer["product"] for answer in session.answers] == untouched


def test_an_entry_serves_only_the_api_that_it_was_shown_for(ask):
    entries = [entry(classic(n=1)), entry(linear(n=2))]
    questions = [question(linear(n=n, api=api)) for n in (1, 2) for api in ("classic", "lt")]
    assert ask(entries, questions).firsts == [WINNER, PICK, CLASSIC, WINNER]


def test_a_format_1_table_leaves_classic_calls_alone(ask):
    session = ask(None, [question(linear()), question(PROBLEM)], GEMMTUNE_TABLE=str(FORMAT_1_TABLE))
    assert session.firsts == [WINNER, CLASSIC]


def test_the_handles_modes_and_the_callers_algo_are_respected(ask):
    settings = [("MathMode", mode) for mode in (1, 2, 4, 8, 18)]
    settings += [("PointerMode_v2", 1), ("AtomicsMode", 1), ("SmCountTarget", 100)]
    questions = [question(PROBLEM, setup=[[f"cublasSet{name}", value]]) for name, value in settings]
    questions += [question(PROBLEM, algo=algo) for algo in (1, 100, 999)]
    questions += [question(classic(dtype="fp32"), algo=99), question(classic(alpha=0))]
    assert set(ask([entry(PROBLEM), entry(classic(dtype="fp32"))], questions).firsts) == {CLASSIC}


def test_settings_without_effect_still_hit(ask):
    settings = [("MathMode", 3), ("MathMode", 16), ("SmCountTarget", 132)]
    questions = [question(PROBLEM, setup=[[f"cublasSet{name}", value]]) for name, value in settings]
    questions += [question(classic(alpha=2)), question(PROBLEM, function="cublasGemmStridedBatchedEx")]
    assert set(ask([entry(PROBLEM)], questions).firsts) == {WINNER}


def test_a_reduction_in_the_outputs_type_can_be_forbidden(ask):
    rounding = AlgoConfig(66, 10, splitk=2, red=4).name
    questions = [
        question(classic(n=n), setup=[["cublasSetMathMode", mode]]) for n in (1, 2) for mode in (0, 16)
    ]
    entries = [entry(classic(n=1), rounding), entry(classic(n=2), SPLIT)]
    assert ask(entries, questions).firsts == [rounding, CLASSIC, SPLIT, SPLIT]


def test_only_a_workspace_that_the_handle_has_now_is_used(ask):
    setups = [
        [["cublasSetStream_v2", STREAM]],  # which gives the workspace up
        [["!cublasSetStream_v2", STREAM + 1]],
        [["cublasSetWorkspace_v2", WORKSPACE + 1, 32 * MIB]],  # which fails
        [["cublasSetWorkspace_v2", WORKSPACE, 1024]],
        [["cublasSetWorkspace_v2", 0, 32 * MIB]],
    ]
    questions = [question(PROBLEM, setup=each) for each in setups]
    assert set(ask([entry(PROBLEM, SPLIT)], questions).firsts) == {CLASSIC}
    answers = ask([entry(PROBLEM)], questions).answers
    assert {answer["names"][0] for answer in answers} == {WINNER}
    assert [answer["workspace"] for answer in answers] == [[0, 0]] * 3 + [[WORKSPACE, 1024], [0, 0]]


def test_a_workspace_is_not_used_once_threads_share_its_handle(ask):
    questions = [question(PROBLEM, shared=shared) for shared in (True, False)]
    assert ask([entry(PROBLEM, SPLIT)], questions).firsts == [CLASSIC, SPLIT]


def test_a_new_handle_does_not_inherit_the_workspace_of_an_old_one(ask):
    questions = [question(PROBLEM), question(PROBLEM)]
    questions[0]["setup"], questions[1]["setup"] = [["cublasSetWorkspace_v2", WORKSPACE, 32 * MIB]], []
    reusing_addresses = "detect_leaks=0:quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
    assert ask([entry(PROBLEM, SPLIT)], questions, ASAN_OPTIONS=reusing_addresses).firsts == [SPLIT, CLASSIC]


def test_each_calls_own_addresses_decide_its_alignment(ask):
    addresses = [
        (256, 512, 768),
        (264, 512, 768),
        (256, 520, 768),
        (256, 512, 776),
        (272, 528, 784),
        (0, 512, 768),
    ]
    session = ask([entry(PROBLEM)], [question(PROBLEM, addresses=each) for each in addresses])
    assert session.firsts == [WINNER, CLASSIC, CLASSIC, CLASSIC, WINNER, CLASSIC]


def test_a_refused_launch_falls_back_and_a_failed_one_is_not_repeated(ask):
    refused, failing = AlgoConfig(66, 998).name, AlgoConfig(66, 997).name
    entries = [entry(classic(n=1), refused), entry(classic(n=2), failing)]
    answers = ask(entries, [question(classic(n=n), times=2) for n in (1, 2)]).answers
    assert [(each["status"], *each["names"]) for each in answers] == [(0, CLASSIC), (13, failing)]


def test_a_repeated_hit_is_checked_once_and_never_asks_the_heuristic(ask):
    answer = ask([entry(PROBLEM)], [question(PROBLEM, times=1000)]).answers[0]
    assert (answer["names"], answer["checks"], answer["heuristics"]) == ([WINNER], 1, 0)


def test_each_caller_keeps_its_own_cublas_and_each_gpu_its_own_picks(ask):
    assert ask([entry(PROBLEM)], [question(PROBLEM, major=each) for each in (12, 13)]).firsts == [
        CLASSIC,
        WINNER,
    ]
    for current, expected in (("0", CLASSIC), ("1", WINNER)):
        assert ask(None, [question(PROBLEM)], FAKE_GPUS="AH", FAKE_CURRENT=current).firsts == [expected]


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_many_threads_and_more_token_counts_than_are_remembered(tmp_path, table, sanitizer):
    write_table(table, H100, [entry(linear(n=400, api=api), first_n=1) for api in ("lt", "classic")])
    libraries = [str(built() / f"{name}.so.13") for name in ("libcublas", "libcublasLt")]
    program, report = str(tmp_path / "stress"), tmp_path / "hits.csv"
    run_compiler(
        [str(FIXTURES / "stress.c"), f"-fsanitize={sanitizer}", "-pthread", "-o", program, *libraries]
    )
    environment = {
        "LD_LIBRARY_PATH": str(built()),
        "GEMMTUNE_TABLE": str(table),
        "GEMMTUNE_REPORT": str(report),
    }
    environment["LD_PRELOAD"] = sanitized(sanitizer)["LD_PRELOAD"]
    done = subprocess.run([program], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "gemmtune: cuBLAS calls: hit 6400, no_entry 4800\n")
    assert list(load_workload([str(report)]).calls.values()) == [8] * 1400


def test_without_a_table_every_call_is_recorded_with_the_workspace_on_offer(ask, tmp_path, untouched):
    report = tmp_path / "calls.csv"
    others = [classic(n=5, workspace=0), linear(bias=True, workspace=MIB), linear(beta=1), linear()]
    others += [linear(beta=1, reduction_mask=2), linear(dtype="fp16", compute_type="fp16", beta=1)]
    questions = [*QUESTIONS, *(question(each, matmul="with algo") for each in others)]
    questions.append(question(linear(n=3, beta=1), matmul="without algo"))
    unused = f"{sanitized()['LD_PRELOAD']}:libcublasLt.so.12"
    session = ask(
        None,
        questions * 2,
        GEMMTUNE_TABLE="",
        GEMMTUNE_REPORT=str(report),
        GEMMTUNE_NOTES="1",
        LD_PRELOAD=unused,
    )
    expected = [*(problem for problem, _ in CALLS), *others, linear(n=3, beta=1)]
    assert load_workload([str(report)]).calls == {problem.canonical(): 2 for problem in expected}
    assert PreloadReports().logged_library(tmp_path) == built() / "libcublasLt.so.13"
    assert session.messages == [f"gemmtune: cuBLAS calls: hit 0, no_entry {2 * len(expected)}"]
    assert [answer["product"] for answer in session.answers[: len(CALLS)]] == untouched


def test_a_process_that_is_killed_leaves_every_call_with_half_its_count_or_more(ask, tmp_path):
    report, counts = tmp_path / "calls.csv", {classic(n=1): 1, classic(n=2): 1000, linear(): 62}
    questions = [question(problem, times=times) for problem, times in counts.items()]
    ask(None, questions, ending="kill", GEMMTUNE_TABLE="", GEMMTUNE_REPORT=str(report))
    found = load_workload([str(report)]).calls
    assert found.keys() == counts.keys()
    assert all(counts[each] / 2 <= found[each] <= counts[each] for each in counts)
