import csv
import gzip
import io
import logging

import pytest

from gemmtune.io.csvio import open_table, write_csv, write_rows
from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import Problem
from gemmtune.problems.columns import problem_from_cells, read_problem_rows

P = Problem.create(m=64, n=16, k=32)
LINEAR = Problem.create(m=16, n=64, k=32, trans_a="T")
AITER = "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n"
AITER_ROW = "64,16,32,False,torch.bfloat16,torch.bfloat16,False,False\n"


def test_equal_rows_merge_and_their_calls_add_up(read):
    assert read("m,n,k,stride_a,bias_type,Call Count\n64,16,32,0,f32,3\n64,16,32,,,\n").calls == {P: 4}


def test_layer_names_stay_with_their_problem(read):
    assert read('Layer,m,n,k\n"q, k",64,16,32\n,8,8,8\nv,64,16,32\nq,64,16,32\n').layers == {P: "q, k, v"}


def test_notes_beside_the_table_are_passed_over(read):
    assert read("m,n,k,,\n64,16,32,,check this\n,,,,and this\n").calls == {P: 1}


def test_tables_joined_end_to_end(read):
    assert read("m,n,k\n64,16,32\n# rank 1\nm,n,k\n64,16,32\n").calls == {P: 2}


def test_dtype_and_d_type_are_different_columns(read):
    (problem,) = read("m,n,k,dtype,d_type\n64,16,32,half,float\n").calls
    assert (problem.a_type, problem.b_type, problem.c_type, problem.d_type) == (
        "fp16",
        "fp16",
        "fp32",
        "fp32",
    )


@pytest.mark.parametrize("cell", ["4096.0", '"4,096"', "4 096", "4'096", "4.096E+03", '"4,096.00"', "+4096"])
def test_numbers_as_spreadsheets_show_them(read, cell):
    assert next(iter(read(f"m,n,k\n{cell},16,32\n").calls)).m == 4096


def test_capitals_alone_never_swap_and_the_layout_is_printed(read, caplog):
    caplog.set_level(logging.INFO)
    assert read("M,N,K,dtype,Note\n64,16,32,bf16,T\n").calls == {P: 1}
    assert "layout blas" in caplog.text and "columns not used: 'Note'" in caplog.text
    assert read("M,N,K\n64,16,32\n", layout="Linear").calls == {LINEAR: 1}
    assert "layout linear" in caplog.text


def test_the_linear_layout_moves_each_operands_columns(read):
    (problem,) = read("M,N,K,a_type,lda,trans_b\n64,16,32,fp16,40,N\n", layout="linear").calls
    assert problem == Problem.create(m=16, n=64, k=32, b_type="fp16", ldb=40)


def test_only_aiters_exact_headers_imply_linear(read):
    assert read(AITER + AITER_ROW).calls == read("B,M,N,K\n1, 64, 16, 32\n").calls == {LINEAR: 1}
    assert read("b,m,n,k\n1,64,16,32\n").calls == read(AITER + AITER_ROW, layout="blas").calls == {P: 1}
    assert read(AITER.lower() + AITER_ROW, layout="linear").calls == {LINEAR: 1}
    with pytest.raises(GemmtuneError, match="resembles aiter's"):
        read(AITER.lower() + AITER_ROW)


def test_aiter_files_with_the_type_in_their_name(read):
    (problem,) = read("B,M,N,K\n2,64,16,32\n", "a8w8_untuned_batched_gemm.csv").calls
    assert (problem.a_type, problem.d_type, problem.scale_ab) == ("int8", "bf16", "vector")
    workload = read("M,N,K,kernelId\n64,16,32,0\n", "a4w4_blockscale_tuned_gemm.csv")
    assert not workload.calls and workload.skipped.total() == 1


def test_untunable_rows_are_counted(read):
    assert read(AITER + AITER_ROW.replace("False\n", "True\n")).skipped == {"preshuffled weights": 1}
    assert read("m,n,k,dtype,calls\n1,1,1,complex64,7\n").skipped == {"complex types": 7}


def test_an_aiter_file_cut_short(read, caplog):
    assert read(AITER + AITER_ROW + "64,16,3").calls == {LINEAR: 1}
    assert "line 3: warning" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("m,n,k\n64,0,32\n", "line 2: a size is 0"),
        ("Sizes\n\nM,N,K\n\n64,-1,32\n", "line 5: N: '-1' is negative"),
        ("m,n,k\n64,16.5,32\n", "not a whole number"),
        ("m,n,k\n64,,32\n", "line 2: n has no value"),
        ("m,n,k,lda\n64,16,32,63\n", "lda is 63, less than the 64 rows of A"),
        ("m,n,k,batch,stride_d\n64,16,32,2,0\n", "overwrite each other"),
        ("m;n;k\n4.096;16;32\n", "decimal mark or a thousands separator"),
        ("m;n;k\n32,000;16;32\n", "decimal mark or a thousands separator"),
        ("m,n,k\n1.05E+06,16,32\n", "rounded by a spreadsheet"),
        ("m,n,k\n4,096,16,32\n", "4 cells under 3 headings"),
        ('m,n,k,note\n1,1,1,"open\n2,2,2,x\n', "line 2: broken quotes"),
        ("m,n,k,M\n1,1,1,1\n", "two columns are named m"),
        ("m,n,k,batch,batch_count\n1,1,1,1,1\n", "batch and batch_count both give batch"),
        ("m,n,k,bias\n1,1,1,WAHR\n", "bias: 'WAHR' is not one of 0, 1"),
        ("m,n,k,workspace\n1,1,1,1e305GB\n", "too large"),
        ("m,n\n1,1\n", "no header with the columns m, n and k"),
        ("m,n,k\n1,1,1\n".encode("utf-16"), "save it as CSV UTF-8"),
        (gzip.compress(b"m,n,k\n1,1,1\n", mtime=0)[:-6], "gzip data is damaged"),
        ("", "the file is empty"),
    ],
)
def test_a_bad_table_names_the_cause(read, content, message):
    with pytest.raises(GemmtuneError, match=f"input: .*{message}"):
        read(content)


def test_rows_for_select_keep_their_order_and_their_other_cells(tmp_path):
    (path := tmp_path / "rows.csv").write_text("m,n,k,stride_a,CU Count\n8,8,0,,80\n8,8,8,0,\n8,8,0,,304\n")
    rows = [(p.k, p.stride_a, p.a_type, others["cu_count"]) for p, others in read_problem_rows(path, "fp32")]
    assert rows == [(0, 0, "fp32", "80"), (8, 0, "fp32", ""), (0, 0, "fp32", "304")]


def test_cells_may_be_python_values():
    cells = {
        "M": 64.0,
        "n": "16",
        "k": 32,
        "bias": False,
        "workspace": float("nan"),
        "lda": None,
        "time_us": 3,
    }
    assert problem_from_cells(cells) == P


def test_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", " @SUM(A1)", "-2+3", "-1", -1.5, "a\r=1", None, True]
    write_rows(text := io.StringIO(), ["+x"], [cells])
    assert list(csv.reader(io.StringIO(text.getvalue()))) == [
        ["'+x"],
        ["'=1+1", "' @SUM(A1)", "'-2+3", "-1", "-1.5", "a\n=1", "", "1"],
    ]


def test_line_numbers_count_the_lines_inside_a_cell(tmp_path):
    write_csv(path := tmp_path / "table.csv", ["Note", "Time us"], [["two\nlines", 1], ["x", 2]])
    with open_table(path, ["time_us"]) as table:
        assert list(table.rows) == [(2, ["two\nlines", "1"]), (4, ["x", "2"])]
