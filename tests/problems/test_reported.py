"""Files in the shape of those that people post."""

import json
import textwrap
import time

import pytest
from problems import writers

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import Problem, load_workload
from gemmtune.problems.columns import real_column
from gemmtune.problems.formats import blocks

SIZES = {"m": 64, "n": 16, "k": 32}
P = Problem.create(**SIZES)
HALF_TN = {"dtype": "fp16", "trans_a": "T"}


def test_every_reported_file_gives_its_problems(corpus):
    expectations = json.loads((corpus / "reported/expected.json").read_text())
    assert len(expectations) >= 17
    for name, expected in expectations.items():
        found = [
            p._asdict() | {"calls": n} for p, n in load_workload([corpus / "reported" / name]).calls.items()
        ]
        assert len(found) == len(expected["problems"]), name
        for problem, fields in zip(found, expected["problems"], strict=True):
            assert {key: problem[key] for key in fields} == fields, name


PROFILE = {"rocblas_function": "gemm_ex", "transA": "T", "M": 64, "N": 16, "K": 32, "a_type": "f16_r"}
CUTLASS = "Problem,Provider,OperationKind,m,n,k,A,B,C,D,accum\n"
CLASSIC = writers.cublas(Problem.create(**SIZES, dtype="fp32"))


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("m,n,k,input_type,Output DType\n64,16,32,f16_r,f32_r", {"dtype": "fp16", "d_type": "fp32"}),
        ("m,n,k,dtype_a,B precision,acc_type\n64,16,32,fp8,bf8,half",
         {"a_type": "fp8", "b_type": "bf8", "compute_type": "fp16"}),
        ("m,n,k,A Transpose,b_t\n64,16,32,T,1", {"trans_a": "T", "trans_b": "T"}),
        ("m,n,k,op(A),b_transposed\n64,16,32,T,1", {"trans_a": "T", "trans_b": "T"}),
        ("bf16 with fp32 sums\n# not fp8\nm,n,k,groups,fp8,bits,name\n64,16,32,1,9.5,16,nn.Linear b8", {}),
        ("Not fp8, nor NT\nm,n,k,dtype,ta,kernel\n64,16,32,fp16,T,like_fp32_NN", HALF_TN),
        ("transA m n k\nT 64 16 32\nall done", {"trans_a": "T"}),
        ("> hipblaslt-bench -m 64 -n 16 \\\n> -k 32\n> > --transA T", HALF_TN),
        ("/* hipblaslt-bench -m 64 -n 16\n * -k 32 --transA T\n */", HALF_TN),
        ("// hipblaslt-bench -m 64 -n 16 -k 32\n// --transA T", HALF_TN),
        ("hipblaslt-bench -m 64 -n 16 -k 32 `\n  --transA T 1> out", HALF_TN),
        ("hipblaslt-bench -m 64 -n 16 -k 32 \N{EN DASH}transA T --iters $ITERS", HALF_TN),
        ("hipblaslt-bench -m 64 -n 16 -k 32 -r f32_r --compute_input_type f16_r",
         {"dtype": "fp32", "compute_input_type": "fp16"}),
        ("Type,Layout,m,n,k\nhalf,TN,64,16,32", HALF_TN),
        ("Type,op,m,n,k,batch time (us),weight dtype,#stride,sparsity\nlinear,mm,64,16,32,9,bf16,5,0", {}),
        ("Results\n\n| **M** | N | K | dtype |\n|:--|--:|---|---|\n| 64 | 16 | 32 | `half` |\n\nA \"note",
         {"dtype": "fp16"}),
        ("--\n   m   n   k  a_t  precision   time (usec)\n  64  16  32    1       half   9\n--", HALF_TN),
        ("[0]transA,transB,M,N,K,d_type,hipblaslt-Gflops,us\nT,N,64,16,32,f16_r, 9, 1", HALF_TN),
        (CUTLASS + "1,CUTLASS,gemm,64,16,32,f16:row,f16:column,void:column,f16:column,f32\n" * 2, HALF_TN),
        (CUTLASS + "1,cuBLAS,gemm,16,64,32,e5m2:row,e4m3:column,bf16:row,bf16:row,f32",
         {"a_type": "fp8", "b_type": "bf8", "trans_a": "T"}),
        ("Try `hipblaslt-bench -m 64 -n 16 -k 32 --transA T`, as in -m 9.", HALF_TN),
        ("hipblaslt-bench -m 64 -n 16 -k 32 --transA T".replace(" ", "\xa0"), HALF_TN),
        ('    "hipblaslt-bench -m 64 -n 16 -k 32 --transA T",', HALF_TN),
        ("hipblaslt-bench --api_method c -m 64 -n 16 -k 32", {"dtype": "fp16"}),
        ("hipblaslt-bench -m 64 -n 16 -k 32 --scale_type f32_r --transA T", HALF_TN),
        ("hipblaslt-bench -m 64 -n 16 \\ \n\n  -k 32 --transA T\nmpirun -n 8 app\n--Solution index: 4",
         HALF_TN),
        (f"- {PROFILE}", HALF_TN),
        (json.dumps([PROFILE], indent=2), HALF_TN),
        ("TRANSA: T\nTRANSB: N\nDataType: H\nComputeDataType: S\nSizes:\n- [64, 16, 1, 32]", HALF_TN),
        ("Bench:\n  ProblemType: {ComputeInputDataType: h, ComputeDataType: s, DataTypeD: s, TransposeA: 1}\n"
         "  ProblemSizes: [[64, 16, 1, 32]]", HALF_TN | {"d_type": "fp32"}),
        ("Tests:\n- function: gemm\n  precision: *double_precision\n  matrix_size: {M: 64, N: 16, K: 32}",
         {"dtype": "fp64"}),
        ("Tests:\n- function: {matmul: *f8bf8_precision_dst_fp32}\n  M: 64\n  N: 16\n  K: 32  # *not_this",
         {"a_type": "fp8", "b_type": "bf8", "d_type": "fp32"}),
        ("run,problem-progress,solution-progress\n0,0/0,0/1,Solution Skipped (slow): Cijk_Alik_Bljk_HHS_BH\n"
         '0,0/0,1/1,C,"(64,16,1,32)",None,Cijk_Alik_Bljk_HHS_BH_MT8,PASSED', HALF_TN),
        (CLASSIC.replace("DEFAULT_MATH", "TF32_TENSOR_OP_MATH"), {"dtype": "tf32", "api": "classic"}),
        ("I! cuBLAS (v13.1.0) function cublasStatus_t cublasHgemm(cublasHandle_t) called:\n"
         + "".join(f"i!  {name}: type=int; val={size}\n" for name, size in (SIZES | {"ldc": 64}).items()),
         {"dtype": "fp16", "compute_type": "fp16", "api": "classic"}),
    ],
)  # fmt: skip
def test_a_paste_gives_its_problem(read, text, fields):
    assert read(text + "\n").calls == {Problem.create(**SIZES | fields): 1}


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("Tranz A", "T"),
        ("weights", "fp8"),
        ("weight_format", "nvfp4"),
        ("variant", "TN"),
        ("storage", "row-major"),
        ("Leading dim of A", "80"),
        ("with bias?", "yes"),
        ("epilogue", "gelu"),
        ("weight scale", "1"),
        ("layoutA", "R"),
        ("lhs", "T"),
        ("kind", "rcr"),
        ("col_major", "0"),
        ("L", "4"),
        ("num_experts", "8"),
        ("freq", "400"),
        ("use_fp8", "True"),
        ("relu", "1"),
        ("fused_op", "gelu"),
        ("bits", "8"),
        ("prec", "h"),
        ("types", "fp8/fp8/bf16"),
        ("routine", "cublasSgemm"),
        ("scheme", "W8A8"),
        ("case", "big_TN"),
        ("pass", "wgrad"),
    ],
)
def test_an_unknown_column_that_may_change_the_problem_is_refused(read, column, cell):
    with pytest.raises(GemmtuneError, match=f"line 3: the column .* holds '{cell}'.* put # before its name"):
        read(f"m,n,k,{column}\n8,8,8,\n64,16,32,{cell}\n")
    assert read(f"m,n,k,#{column}\n64,16,32,{cell}\n").calls == {P: 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("FP8 GEMMs\nm,n,k\n64,16,32", "line 1: 'FP8 GEMMs' may change the problems; add a dtype column"),
        ("m,n,k\n8,8,8\nBackward (NT),,\n64,16,32", "line 3: .* add a trans_a column"),
        ("m n k\n8 8 8\nNow in fp16:\n64 16 32", "line 3: .* add a dtype column"),
        ("m n k\n8 8 8\nm k n\n64 32 16", "line 3: another table starts"),
        ("m n k\n8 8 8\n64 16", "line 3: spaces do not split it into 3 cells"),
        ("hipblaslt-bench -m 64 --precison f32_r", "--precison is not known.* did you mean --precision"),
        ("hipblaslt-bench -m 64 --transposeA T", "--transposea is not known"),
        ("rocblas-bench -f gemm -m 64 --layout row", "--layout is not known"),
        ('hipblaslt-bench -m 64 "${TYPES[@]}" --transA T', "stands for options"),
        ("hipblaslt-bench -m 64 --flush $ARGS", "stands for options"),
        ("hipblaslt-bench -m 64 -n 16 -k 32 ...", "stands for options"),
        ("hipblaslt-bench -m 64 --transA T 7200", "'7200' belongs to no option"),
    ],
)
def test_a_line_that_may_change_the_problem_is_refused(read, text, cause):
    with pytest.raises(GemmtuneError, match=cause):
        read(text + "\n")


