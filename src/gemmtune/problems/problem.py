"""The Problem record: one GEMM call, in column-major BLAS terms."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import values
from gemmtune.problems.dtypes import ELEMENT_BYTES, parse_dtype
from gemmtune.problems.values import is_blocked, one_word_of, parse_flag, parse_named

Size = tuple[int, int, int, int]


class Column(NamedTuple):
    """How a field is read from a table or a grid."""

    parse: Callable[[Any], Any]
    aliases: str = ""  # other headings, in lower case and without separators
    feature: str = ""  # makes it an attribute: away from its default, whoever does not list it refuses this


_Whole = Annotated[int, Column(values.parse_whole)]
_Type = Annotated[str, Column(parse_dtype)]
_Real = Annotated[float, Column(values.parse_real)]
_TRANSPOSE_HEADINGS = "transpose{0} transposed{0} {0}transpose {0}transposed {0}trans {0}t t{0} tr{0} op{0}"


class Problem(NamedTuple):
    """D = activation(alpha * op(A) * op(B) + beta * C + bias), where D is m by n.

    Build one with `Problem.create`, which fills the defaults, so that equal calls are equal records.
    A new attribute goes last, with a default that means what problems meant without it.
    """

    m: _Whole
    n: _Whole
    batch: Annotated[int, Column(values.parse_whole, "b batchcount batchsize batches")]
    k: _Whole
    trans_a: Annotated[str, Column(values.parse_transpose, _TRANSPOSE_HEADINGS.format("a"))]
    trans_b: Annotated[str, Column(values.parse_transpose, _TRANSPOSE_HEADINGS.format("b"))]
    a_type: _Type
    b_type: _Type
    c_type: _Type
    d_type: _Type
    compute_input_type: _Type  # what the matrix instruction consumes
    compute_type: _Type
    f32_xdl_math_op: Annotated[str, Column(values.parse_math_op)]  # fp32 or tf32
    lda: _Whole
    ldb: _Whole
    ldc: _Whole
    ldd: _Whole
    stride_a: _Whole  # elements between batches; 0 shares the operand
    stride_b: _Whole
    stride_c: _Whole
    stride_d: _Whole
    alpha: _Real
    beta: _Real
    c_equals_d: Annotated[bool, Column(parse_flag)]
    bias: Annotated[bool, Column(parse_flag, "biasvector usebias hasbias")]
    bias_type: _Type
    activation: Annotated[str, Column(values.parse_activation, "activationtype")] = "none"
    aux: Annotated[bool, Column(parse_flag, feature="an auxiliary output")] = False
    scale_ab: Annotated[str, Column(values.parse_scales, feature="scaling A and B")] = "none"  # see `scales`
    scale_cd: Annotated[bool, Column(parse_flag, feature="scaling C and D")] = False
    scale_alpha_vec: Annotated[bool, Column(parse_flag, feature="an alpha vector")] = False
    workspace: Annotated[int | None, Column(values.parse_bytes)] = None  # on offer; None leaves it to the run
    fast_accum: Annotated[
        bool, Column(parse_flag, "usefastaccum fastaccumulation", feature="fast fp8 accumulation")
    ] = False
    api: Annotated[str, Column(one_word_of("lt", "classic"), feature="the classic API")] = "lt"
    aux_type: Annotated[str, Column(lambda name: name and parse_dtype(name), feature="a type for aux")] = ""
    ld_aux: Annotated[int, Column(values.parse_whole, "lde auxld", "a padded auxiliary matrix")] = 0
    # D is multiplied by the activation's derivative at the auxiliary matrix, which is then an input.
    gradient: Annotated[bool, Column(parse_flag, feature="an activation's gradient")] = False
    # The operand that is summed into a vector of `bias_type`: A or B over k, or D over n.
    bias_gradient: Annotated[str, Column(values.parse_bias_gradient, feature="a bias gradient")] = "none"
    amax_d: Annotated[bool, Column(parse_flag, "amax", "an amax output")] = False
    sm_count: Annotated[int, Column(values.parse_whole, "smcounttarget", "a target count of SMs")] = 0
    device_scalars: Annotated[bool, Column(parse_flag, feature="alpha and beta on the device")] = False
    # cuBLASLt's ways of summing a split K: 1 in place, 2 in the compute type, 4 in the output type.
    reduction_mask: Annotated[int, Column(values.parse_mask, feature="a limit on split-K reductions")] = 7

    @classmethod
    def create(cls, *, m: int, n: int, k: int, dtype: str = "bf16", **given: Any) -> "Problem":
        """Check the given fields, in any common spelling, and fill the rest.

        `dtype` sets the four operand types. Sizes may be 0, as in BLAS. Raises `GemmtuneError`.
        """
        return complete(parse_fields({"m": m, "n": n, "k": k, "dtype": dtype, **given}))

    def canonical(self) -> "Problem":
        """Reset the fields that have no effect, such as a single matrix's strides."""
        changes: dict[str, Any] = {}
        if not self.has_bias_vector:
            changes["bias_type"] = self.d_type
        if not self.aux or self.aux_type == self.d_type:
            changes["aux_type"] = ""
        if not self.aux or self.ld_aux == self.m:
            changes["ld_aux"] = 0
        if self.batch == 1:
            changes["stride_a"] = self.lda * (self.k if self.trans_a == "N" else self.m)
            changes["stride_b"] = self.ldb * (self.n if self.trans_b == "N" else self.k)
            changes["stride_c"] = self.ldc * self.n
            changes["stride_d"] = self.ldd * self.n
        return self._replace(**changes)

    def layout(self, operand: str) -> "Layout":
        """How operand `a`, `b`, `c`, `d` or `aux` lies in memory."""
        if operand == "aux":
            ld = self.ld_aux or self.m
            return Layout(self.aux_type or self.d_type, self.m, self.n, ld, self.batch, ld * self.n)
        rows, columns = stored_shapes(self.m, self.n, self.k, self.trans_a, self.trans_b)[operand]
        dtype, ld, stride = (getattr(self, key) for key in _LAYOUT_KEYS[operand])
        return Layout(dtype, rows, columns, ld, self.batch, stride)

    @property
    def has_bias_vector(self) -> bool:
        """A bias to add, or its gradient to write. Either has `bias_type`."""
        return self.bias or self.bias_gradient != "none"

    @property
    def scales(self) -> tuple[str, str]:
        """The scale modes of A and of B. `scale_ab` holds one for both, or two around a slash."""
        a, _, b = self.scale_ab.partition("/")
        return a, b or a

    @property
    def size(self) -> Size:
        """M, N, batch and K: the key of a selection table."""
        return self[:4]

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def label(self) -> str:
        """A short description for messages. It does not identify the problem."""
        batch = f" batch={self.batch}" if self.batch != 1 else ""
        return f"m={self.m} n={self.n} k={self.k}{batch} {self.trans_a}{self.trans_b} {self.a_type}"


