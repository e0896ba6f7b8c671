"""The Problem record: one GEMM call, in column-major BLAS terms."""

from typing import Any, NamedTuple

from gemmtune.problems.dtypes import ELEMENT_BYTES, parse_dtype


class Problem(NamedTuple):
    """D = activation(alpha * op(A) * op(B) + beta * C + bias), where D is m by n.

    Build one with `Problem.create`, which fills the defaults, so that equal calls are equal records.
    """

    m: int
    n: int
    batch: int
    k: int
    trans_a: str  # N or T
    trans_b: str
    a_type: str
    b_type: str
    c_type: str
    d_type: str
    compute_input_type: str  # what the matrix instruction consumes
    compute_type: str
    f32_xdl_math_op: str  # fp32 or tf32
    lda: int
    ldb: int
    ldc: int
    ldd: int
    stride_a: int  # elements between batches; 0 shares the operand
    stride_b: int
    stride_c: int
    stride_d: int
    alpha: float
    beta: float
    c_equals_d: bool
    bias: bool
    bias_type: str
    activation: str  # none, relu, gelu or silu
    aux: bool
    scale_ab: str  # none, scalar or vector
    scale_cd: bool
    scale_alpha_vec: bool
    workspace: int | None  # bytes on offer; None leaves it to the run

    @classmethod
    def create(cls, *, m: int, n: int, k: int, dtype: str = "bf16", **given: Any) -> "Problem":
        """Fill every field that is not given. `dtype` sets the four operand types."""
        dtype = parse_dtype(dtype)
        math_op = "tf32" if dtype == "tf32" else "fp32"
        dtype = "fp32" if dtype == "tf32" else dtype
        fields: dict[str, Any] = {"m": m, "n": n, "k": k, "batch": 1, "trans_a": "N", "trans_b": "N"}
        fields |= {f"{operand}_type": dtype for operand in "abcd"}
        fields |= {"alpha": 1.0, "beta": 0.0, "bias": False, "activation": "none", "aux": False}
        fields |= {"scale_ab": "none", "scale_cd": False, "scale_alpha_vec": False, "workspace": None}
        fields |= {"f32_xdl_math_op": math_op, **given}
        if "c_type" not in given:
            fields["c_type"] = fields["d_type"]
        a_type, b_type = fields["a_type"], fields["b_type"]
        fields.setdefault("compute_input_type", min(a_type, b_type, key=ELEMENT_BYTES.__getitem__))
        fields.setdefault("compute_type", {"int8": "int32", "fp64": "fp64"}.get(a_type, "fp32"))
        fields.setdefault("bias_type", fields["d_type"])
        shapes = _stored_shapes(m, n, k, fields["trans_a"], fields["trans_b"])
        for operand, (rows, columns) in shapes.items():
            fields.setdefault(f"stride_{operand}", fields.setdefault(f"ld{operand}", rows) * columns)
        fields.setdefault(
            "c_equals_d", all(fields[key.format("c")] == fields[key.format("d")] for key in _LAYOUT_KEYS)
        )
        return cls(**fields)

    def layout(self, operand: str) -> "Layout":
        """How operand `a`, `b`, `c` or `d` lies in memory."""
        rows, columns = _stored_shapes(self.m, self.n, self.k, self.trans_a, self.trans_b)[operand]
        dtype, ld, stride = (getattr(self, key.format(operand)) for key in _LAYOUT_KEYS)
        return Layout(dtype, rows, columns, ld, self.batch, stride)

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
        return self.span_elements * ELEMENT_BYTES[self.dtype]


_LAYOUT_KEYS = ("{}_type", "ld{}", "stride_{}")


def _stored_shapes(m: int, n: int, k: int, trans_a: str, trans_b: str) -> dict[str, tuple[int, int]]:
    return {
        "a": (m, k) if trans_a == "N" else (k, m),
        "b": (k, n) if trans_b == "N" else (n, k),
        "c": (m, n),
        "d": (m, n),
    }
