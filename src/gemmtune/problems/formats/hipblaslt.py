"""hipBLASLt's bench and profile logs. Its commands, entries and result rows share their field names."""

from collections.abc import Mapping

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.dtypes import ELEMENT_BYTES, UntunableError, compute_fields
from gemmtune.problems.formats.reading import SPACED_AUXILIARY, Calls, problem_of_call
from gemmtune.problems.formats.records import (
    LoggedCall,
    command_calls,
    command_format,
    parse_command,
    profile_formats,
)
from gemmtune.problems.problem import Problem
from gemmtune.problems.values import parse_flag, parse_named, parse_whole

_FIELDS = {
    "precision": "dtype",
    **{name: name for name in ("m", "n", "k", "alpha", "beta", "workspace")},
    **{name: name for x in "abcd" for name in (f"{x}_type", f"ld{x}", f"stride_{x}")},
    "transa": "trans_a",
    "transb": "trans_b",
    "batch_count": "batch",
    "activation_type": "activation",
    "use_e": "aux",
    "amaxd": "amax_d",
    "sm_count_target": "sm_count",
    "scalealpha_vector": "scale_alpha_vec",
    "c_equal_d": "c_equals_d",
}
_UNTUNABLE = {
    "grouped_gemm": "grouped calls",
    "batch_mode": "batches given as pointer arrays",
    "bias_stride": "a bias for each batch",
    **dict.fromkeys(["swizzlea", "swizzleb", "swizzle_a", "swizzle_b"], "swizzled operands"),
}
_COMPUTE_INPUTS = ("compute_input_type", "compute_input_typeb", "compute_input_typea")  # the last wins
_OPTIONS = frozenset((*_FIELDS, *_UNTUNABLE, *_COMPUTE_INPUTS)).union(
    ("compute_type", "scale_type", "aux_type", "bias_type", "bias_vector", "bias_source"),
    ("stride_e", "any_stride", "activation_arg1", "activation_arg2"),
)
_OFF = ("0", "false", "")
# A switch up to ROCm 6.2, a letter in 6.3, and a number since. PyTorch's profile entries name a type.
_SCALES = {
    **dict.fromkeys(_OFF, "none"),
    **dict.fromkeys(["1", "s", "true", "f32_r"], "scalar"),
    **dict.fromkeys(["2", "v"], "vector"),
    "3": "1x32",
    "6": "1x16",
}
_NO_TYPE = ("default", "invalid", "non-supported", "non-supported type", "hipblaslt_datatype_invalid", "")
_LOGGED_START = "api_method m n k lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha beta transa"
_BENCH_DEFAULTS = {"m": "128", "n": "128", "k": "128", "precision": "f16_r", "ldd": "0"}


def problem_from_record(record: Mapping[str, object]) -> Problem:
    """Read a row of an override file or of hipblaslt-bench's output, given as column name to cell.

    Raises `UntunableError` for a call that no Problem can express.
    """
    cells = {name.strip().lower(): str(cell).strip().lower() for name, cell in record.items()}
    # Up to ROCm 6.2 the bench prints only D's type, which A and B share under `--precision`.
    return _problem({"precision": cells.get("d_type", "f32_r")} | cells)


def _problem(record: LoggedCall) -> Problem:
    for name, reason in _UNTUNABLE.items():
        if record.get(name, "") not in _OFF:
            raise UntunableError(reason)
    fields: dict[str, object] = {field: record[name] for name, field in _FIELDS.items() if name in record}
    fields |= {"scale_a": _scale(record, "scalea"), "scale_b": _scale(record, "scaleb")}
    fields["scale_cd"] = record.get("scalec", "") not in _OFF or record.get("scaled", "") not in _OFF
    if "compute_type" in record:
        fields |= parse_named("compute_type", record["compute_type"], compute_fields)
    for key in _COMPUTE_INPUTS:
        if record.get(key, "") not in _NO_TYPE:
            fields["compute_input_type"] = record[key]
    problem = problem_of_call(fields | _epilogue(record), raise_lds=True)
    packed = str(problem.layout("aux").stride)
    if problem.aux and problem.batch > 1 and record.get("stride_e", packed) != packed:
        raise UntunableError(SPACED_AUXILIARY)
    return problem