class Layout(NamedTuple):
    """A stored operand: column-major, with distances in elements."""

    dtype: str
    rows: int
    columns: int
    ld: int
    batch: int
    stride: int

    @property
    def span_elements(self) -> int:
        """From the first element to just past the last, gaps included."""
        return (self.batch - 1) * self.stride + (self.columns - 1) * self.ld + self.rows

    @property
    def span_bytes(self) -> int:
        return math.ceil(self.span_elements * ELEMENT_BYTES[self.dtype])


COLUMNS: dict[str, Column] = {name: hint.__metadata__[0] for name, hint in Problem.__annotations__.items()}
COLUMNS["dtype"] = Column(parse_dtype, "datatype precision qdtypew")  # sets the four operand types
COLUMNS["scale_a"] = COLUMNS["scale_b"] = Column(values.parse_scale)  # each sets its half of `scale_ab`
FIELD_PARSERS = {name: column.parse for name, column in COLUMNS.items()}
DEFAULTS = Problem._field_defaults
ATTRIBUTES = tuple(name for name, column in COLUMNS.items() if column.feature)
# Values that must be listed as well as their field.
_VALUES: dict[str, tuple[str, Callable[[Problem], bool]]] = {
    "fp4": ("fp4", lambda problem: "fp4" in (problem.a_type, problem.b_type, problem.c_type, problem.d_type)),
    "block_scales": ("scaling by blocks", lambda problem: is_blocked(problem.scale_ab)),
    "mixed_scales": ("scaling A and B in different ways", lambda problem: "/" in problem.scale_ab),
}
FEATURES = frozenset([*ATTRIBUTES, *_VALUES])


def unsupported(problem: Problem, supported: Collection[str]) -> str | None:
    """Why a backend or a route that lists only these `FEATURES` must refuse the problem."""
    for name, (feature, is_used) in _VALUES.items():
        if name not in supported and is_used(problem):
            return f"{feature} is not supported"
    for name in ATTRIBUTES:
        if name not in supported and getattr(problem, name) != DEFAULTS[name]:
            return f"{COLUMNS[name].feature} is not supported"
    return None


_LAYOUT_KEYS = {operand: (f"{operand}_type", f"ld{operand}", f"stride_{operand}") for operand in "abcd"}
_in_order = itemgetter(*Problem._fields)
_ACCUMULATORS = {"int8": "int32", "fp64": "fp64"}

# The fields that `build` reads. The others repeat from row to row, and `kind_of` fills them.
SHAPE_FIELDS = frozenset(
    ["m", "n", "batch", "k", "c_equals_d", *(key for keys in _LAYOUT_KEYS.values() for key in keys[1:])]
)