def test_spaces_that_do_not_line_up_are_refused(read):
    with pytest.raises(GemmtuneError, match="line 2: spaces do not split it into 6 cells"):
        read("Batch size M N K time\n8 64 16 32 41\n")


def test_aiters_bare_header_is_known_by_the_files_name(read):
    linear = Problem.create(**SIZES, trans_a="T", dtype="int8", d_type="bf16", scale_ab="vector")
    assert read("M,N,K\n16,64,32\n", "a8w8_untuned_gemm.csv").calls == {linear: 1}
    assert read("M,N,K\n64,16,32\n", "gemm_sizes.csv").calls == {P: 1}
    with pytest.raises(GemmtuneError, match="give the layout"):
        read("m,n,k\n16,64,32\n", "a8w8_untuned_gemm.csv")
    for name in "a8w8_bpreshuffle_untuned_gemm.csv", "a8w8_blockscale_untuned_gemm.csv":
        workload = read("M,N,K,q_dtype_w\n16,64,32,torch.int8\n", name)
        assert not workload.calls and workload.skipped.total() == 1


@pytest.mark.parametrize("write", [writers.hipblaslt_bench, writers.rocblas_bench])
def test_a_command_wrapped_at_any_width_is_whole(read, monkeypatch, write):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)
    problem = Problem.create(**SIZES, dtype="fp32", trans_a="T", beta=0.5)
    for width in range(40, 200, 3):
        wrapped = textwrap.fill(write(problem), width, break_on_hyphens=False)
        assert read(f"{wrapped}\ndone\n" * 3).calls == {problem: 3}, wrapped


