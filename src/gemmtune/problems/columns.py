"""Problems to and from the columns of a table."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any

from gemmtune.io.csvio import column_name, open_table
from gemmtune.io.errors import GemmtuneError, at
from gemmtune.problems.dtypes import parse_dtype
from gemmtune.problems.problem import COLUMNS, SHAPE_FIELDS, Problem, build, kind_of, parse_text
from gemmtune.problems.summaries import gemm_rows
from gemmtune.problems.values import column_of_reals

PROBLEM_COLUMNS = Problem._fields
SIZE_COLUMNS = ("m", "n", "k")

_TYPE_WORDS = ("type", "dtype", "datatype", "precision")
_TYPE_OWNERS = {  # as in `input_type`, `dtype_out` and `A precision`
    "dtype": "in input inputs ab",
    "d_type": "d out output dest result",
    "compute_type": "compute acc accum accumulator accumulation",
    "bias_type": "bias",
    **{f"{operand}_type": operand for operand in "abc"},
}
_FIELDS = {
    heading: field
    for field, owners in _TYPE_OWNERS.items()
    for owner, word in product(owners.split(), _TYPE_WORDS)
    for heading in (owner + word, word + owner)
} | {
    heading: field
    for field, column in COLUMNS.items()
    for heading in [field.replace("_", ""), *column.aliases.split()]
}
_PAIRS = {"m": "n", "lda": "ldb", "a_type": "b_type"}
_PAIRS |= {f"{name}_a": f"{name}_b" for name in ("trans", "stride", "scale")}
_EXCHANGED = _PAIRS | {second: first for first, second in _PAIRS.items()}


@lru_cache(maxsize=1024)
def field_of(heading: str) -> str | None:
    """The problem field that a column holds, if any: `transA`, `Trans A` and `op(A)` all hold `trans_a`.

    An exact name goes first, since `dtype` and `d_type` are different fields.
    """
    name = column_name(heading)
    return name if name in COLUMNS else _FIELDS.get(re.sub(r"[_()]", "", name))


def from_row_major(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Restate `x[M,K] @ W[N,K].T` in BLAS terms, where the weight comes first and m and n change places."""
    result = {_EXCHANGED.get(key, key): value for key, value in fields.items()}
    if "scale_ab" in result:
        result["scale_ab"] = "/".join(reversed(result["scale_ab"].split("/")))
    if (summed := result.get("bias_gradient")) in ("a", "b"):
        result["bias_gradient"] = "b" if summed == "a" else "a"
    return {"trans_a": "T", "trans_b": "N"} | result


def problem_from_cells(cells: Mapping[str, object], default_dtype: str = "bf16") -> Problem:
    """Read text or Python values. Other columns are ignored, and None, NaN or "" leaves the default."""
    texts = ("" if cell is None else str(cell).strip() for cell in cells.values())
    return row_parser(tuple(cells), default_dtype)(
        ["" if text in ("nan", "<NA>") else text for text in texts]
    )


@lru_cache(maxsize=16)
def row_parser(header: tuple[str, ...], dtype: str, layout: str = "blas") -> Callable[[list[str]], Problem]:
    """Reads rows of stripped text under one header, parsing what repeats only once."""
    places: dict[str, int] = {}
    for index, heading in enumerate(header):
        if (field := field_of(heading)) and places.setdefault(field, index) != index:
            raise GemmtuneError(f"the columns {header[places[field]]} and {heading} both give {field}")
    shape_columns = [(field, i, header[i]) for field, i in places.items() if field in SHAPE_FIELDS]
    kind_columns = [(field, i, header[i]) for field, i in places.items() if field not in SHAPE_FIELDS]
    kind_cells = itemgetter(*(i for _, i, _ in kind_columns)) if kind_columns else lambda cells: None
    kinds: dict[object, dict[str, Any]] = {}

    def parsed(columns: list[tuple[str, int, str]], cells: list[str]) -> dict[str, Any]:
        given = {field: parse_text(field, cells[i], heading) for field, i, heading in columns if cells[i]}
        return from_row_major(given) if layout == "linear" else given

    def parse(cells: list[str]) -> Problem:
        if (key := kind_cells(cells)) not in kinds:
            kinds[key] = kind_of({"dtype": parse_dtype(dtype)} | parsed(kind_columns, cells))
        for name in SIZE_COLUMNS:
            if name not in places or not cells[places[name]]:
                raise GemmtuneError(f"{header[places[name]] if name in places else name} has no value")
        return build(kinds[key], parsed(shape_columns, cells))

    return parse


def read_problem_rows(path: Path, default_dtype: str = "bf16") -> Iterator[tuple[Problem, dict[str, str]]]:
    """Yield each row's problem exactly as written, and its other cells by lower-case column name."""
    with open_table(path, SIZE_COLUMNS) as table:
        with at(f"{path}: header"):
            parse = row_parser(tuple(table.header), default_dtype)
        others = [(table.columns[i], i) for i, heading in enumerate(table.header) if not field_of(heading)]
        for line, cells in gemm_rows(path, table, list(map(field_of, table.header))):
            try:
                problem = parse(cells)
            except GemmtuneError as error:
                raise GemmtuneError(f"{path}: line {line}: {error}") from None
            yield problem, {name: cells[index] for name, index in others}


def real_column(path: Path, required: Collection[str], name: str) -> Callable[[str], float]:
    """A parser for the column `name` of a table, such as its times, with or without thousands separators."""

    def cells() -> Iterator[str]:
        with open_table(path, required) as table:
            index = table.columns.index(name)
            yield from (row[index] for _, row in table.rows)

    return column_of_reals(cells)