def parse_fields(given: Mapping[str, object]) -> dict[str, Any]:
    """Turn each value, in any spelling, into the one that a Problem holds."""
    if unknown := given.keys() - FIELD_PARSERS.keys():
        raise GemmtuneError(f"a problem has no field {min(map(str, unknown))!r}")
    return {
        name: parse_text(name, value, name)
        if type(value) is str
        else parse_named(name, value, FIELD_PARSERS[name])
        for name, value in given.items()
    }


@lru_cache(maxsize=1 << 12)
def parse_text(field: str, text: str, heading: str) -> Any:
    return parse_named(heading, text, FIELD_PARSERS[field])


def complete(parsed: Mapping[str, Any]) -> Problem:
    """Build a Problem from parsed fields, among them `m`, `n`, `k` and `dtype`."""
    return build(kind_of(parsed), parsed)


def kind_of(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """Every field of a problem but its shape's."""
    get, dtype = parsed.get, parsed["dtype"]
    a_type, b_type = get("a_type", dtype), get("b_type", dtype)
    d_type = get("d_type") or get("c_type", dtype)
    defaults = {
        "trans_a": "N",
        "trans_b": "N",
        "alpha": 1.0,
        "beta": 0.0,
        "bias": False,
        "f32_xdl_math_op": "fp32",
        "a_type": a_type,
        "b_type": b_type,
        "c_type": d_type,
        "d_type": d_type,
        "bias_type": d_type,
        "compute_input_type": min(a_type, b_type, key=ELEMENT_BYTES.__getitem__),
        "compute_type": _ACCUMULATORS.get(a_type, "fp32"),
    }
    kind = {name: get(name, default) for name, default in (defaults | DEFAULTS).items()}
    if "tf32" in kind.values():  # not a way to store numbers, but a way to multiply fp32
        kind |= {name: "fp32" for name in kind if kind[name] == "tf32"} | {"f32_xdl_math_op": "tf32"}
    a, _, b = kind["scale_ab"].partition("/")
    a, b = get("scale_a", a), get("scale_b", b or a)
    is_scalar = {a, b} == {"none", "scalar"}  # the libraries take a missing scalar as 1
    kind["scale_ab"] = "scalar" if is_scalar else a if a == b else f"{a}/{b}"
    if kind["activation"] in ("drelu", "dgelu"):
        kind |= {"activation": kind["activation"][1:], "gradient": True}
    if kind["gradient"] and kind["activation"] == "none":
        raise GemmtuneError("gradient needs an activation; for the gradient of a bias, set bias_gradient")
    if kind["bias"] and kind["bias_gradient"] != "none":
        raise GemmtuneError("a call has a bias or a bias_gradient, not both")
    return kind | {"aux": kind["aux"] or kind["gradient"]}


def build(kind: Mapping[str, Any], shape: Mapping[str, Any]) -> Problem:
    """Give a kind its shape. Operands are packed by default, and D follows C's leading dimension."""
    m, n, k = shape["m"], shape["n"], shape["k"]
    fields = {**kind, "m": m, "n": n, "k": k, "batch": shape.get("batch", 1)}
    for operand, (rows, columns) in stored_shapes(m, n, k, kind["trans_a"], kind["trans_b"]).items():
        _, ld_key, stride_key = _LAYOUT_KEYS[operand]
        ld = fields[ld_key] = shape.get(ld_key, fields["ldc"] if operand == "d" else rows)
        if ld < rows:
            raise GemmtuneError(f"{ld_key} is {ld}, less than the {rows} rows of {operand.upper()} as stored")
        fields[stride_key] = shape.get(stride_key, ld * columns)
    if 0 < kind["ld_aux"] < m:
        raise GemmtuneError(f"ld_aux is {kind['ld_aux']}, less than the {m} rows of the auxiliary matrix")
    is_alike = kind["c_type"] == kind["d_type"] and fields["ldc"] == fields["ldd"]
    in_place = is_alike and (fields["stride_c"] == fields["stride_d"] or fields["batch"] == 1)
    fields["c_equals_d"] = shape.get("c_equals_d", in_place)
    return Problem._make(_in_order(fields))


def moved_bytes(problem: Problem) -> int:
    """A, B and D, with their padding."""
    return sum(problem.layout(operand).span_bytes for operand in "abd")


def stored_shapes(m: int, n: int, k: int, trans_a: str, trans_b: str) -> dict[str, tuple[int, int]]:
    a, b = (m, k) if trans_a == "N" else (k, m), (k, n) if trans_b == "N" else (n, k)
    return {"a": a, "b": b, "c": (m, n), "d": (m, n)}
