"""The C library, preloaded into a process that calls a fake cuBLASLt."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from vendors.nvidia.preloading import (
    CLASSIC,
    FIXTURES,
    FORMAT_1_TABLE,
    H100,
    KINDS,
    MIB,
    PICK,
    RANKING,
    SPLIT,
    WINNER,
    built,
    entry,
    fp8,
    linear,
    needs_cublas,
    on_fake_and_real_descriptors,
    question,
)

from gemmtune.io.compiler import run_compiler
from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import load_workload
from gemmtune.problems.resizing import with_tokens
from gemmtune.vendors.nvidia.cublaslt.names import AlgoConfig
from gemmtune.vendors.nvidia.environment import ARITHMETIC_VARIABLES, BATCH_INVARIANCE_VARIABLES
from gemmtune.vendors.nvidia.preload.library import LIBRARY_NAME, SOURCE, read_back
from gemmtune.vendors.nvidia.preload.table import write_table

PROBLEM, GELU = linear(), linear(activation="gelu", aux=True)


@on_fake_and_real_descriptors
def test_each_kind_of_problem_gets_its_own_solution_and_is_reported_as_itself(ask, tmp_path, major):
    names, report = [AlgoConfig(66, tile).name for tile in range(len(KINDS))], tmp_path / "hits.csv"
    questions = [question(each, major=major, matmul="with algo") for each in KINDS]
    session = ask(list(map(entry, KINDS, names)), questions, GEMMTUNE_REPORT=str(report))
    assert session.firsts == names
    assert session.messages == [f"gemmtune: cuBLAS calls: hit {len(KINDS)}"]
    assert load_workload([str(report)]).calls == {each.canonical(): 1 for each in KINDS}


def test_an_entry_serves_no_other_kind_of_problem(ask):
    session = ask([entry(PROBLEM)], list(map(question, KINDS)))
    assert session.firsts == [WINNER] + [PICK] * (len(KINDS) - 1)


@needs_cublas
def test_what_the_tuner_poses_to_the_real_library_is_read_as_the_same_problem(tmp_path):
    pytest.importorskip("nvmath", reason="needs the cuda extra")
    problems = [
        linear(reduction_mask=2),
        *(each for each in KINDS if not (each.aux and each.activation == "relu")),
    ]
    environment = {
        "LD_LIBRARY_PATH": str(built()),
        "LD_PRELOAD": f"{built() / LIBRARY_NAME}:libcublasLt.so.real",
        "GEMMTUNE_REPORT": str(report := tmp_path / "calls.csv"),
    }
    command = [sys.executable, FIXTURES / "tuner.py"]
    subprocess.run(command, input=json.dumps(problems), env=os.environ | environment, text=True, check=True)
    assert load_workload([str(report)]).calls == {each.canonical(): 1 for each in problems}


def test_the_algo_is_made_for_the_callers_types(ask):
    tf32, mixed = linear(dtype="tf32"), linear(a_type="fp8", b_type="bf8", c_type="fp16", d_type="bf16")
    session = ask([entry(tf32), entry(mixed)], [question(tf32), question(mixed)])
    assert [answer["types"] for answer in session.answers] == [[77, 0, 0, 0, 0, 0], [68, 0, 28, 29, 2, 14]]


def test_a_negative_split_is_carried(ask):
    name = AlgoConfig(66, 10, splitk=-2).name
    assert ask([entry(PROBLEM, name)], [question(PROBLEM)]).firsts == [name]


@pytest.mark.parametrize("fields", [{}, {"trans_b": "T"}, {"batch": 3}])
def test_ranges_include_both_ends_and_nothing_more(ask, fields):
    template = linear(n=64, **fields)
    entries = [entry(template, SPLIT, first_n=34), entry(with_tokens(template, 32), first_n=17)]
    session = ask(entries, [question(with_tokens(template, n)) for n in (16, 17, 25, 32, 33, 34, 64, 65)])
    assert session.firsts == [PICK, WINNER, WINNER, WINNER, PICK, SPLIT, SPLIT, PICK]


def test_workspace_is_checked_for_each_token_count(ask):
    need = 4 * 512 * 16 * 4
    calls = [
        linear(n=n, workspace=offer) for n, offer in ((16, need), (16, need - 1), (17, need), (16, need))
    ]
    session = ask([entry(linear(n=64), SPLIT, first_n=1)], list(map(question, calls)))
    assert session.firsts == [SPLIT, PICK, PICK, SPLIT]
    assert session.answers[0]["workspace"] == need


@pytest.mark.parametrize(("family", "needed"), [(70, 64), (66, 16)])
def test_alignment_of_every_operand_the_bias_the_auxiliary_matrix_and_the_scales(ask, family, needed):
    problem, name = fp8("1x128", bias=True, activation="gelu", aux=True), AlgoConfig(family).name
    questions = [
        question(problem, **change)
        for alignment in (needed, needed // 2)
        for change in [
            *({"operation": {i: 0x7000 + alignment}} for i in (8, 11, 17, 18)),
            *({"preference": {i: alignment}} for i in range(5, 9)),
        ]
    ]
    assert ask([entry(problem, name)], questions).firsts == [name] * 8 + [PICK] * 8


def test_the_preference_is_honoured(ask):
    masks, implementations, waves = (
        ({3: m} for m in (2, 5, 0)),
        ({12: m} for m in (2, 5)),
        ({9: 2.0}, {9: 1.5}),
    )
    questions = [question(PROBLEM, preference=each) for each in (*masks, *implementations, *waves, {0: 1})]
    assert ask([entry(PROBLEM, SPLIT)], questions).firsts == [
        SPLIT,
        PICK,
        PICK,
        SPLIT,
        PICK,
        SPLIT,
        PICK,
        PICK,
    ]
    assert ask([entry(PROBLEM)], [question(PROBLEM, preference={3: 0})]).firsts == [PICK]


def test_a_callers_reductions_are_part_of_its_problem(ask):
    entries = [entry(linear(m=77, reduction_mask=2), SPLIT), entry(linear(m=77))]
    questions = [question(linear(m=77), preference={3: mask}) for mask in (2, 7, 3, 0xF2)]
    assert ask(entries, questions).firsts == [SPLIT, WINNER, PICK, SPLIT]
    assert ask(entries[:1], questions[1:2]).firsts == [AlgoConfig(13, 4).name]


@on_fake_and_real_descriptors
def test_settings_outside_the_key_pass_through_and_are_not_captured(ask, tmp_path, major):
    plain = [5, 6, 16, 17, 18, 19, 20, 31, 32, 33, 34, 36, 37]
    operations = [{i: 1} for i in plain] + [{1: 2}, {2: 4}, {3: 2}, {0: 65}, {0: 69}, {0: 78}]
    changes = [(PROBLEM, each) for each in operations] + [
        (GELU, {12: 8}),  # less than m
        *((GELU, {i: 1}) for i in (23, 24, 35)),  # the auxiliary matrix's scale and maximum
        *((GELU._replace(batch=4), {i: 8}) for i in (10, 13, 14)),
        (fp8("1x128"), {17: 0}),
        (fp8("1x32", d_type="fp8"), {36: 0x100, 37: 2}),  # scales that are computed for D
        (fp8(d_type="fp8", scale_cd=True), {19: 0x100}),
    ]
    questions = [question(problem, major=major, operation=each) for problem, each in changes]
    questions += [question(PROBLEM, major=major, layout={i: 1}) for i in (1, 8)]
    questions.append(question(PROBLEM, major=major))
    questions[-1]["layouts"][1][0][2] += 1
    session = ask(list(map(entry, KINDS)), questions, GEMMTUNE_REPORT=str(tmp_path / "hits.csv"))
    assert set(session.firsts) == {PICK}
    assert session.messages == [f"gemmtune: cuBLAS calls: hit 0, uncovered {len(questions)}"]


def test_only_the_sixteen_epilogues_that_exist_are_read(ask, tmp_path):
    questions = [
        question(GELU if bits & 128 else PROBLEM, operation={7: bits, 22: -1}) for bits in range(1025)
    ]
    session = ask([entry(PROBLEM)], questions, GEMMTUNE_REPORT=str(tmp_path / "hits.csv"))
    assert session.messages == ["gemmtune: cuBLAS calls: hit 1, no_entry 15, uncovered 1009"]


def test_a_setting_from_a_later_version_passes_through(ask):
    assert ask([entry(PROBLEM)], [question(PROBLEM, operation={45: 1})]).firsts == [PICK]


def test_settings_without_effect_still_hit(ask):
    changes = [{"operation": {15: 132}}, {"operation": {8: 2, 26: 0}}, {"layout": {6: 12345}}]
    changes += [{"operation": dict.fromkeys((10, 11, 12, 13, 14, 22, 23, 24), 8)}]  # of a batch, or of aux
    changes += [{"operation": {35: 1}}, {"layout": {7: 1}}]  # aux's scale mode, and a complex type's plane
    questions = [question(PROBLEM, **each) for each in changes]
    questions += [question(GELU, operation={13: 8, 22: -1}), question(fp8(), operation={17: 0x8004})]
    assert ask(list(map(entry, KINDS)), questions).firsts == [WINNER] * 8


@pytest.mark.parametrize(
    ("solution", "requested", "expected"),
    [
        (WINNER, 2, [WINNER, PICK]),
        (WINNER, 3, [WINNER, *RANKING[:2]]),
        (WINNER, 8, [WINNER, *RANKING]),
        (RANKING[1], 8, [RANKING[1], RANKING[0], RANKING[2]]),
        (RANKING[2], 3, [RANKING[2], *RANKING[:2]]),
        (PICK, 2, RANKING[:2]),
    ],
)
def test_the_librarys_ranking_follows_without_a_repeat(ask, solution, requested, expected):
    session = ask([entry(PROBLEM, solution)], [question(PROBLEM, requested=requested)])
    assert session.answers[0]["names"] == expected


def test_a_problem_without_a_pick_is_served(ask):
    questions = [question(linear(m=13), requested=4), question(linear(m=13, n=1))]
    answers = ask([entry(linear(m=13))], questions).answers
    assert [(each["status"], each["names"]) for each in answers] == [(0, [WINNER]), (15, [])]


@pytest.mark.parametrize("name", [AlgoConfig(66, 999).name, AlgoConfig(500).name])
def test_a_solution_that_cublaslt_refuses_is_not_offered(ask, name):
    assert ask([entry(PROBLEM, name)], [question(PROBLEM)]).firsts == [PICK]


def test_bad_arguments_get_the_librarys_own_errors(ask):
    questions = [question(PROBLEM, null=position) for position in range(7)] + [question(PROBLEM, requested=0)]
    assert [each["status"] for each in ask([entry(PROBLEM)], questions).answers] == [1] + [7] * 7


def test_a_repeated_hit_asks_cublaslt_nothing(ask):
    answer = ask([entry(PROBLEM)], [question(PROBLEM, times=1000)]).answers[0]
    assert (answer["names"], answer["checks"], answer["heuristics"]) == ([WINNER], 1, 0)


def test_a_call_of_another_size_is_hardly_read(ask):
    first, second = ask([entry(PROBLEM)], [question(linear(n=17), times=n) for n in (1, 1001)]).answers
    assert (second["reads"] - first["reads"]) // 1000 == 3 + 4  # ours, and the fake heuristic's own


def test_a_hit_reads_only_what_has_an_effect_on_it(ask):
    first, second = ask([entry(PROBLEM)], [question(PROBLEM, times=n) for n in (1, 1001)]).answers
    size, operation, layout, preference = 4, 25, 7, 9
    assert (second["reads"] - first["reads"]) // 1000 == size + operation + 3 * layout + preference


def test_a_winner_is_served_only_against_the_pick_that_it_beat(ask):
    tuned = linear(m=77)
    changes = [{}, {1: 64 * MIB}, {1: 8 * MIB}, {1: MIB}, {3: 2}]
    questions = [question(tuned, preference=each) for each in changes]
    assert ask([entry(tuned)], questions).firsts == [WINNER] * 3 + [PICK] * 2
    larger_pick = AlgoConfig(13, 4).name
    assert ask([entry(linear(m=77, workspace=MIB))], questions).firsts == [larger_pick] * 3 + [WINNER] * 2


def test_a_product_without_an_algo_is_served_and_one_with_an_algo_is_left_alone(ask):
    questions = [question(each, matmul="without algo") for each in (PROBLEM, linear(n=1))]
    assert ask([entry(PROBLEM)], questions).firsts == [WINNER, PICK]
    (answer,) = ask([entry(PROBLEM, AlgoConfig(66, 998).name)], questions[:1]).answers
    assert (answer["status"], answer["names"]) == (0, [PICK])  # it was refused at its launch
    chosen_by_the_caller = question(PROBLEM, matmul="with algo", preference={3: 0})
    assert ask([entry(PROBLEM)], [chosen_by_the_caller]).firsts == [PICK]


@pytest.mark.parametrize("name", BATCH_INVARIANCE_VARIABLES)
def test_no_table_is_used_in_a_batch_invariant_mode(ask, name):
    problems = [PROBLEM, linear(api="classic")]
    session = ask(list(map(entry, problems)), list(map(question, problems)), **{name: "1"})
    assert session.firsts == [PICK, CLASSIC]
    assert f"{name} asks for batch-invariant results" in session.messages[0]
    assert ask(None, [question(PROBLEM)], **{name: "0"}).firsts == [WINNER]


@pytest.mark.parametrize("name", ARITHMETIC_VARIABLES)
def test_a_variable_that_changes_the_arithmetic_must_be_as_it_was_tuned(ask, name):
    session = ask([entry(PROBLEM)], [question(PROBLEM)], **{name: "0"})
    assert session.firsts == [PICK]
    assert f"no TF32 or emulation variable, and this process has {name}=0" in session.messages[0]
    settings = dict.fromkeys(reversed(ARITHMETIC_VARIABLES), "1")
    provenance = replace(H100, settings=settings)
    assert ask([entry(PROBLEM)], [question(PROBLEM)], provenance=provenance, **settings).firsts == [WINNER]
    assert ask(None, [question(PROBLEM)], **settings | {name: "0"}).firsts == [PICK]


def test_bindings_that_look_the_function_up_by_name_are_served(ask):
    questions = [question(each, by_name=True) for each in (PROBLEM, linear(n=1))]
    assert ask([entry(PROBLEM)], questions).firsts == [WINNER, PICK]


@pytest.mark.parametrize("order", ["{tracer}:{ours}", "{ours}:{tracer}", "{ours}:{copy}"])
def test_another_library_may_stand_in_for_the_same_function(ask, tmp_path, order):
    ours = built() / LIBRARY_NAME
    tracer, copy = built() / "tracer.so", shutil.copy(ours, tmp_path)
    questions = [question(PROBLEM), question(linear(n=1))]
    preloaded = f"{order.format(tracer=tracer, ours=ours, copy=copy)}:libcublasLt.so.13"
    assert ask([entry(PROBLEM)], questions, LD_PRELOAD=preloaded).firsts == [WINNER, PICK]


def test_each_caller_keeps_its_own_cublaslt(ask, table):
    questions = [question(each, major=major) for each in (PROBLEM, linear(n=1)) for major in (12, 13)]
    session = ask([entry(PROBLEM)], questions)
    older_pick = AlgoConfig(12, 1).name
    assert session.firsts == [older_pick, WINNER, older_pick, PICK]
    assert session.messages == [
        f"gemmtune: {table} was tuned with cuBLASLt 130100, and this is 120800; cuBLAS's own picks are used"
    ]


@pytest.mark.parametrize(
    ("variables", "other"),
    [
        ({"FAKE_GPUS": "A"}, "NVIDIA A100 (sm_80, 108 SMs)"),
        ({"FAKE_GPUS": "P"}, "NVIDIA H100 80GB HBM3 (sm_90, 108 SMs)"),
        ({"FAKE_GPUS": "HA", "FAKE_CURRENT": "1"}, "NVIDIA A100"),
        ({"FAKE_GPUS": "HA"}, "NVIDIA A100"),
    ],
)
def test_another_gpu_gets_one_warning(ask, variables, other):
    session = ask([entry(PROBLEM)], [question(PROBLEM, times=100)], threads=4, **variables)
    assert [answers[0]["names"] for answers in session.threads] == [[PICK]] * 4
    (message,) = session.messages
    assert f"tuned on NVIDIA H100 80GB HBM3 (sm_90, 132 SMs), and this is {other}" in message


def test_the_right_gpu_among_others_is_served(ask):
    session = ask([entry(PROBLEM)], [question(PROBLEM)], FAKE_GPUS="AH", FAKE_CURRENT="1")
    assert (session.firsts, session.messages) == ([WINNER], [])


def test_facts_that_a_recording_lacks_are_not_compared(ask):
    recorded = replace(H100, device="unknown", cus=0, library_version="unknown")
    assert ask([entry(PROBLEM)], [question(PROBLEM)], provenance=recorded, FAKE_GPUS="P").firsts == [WINNER]
    assert ask([entry(PROBLEM)], [question(PROBLEM)], provenance=recorded, FAKE_GPUS="A").firsts == [PICK]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "line 1: not a gemmtune table"),
        (lambda text: "\x7fELF\0" * 1000, "line 1: not a gemmtune table"),
        (lambda text: text.replace("table,2", "table,3"), "line 1: another format version"),
        (lambda text: text.replace("HBM3", "x" * 300), "line 3: malformed heading"),
        (lambda text: text.replace("entries,2", "entries,9999999999"), "line 7: more than a million entries"),
        (lambda text: text.replace("m,k,", "k,m,"), "line 8: unexpected columns"),
        (lambda text: text.replace("entries,2", "entries,1"), "line 9: more entries follow"),
        (lambda text: text[:-1], "line 10: the table is cut short"),
        (lambda text: text.replace(",33554432,", ",-1,"), "line 9: malformed entry"),
        (lambda text: text.replace("bf16", "bf15"), "line 9: malformed entry"),
        (lambda text: text.replace(",20,32,", ",33,32,"), "line 10: malformed entry"),
        (lambda text: text.replace("cluster_2", "cluster_65538"), "line 10: malformed entry"),
        (lambda text: text.replace("_cluster_2", "_cluster"), "line 10: malformed entry"),
        (lambda text: text.replace(f",{SPLIT}", ""), "line 10: malformed entry"),
        (lambda text: text.replace(",20,32,", ",16,32,"), "line 10: entries up to here overlap"),
    ],
)
def test_a_malformed_table_is_refused_with_its_line(table, damage, cause):
    write_table(table, H100, [entry(PROBLEM), entry(linear(n=32), SPLIT, first_n=20)])
    table.write_text(damage(table.read_text()))
    with pytest.raises(GemmtuneError, match=f"{table}: {cause}"):
        read_back(built() / LIBRARY_NAME, table, [])


def test_a_malformed_table_is_not_used_at_all(ask, table):
    write_table(table, H100, [entry(PROBLEM), entry(linear(n=32))])
    table.write_text(table.read_text()[:-1])
    session = ask(None, [question(PROBLEM)] * 2)
    assert session.firsts == [PICK] * 2
    assert session.messages == [
        f"gemmtune: {table}: line 10: the table is cut short; cuBLAS's own picks are used"
    ]


def test_tables_damaged_at_random_are_refused_or_stay_consistent(tmp_path, table):
    write_table(
        table,
        H100,
        [entry(GELU), entry(linear(n=32, api="classic"), SPLIT, 20), entry(fp8("1x128/128x128"), SPLIT, 9)],
    )
    sources = [FIXTURES / "fuzz_table.c", SOURCE / "table.c", SOURCE / "key.c"]
    flags = [f"-I{SOURCE}", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run_compiler([*map(str, sources), *flags, "-o", str(program := tmp_path / "fuzz")])
    for seed in (table, FORMAT_1_TABLE):
        done = subprocess.run([program, seed, "3000"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert 100 < int(done.stdout) < 2000


def test_a_range_of_any_length_loads_at_once(ask):
    session = ask([entry(linear(n=16), first_n=1)._replace(last_n=10**18 - 1)], [question(linear(n=10**9))])
    assert session.firsts == [WINNER]


def test_a_table_with_windows_line_ends_is_read(ask, table):
    write_table(table, H100, [entry(PROBLEM)])
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert ask(None, [question(PROBLEM)]).firsts == [WINNER]


@pytest.mark.parametrize(
    ("variables", "cause"), [({}, "No such file"), ({"GEMMTUNE_TABLE": ""}, "is not set")]
)
def test_a_missing_table_gets_one_warning(ask, variables, cause):
    session = ask(None, [question(PROBLEM, times=2)], **variables)
    assert session.firsts == [PICK]
    (message,) = session.messages
    assert cause in message


def test_a_process_that_never_asks_is_left_alone(ask, tmp_path):
    assert ask(None, [], GEMMTUNE_REPORT=str(tmp_path / "hits.csv")).messages == []
    assert list(tmp_path.iterdir()) == []


def read_report(path):
    with path.open() as file:
        return sorted((int(row["n"]), row["answer"], int(row["calls"])) for row in csv.DictReader(file))


def test_the_report_says_why_each_call_missed(ask, tmp_path):
    entries = [entry(linear(n=4), SPLIT, first_n=1), entry(linear(n=5), AlgoConfig(66, 999).name)]
    questions = [
        question(linear(n=1), times=3),
        question(linear(n=2, workspace=0)),
        question(linear(n=3), preference={5: 2}),
        question(linear(n=4), preference={3: 0}),
        question(linear(n=5)),
        question(linear(n=6), times=2),
        question(linear(n=1), operation={5: 1}),
    ]
    session = ask(entries, questions, ending="fork", GEMMTUNE_REPORT=str(tmp_path / "hits-%i.csv"))
    assert session.messages == [
        "gemmtune: cuBLAS calls: hit 3, no_entry 2, small_workspace 1, misaligned 1, excluded 1, "
        "refused 1, uncovered 1"
    ]
    (report,) = tmp_path.glob("hits-[0-9]*.csv")
    answers = ["hit", "small_workspace", "misaligned", "excluded", "refused", "no_entry"]
    assert read_report(report) == list(zip(range(1, 7), answers, [3, 1, 1, 1, 1, 2], strict=True))


def test_a_report_that_cannot_be_written_says_so(ask, tmp_path):
    report = tmp_path / "missing" / "hits.csv"
    session = ask([entry(PROBLEM)], [question(PROBLEM)], GEMMTUNE_REPORT=str(report))
    assert session.messages[-1] == f"gemmtune: {report}: No such file or directory"