@pytest.mark.parametrize("gap", [" " * 200_000 + "\n", " \\" + "\n" * 50_000], ids=["spaces", "lines"])
def test_a_long_gap_in_a_command_is_read_at_once(read, gap):
    started = time.process_time()
    assert read(f"hipblaslt-bench -m 64 -n 16 -k 32{gap} -r bf16_r\n").calls == {P: 1}
    assert time.process_time() - started < 5


def test_a_command_wrapped_inside_a_word_is_refused(read):
    with pytest.raises(GemmtuneError, match="goes on over lines, where '28' belongs to no option"):
        read("hipblaslt-bench -m 64 -n 16 -k 1\n28 --transA T\n")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{calls:7} {line}"),
        ("", "{calls},{line}"),
        ("", "{calls}\t{line}"),
        ("", "{calls}x {line}"),
        ("", "{line}  # count: {calls}"),
        ("", "{line} --call_count {calls}"),
        ("cnt,command\n", "{calls},{line}"),
        ("command,call_count\n", "{line},{calls}"),
        ("Count;Command;us\n", '{calls};"{line}";1,5'),
        ("| command | calls |\n|---|---|\n", "| `{line}` | {calls} |"),
    ],
)
def test_counts_beside_a_log_without_repeats(read, header, row):
    counts = {P: 7200, P._replace(alpha=2.0): 4}
    lines = [row.format(line=writers.hipblaslt_bench(p).strip(), calls=calls) for p, calls in counts.items()]
    assert read(header + "\n".join(lines) + "\n").calls == counts