def _epilogue(record: LoggedCall) -> dict[str, object]:
    """`gradient` turns the activation and the bias into their gradients, where such an epilogue exists."""
    has_bias, gradient = (
        parse_named(key, record.get(key, 0), parse_flag) for key in ("bias_vector", "gradient")
    )
    is_activated = record.get("activation_type", "none") != "none"
    summed = "d" if is_activated else record.get("bias_source", "d").replace("d", "none")
    fields: dict[str, object] = {"gradient": gradient and is_activated, "ld_aux": record.get("lde", 0)}
    if has_bias:
        fields |= {"bias_gradient": summed} if gradient and summed != "none" else {"bias": True}
    for name, is_used in ("bias_type", has_bias), ("aux_type", record.get("use_e", "") not in _OFF):
        if is_used and record.get(name, "") not in _NO_TYPE:
            fields[name] = record[name]
    return fields


def _scale(record: LoggedCall, name: str) -> str:
    if (mode := record.get(name, "")) in _SCALES:
        return _SCALES[mode]
    if mode.isdecimal():
        raise UntunableError("block scales other than MX and NVFP4, or in a swizzled order")
    raise GemmtuneError(f"{name}: {mode[:40]!r} is not a scale mode")


def _is_logged(record: LoggedCall) -> bool:
    """Whether the library wrote the command, which it does with every field, rather than a person."""
    return "precision" not in record and "scale_type" in record and "a_type" in record


def _is_cut(record: LoggedCall) -> bool:
    """Whether it starts as the library's lines do and stops early. Three sizes alone were typed."""
    start = " ".join(list(record)[: _LOGGED_START.count(" ") + 1])
    lacks_types = "d_type" not in record and "precision" not in record
    return lacks_types and _LOGGED_START.startswith(start) and start != "api_method m n k"


def _parse_bench(text: str) -> Calls | None:
    record = parse_command(text)
    if "yaml" in record or record.keys().isdisjoint(("m", "n", "k", "lda", "api_method")):
        return None  # such as `hipblaslt-bench --version`
    if _is_cut(record):
        raise GemmtuneError("the command stops before its types")
    return command_calls(_problem if _is_logged(record) else typed_problem, record, _OPTIONS)


def typed_problem(record: LoggedCall) -> Problem:
    """What the bench runs for a command that a person wrote."""
    record = _BENCH_DEFAULTS | record
    if record.get("c_equal_d", "") not in _OFF:
        record["ldd"] = record.get("ldc", "0")
    if record.get("scalealpha_vector", "") not in _OFF:
        record["alpha"] = "1"  # the vector takes its place
    given = _problem(record)
    for operand in "abc":
        key, layout = f"stride_{operand}", given.layout(operand)
        least = 0 if "any_stride" in record else layout.ld * layout.columns
        record[key] = str(max(parse_named(key, record.get(key, 0), parse_whole), least))
    # D gets C's stride whatever was asked. That is not copied where the batches would overlap.
    stride_c = int(record["stride_c"])
    record["stride_d"] = str(stride_c and max(stride_c, given.ldd * given.n))
    if record.get("bias_type", "") in _NO_TYPE:
        record["bias_type"] = _bench_bias_type(given)
    return _problem(record)


def _bench_bias_type(problem: Problem) -> str:
    if problem.compute_type == "int32":
        return "int32"
    if ELEMENT_BYTES[problem.a_type] == ELEMENT_BYTES[problem.b_type] == 1:
        return "bf16" if problem.d_type in ("fp32", "bf16") else "fp16"
    return problem.d_type


def _is_whole(text: str, previous_text: str) -> bool:
    record, previous = parse_command(text), parse_command(previous_text)
    if "solution_index" in previous and "activation_type" in previous and _is_logged(previous):
        return "activation_type" in record
    return "compute_type" in record or not (_is_logged(record) or _is_logged(previous))


FORMATS = (
    command_format("hipBLASLt bench log", "hipBLASLt", b"hipblaslt-bench", _parse_bench, _is_whole),
    *profile_formats("hipBLASLt", "matmul", r"function\W{1,4}matmul", _problem),
)
