"""Columns under headings that gemmtune does not know: used if their meaning is plain, else refused."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from gemmtune.io.csvio import CsvTable, column_name
from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.columns import field_of
from gemmtune.problems.dtypes import ELEMENT_BYTES, UntunableError, parse_dtype
from gemmtune.problems.formats.hints import names_another_type, names_other_transposes
from gemmtune.problems.problem import COLUMNS, Problem

CALLS_COLUMNS = (
    *("calls", "call_count", "callcount", "num_calls", "numcalls", "n_calls", "ncalls", "total_calls"),
    *("count", "counts", "cnt", "occurrences", "invocations"),
)

_ROWS_PEEKED = 20
_PAIR = re.compile("[NTC]{2}", re.IGNORECASE)
_PAIR_HEADING = re.compile(r"(?:.*_)?(?:trans(?:poses?)?(?:_?a_?b)?|layouts?|ops?)")
_TELLING_HEADING = re.compile(
    r"tran[sz](?:pos|_?[ab]?$)|(?:^|_)(?:ld_?[a-d]|[ab]?(?:layout|order)[a-d]?|is_?[ab]_?t)(?:_|$)"
    r"|major|leading|stride|batch|bias"
    r"|activation|epilog|scale(?!_?type)|scaling|sparse|sparsity|quant|swizzle_?[ab]|shuffle|group(?:ed|s|_count)"
    r"|amax|bgrad|dgelu|fast_?acc|^(?:act|fusion|\N{GREEK SMALL LETTER ALPHA}|β)$"
)
# These may give a batch or a count, so 1 changes nothing.
_MULTIPLE_HEADING = re.compile(
    r"[gle]|bs|(?:n(?:um)?_?)?(?:batch(?:es)?|groups?|experts|heads)(?:_(?:num|cnt))?|freq(?:uency)?|instances"
)
# These may switch a type or an epilogue on, or hold that variant's time.
_SWITCH_HEADING = re.compile(r"(?:[a-z]+_)?(?:(?:fp|bf|tf|int)\d+|half|[rg]elu|silu|accum(?:ulate)?)")
_TYPE_HEADING = re.compile(r"type|prec|bits|format|fmt")
_HARMLESS_HEADING = re.compile(
    r"time|latency|flop|speed|(?:^|[\W_])(?:[mun]?s|[gmk]i?b|bytes|id|name)(?:[\W_]|$)|bias_source|stride_e|raster"
)
_OFF = frozenset(["", "0", "0.0", "n", "no", "none", "false", "off", "default", "-", "n/a", "nan"])
_ON = frozenset(["1", "true", "yes", "y", "on"])
_TELLING_CELL = re.compile(r"(?:row|col|column)[-_ ]?major|[a-z]+\d+:(?:row|column)|[rc]{3}|[rg]elu|silu")
_TRANSPOSED_CELLS = ("wgrad", "dgrad")
_TYPE_CELLS = {"h": "fp16", "s": "fp32", "d": "fp64"}
_BITS = ("4", "8", "16", "32", "64")


def with_plain_columns(table: CsvTable) -> CsvTable:
    """Name a column `type` of types `dtype`, and split one of transposes such as `TN` in two."""
    first_rows = list(islice(table.rows, _ROWS_PEEKED))
    header, rows = list(table.header), chain(first_rows, table.rows)
    fields = set(map(field_of, header))
    pair_place = None
    for index, name in enumerate(table.columns):
        first = next((cells[index] for _, cells in first_rows if cells[index]), "")
        if name == "type" and "dtype" not in fields and _type_named(first):
            header[index] = "dtype"
        elif _PAIR_HEADING.fullmatch(name) and _PAIR.fullmatch(first) and not fields & {"trans_a", "trans_b"}:
            header[index], pair_place = "trans_a", index
            fields.add("trans_a")
    if (place := pair_place) is not None:
        header.append("trans_b")
        rows = chain((line, _split(cells, place)) for line, cells in rows)
    return CsvTable(header, list(map(column_name, header)), rows, table.titles)


def _split(cells: list[str], place: int) -> list[str]:
    return [*cells[:place], cells[place][:1], *cells[place + 1 :], cells[place][1:]]


class Unstated(NamedTuple):
    """What no column gives, so that any other mention of it counts."""

    dtype: bool
    transposes: bool


def unused_check(
    table: CsvTable, places: Sequence[int], unstated: Unstated
) -> Callable[[Sequence[str], Problem], None]:
    """A check that no cell in these columns says something about its problem that was passed over."""
    watched = [
        (index, name, _judge_by_heading(name))
        for index in places
        if (name := table.columns[index]) and not name.startswith("#") and name != "scale_type"
    ]

    def check(cells: Sequence[str], problem: Problem) -> None:
        for index, name, judge in watched:
            cell = cells[index]
            if (judge and judge(cell.lower(), problem)) or (
                cell[:1] not in "0123456789" and _differs(cell, problem, unstated)
            ):
                close = get_close_matches(name, COLUMNS, n=1, cutoff=0.7)
                close = ["batch or calls"] if _MULTIPLE_HEADING.fullmatch(name) else close
                raise GemmtuneError(
                    f"the column {table.header[index][:40]!r} holds {cell[:40]!r}, which may change "
                    f"the problem; give it a known name{f', such as {close[0]}' if close else ''}, "
                    "or put # before its name to ignore it"
                )

    return check


def _judge_by_heading(name: str) -> Callable[[str, Problem], bool] | None:
    """Which cells matter under this heading, if it is one that may change a problem."""
    if _HARMLESS_HEADING.search(name):
        return None
    if _MULTIPLE_HEADING.fullmatch(name):
        return lambda cell, problem: cell not in _OFF and cell != "1"
    if _SWITCH_HEADING.fullmatch(name):
        return lambda cell, problem: cell in _ON and problem.a_type not in name
    if re.search("(?:col|column|k)_?major", name):  # here `false` says something
        return lambda cell, problem: bool(cell)
    if _TELLING_HEADING.search(name):
        return lambda cell, problem: cell not in _OFF and not (_type_named(cell) or _PAIR.fullmatch(cell))
    if re.search("(?:^|_)(?:[abxw]|[lr]hs|left|right|op)(?:_|$)", name) and not _TYPE_HEADING.search(name):
        return lambda cell, problem: cell == "t"
    return _is_another_type if _TYPE_HEADING.search(name) else None


def _is_another_type(cell: str, problem: Problem) -> bool:
    if cell in _BITS:
        return int(cell) != 8 * ELEMENT_BYTES[problem.a_type]
    if cell in _TYPE_CELLS:
        return _TYPE_CELLS[cell] != problem.a_type
    inputs = re.split("[/,]", cell)[0]  # as in `fp8/fp8/bf16`
    return not _type_named(cell) and names_another_type(inputs, problem.a_type)


def _differs(cell: str, problem: Problem, unstated: Unstated) -> bool:
    """Whatever its heading."""
    word, transposes = cell.lower(), problem.trans_a + problem.trans_b
    if dtype := _type_named(word):
        return dtype not in (problem.a_type, problem.b_type, problem.d_type)
    if word in ("nn", "nt", "tn", "tt"):
        return word.upper() != transposes
    if unstated.transposes and (word in _TRANSPOSED_CELLS or names_other_transposes(cell, transposes)):
        return True
    if unstated.dtype and names_another_type(cell, problem.a_type):
        return True
    return word != problem.activation and bool(_TELLING_CELL.fullmatch(word))


@lru_cache(maxsize=4096)
def _type_named(cell: str) -> str | None:
    """Letters and `int` name types too, but more often something else."""
    if len(cell) < 2 or cell.lower() in ("int", "single"):
        return None
    try:
        return parse_dtype(cell)
    except UntunableError:
        return cell if any(map(str.isdigit, cell)) and len(cell) < 25 else None
    except GemmtuneError:
        return None