@pytest.mark.parametrize("write", [writers.tunableop, writers.cublaslt, writers.rocblas_profile])
def test_uniq_counts_any_log_and_line_numbers_do_not(read, write):
    assert list(read(f"     12 {write(P)}").calls.values()) == [12]
    assert read(f"     12\t{writers.hipblaslt_bench(P)}").calls == {P: 1}


def test_a_count_without_a_heading_is_refused(read):
    with pytest.raises(GemmtuneError, match="add the header `command,calls`"):
        read("hipblaslt-bench -m 64 --iters 0,7200\n")


def test_classic_calls_in_both_of_nvidias_logs_count_once(read):
    classic = Problem.create(**SIZES, dtype="fp32", api="classic")
    gemv = CLASSIC.replace("GemmStridedBatchedEx", "Sgemv_v2")
    assert read(CLASSIC + writers.cublaslt(classic._replace(beta=1.0))).calls == {
        classic._replace(beta=1.0): 1
    }
    assert read(gemv + CLASSIC.replace("GemmStridedBatchedEx", "SetStream")).skipped == {
        "other routines: sgemv_v2": 1
    }


def test_bench_tests_are_the_product_of_their_lists(read):
    text = """
Definitions:
  - &sizes [{M: 64, K: 32}, {M: 8, K: [8, 9]}]
Tests:
- function: {matmul: [*hpa_bf16_precision, *single_precision]}
  matrix_size: *sizes
  M: 5
  N: 16..48..16
  iters: [10, 20]
"""
    calls = read(text).calls
    assert len(calls) == sum(calls.values()) == 2 * 3 * 3 and P in calls
    with pytest.raises(GemmtuneError, match=r"\*medium is defined in an included file"):
        read(text.replace("*sizes", "*medium"))
    with pytest.raises(GemmtuneError, match="pass the limit"):
        read(text.replace("16..48..16", "1..999999999"))


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["1,234.5", "1.234,5", "1 234,5", "1'234.5", "1,234,567"], [1234.5] * 4 + [1234567]),
        (["1,234", "12.5", "1.234"], [1234, 12.5, 1.234]),
        (["1,234", "12,5", "1.234"], [1.234, 12.5, 1234]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "7"], [1.234, 7]),
    ],
)
def test_times_with_thousands_separators(tmp_path, cells, times):
    (path := tmp_path / "times.csv").write_text("".join(f"x;{cell}\n" for cell in ["Time us", *cells]))
    assert list(map(real_column(path, ["time_us"], "time_us"), cells)) == times


def test_a_time_that_its_column_does_not_settle_is_refused(tmp_path):
    (path := tmp_path / "times.csv").write_text("x;time_us\nx;1,234\nx;56\n")
    with pytest.raises(GemmtuneError, match="'1,234' is ambiguous"):
        real_column(path, ["time_us"], "time_us")("1,234")
