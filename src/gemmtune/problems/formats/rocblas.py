"""rocBLAS's bench and profile logs."""

import re
import struct

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.dtypes import UntunableError, parse_dtype
from gemmtune.problems.formats.reading import Calls, problem_of_call
from gemmtune.problems.formats.records import (
    LoggedCall,
    command_calls,
    command_format,
    parse_command,
    profile_formats,
)
from gemmtune.problems.problem import Problem
from gemmtune.problems.values import parse_named

_GEMM = re.compile(r"(?P<type>[hsdcz])?gemm(?P<strided>_strided)?(?P<batched>_batched)?(?P<ex>_ex)?(?:_64)?")
_TRANSPOSES = {"transposea": "trans_a", "transa": "trans_a", "transposeb": "trans_b", "transb": "trans_b"}
_PLAIN = ("m", "n", "k", "lda", "ldb", "ldc", "alpha", "beta")
_TYPES = ("a_type", "b_type", "c_type", "d_type", "compute_type")
_STRIDES = ("stride_a", "stride_b", "stride_c")
_OPTIONS = frozenset((*_TRANSPOSES, *_TYPES, *_STRIDES, "stride_d", "any_stride", "precision", "batch_count"))
_BENCH_DEFAULTS = {"m": "128", "n": "128", "k": "128"}


def problem_from_record(record: LoggedCall) -> Problem:
    function = record.get("rocblas_function", record.get("function", "")).removeprefix("rocblas_")
    gemm = _GEMM.fullmatch(function)
    if not gemm:
        raise UntunableError(f"other routines: {function[:40]}")
    if gemm["batched"] and not gemm["strided"]:
        raise UntunableError("batches given as pointer arrays")
    dtype = parse_named(
        "precision", gemm["type"] or record.get("precision", record.get("a_type", "s")), parse_dtype
    )
    names = [*_TYPES, *_PLAIN, "ldd"] if gemm["ex"] else [*_PLAIN]
    if gemm["strided"]:
        names += [*_STRIDES, "stride_d"] if gemm["ex"] else _STRIDES
    fields = {"dtype": dtype} | {name: record[name] for name in names if name in record}
    fields |= {field: record[name] for name, field in _TRANSPOSES.items() if name in record}
    if gemm["strided"]:
        fields["batch"] = record.get("batch_count", record.get("batch", "1"))
        if "stride_c" in fields and fields.get("ldd", fields.get("ldc")) == fields.get("ldc"):
            fields.setdefault("stride_d", fields["stride_c"])
    if record.get("math_mode") == "1" and dtype == "fp32":
        fields["f32_xdl_math_op"] = "tf32"
    if dtype == "fp16" and (gemm["type"] or "precision" in record or not gemm["ex"]):
        fields.setdefault("compute_type", "fp16")  # hgemm accumulates in its own precision
    is_half = parse_named("compute_type", fields.get("compute_type", dtype), parse_dtype) == "fp16"
    fields |= {name: _scalar(fields[name], is_half) for name in ("alpha", "beta") if name in fields}
    return problem_of_call(fields, raise_lds=True)


def _scalar(text: str, is_half: bool) -> str:
    if text.lstrip("-.") == "nan":  # the value was on the device
        return "1"
    # Old logs print the bits.
    if is_half and re.fullmatch("[0-9]{4,5}", text) and 1024 <= int(text) < 1 << 16:
        return str(struct.unpack("<e", struct.pack("<H", int(text)))[0])
    return text


def _parse_bench(text: str) -> Calls | None:
    record = parse_command(text)
    if "function" not in record:
        return None  # such as `rocblas-bench --yaml sizes.yaml`
    if "gemm" in record["function"] and "grouped_gemm" in record:
        raise GemmtuneError("-m is given twice")
    is_logged = "transposea" in record or "lda" in record
    return command_calls(problem_from_record, record if is_logged else _BENCH_DEFAULTS | record, _OPTIONS)


def _is_whole(text: str, previous: str) -> bool:
    record = parse_command(text)
    gemm = _GEMM.fullmatch(record.get("function", ""))
    if "--ldc" not in previous and "lda" not in record:
        return True  # typed, with the defaults left out
    if not gemm:
        return len(record) > 1
    return ("compute_type" if gemm["ex"] else "batch_count" if gemm["batched"] else "ldc") in record


FORMATS = (
    command_format("rocBLAS bench log", "rocBLAS", b"rocblas-bench", _parse_bench, _is_whole),
    # rocBLAS's own lists of sizes keep the program's path in a variable.
    command_format("rocBLAS bench script", "rocBLAS script", b"${bench}", _parse_bench, _is_whole),
    *profile_formats("rocBLAS", "rocblas_function", r"rocblas_function\W?:", problem_from_record),
)
