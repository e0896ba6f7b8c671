"""Tables with a header: the user's own, and aiter's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from gemmtune.io.csvio import MAX_TITLE_LINES, CsvTable, column_name, open_table
from gemmtune.io.errors import GemmtuneError, at
from gemmtune.io.wording import shortened
from gemmtune.problems.columns import SIZE_COLUMNS, field_of, row_parser
from gemmtune.problems.dtypes import UntunableError, parse_dtype
from gemmtune.problems.formats import aiter
from gemmtune.problems.formats.blocks import is_unfinished_line, read_lines, warn_cut_short
from gemmtune.problems.formats.headings import CALLS_COLUMNS, Unstated, unused_check, with_plain_columns
from gemmtune.problems.formats.hints import names_another_type, names_other_transposes
from gemmtune.problems.formats.reading import LAYOUTS, Reading
from gemmtune.problems.problem import Problem
from gemmtune.problems.summaries import gemm_rows
from gemmtune.problems.values import parse_flag, parse_named, parse_positive
from gemmtune.problems.workload import Workload, tunable

_MAX_NAME_CHARS = 1000
_GAP = re.compile(r"\s{2,}|\t")
_TRANSPOSES = {"blas": "NN", "linear": "TN"}


def read_table(path: Path, dtype: str, given_layout: str | None) -> Reading:
    with open_table(path, SIZE_COLUMNS) as table:
        return _read(path, table, dtype, given_layout)


def read_aligned_table(path: Path, dtype: str, given_layout: str | None) -> Reading | None:
    """Columns set apart by spaces, as programs print them. None if there is no such header."""
    lines = ((number, line.decode("utf-8-sig", errors="replace")) for number, line in read_lines(path))
    titles: list[str] = []
    for _, line in islice(lines, MAX_TITLE_LINES):
        if header := _aligned_header(line):
            rows = _aligned_rows(path, lines, header)
            return _read(
                path, CsvTable(header, list(map(column_name, header)), rows, titles), dtype, given_layout
            )
        titles.append(line)
    return None


def _aligned_header(line: str) -> list[str] | None:
    splits = _GAP.split(line.strip()), line.split()
    return next((each for each in splits if set(map(column_name, each)).issuperset(SIZE_COLUMNS)), None)


def _aligned_rows(
    path: Path, lines: Iterator[tuple[int, str]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    for number, line in lines:
        numbers = [word[0].isdigit() for word in line.split()]
        if sum(numbers) < len(SIZE_COLUMNS) and not (len(numbers) > 1 and all(numbers)):
            if (again := _aligned_header(line)) and again != header:
                raise GemmtuneError(f"{path}: line {number}: another table starts; give each its own file")
            if not again and any(map(str.isalpha, line)):  # a note, as a spreadsheet would hold it
                yield number, [line.strip() * (column_name(heading) == "k") for heading in header]
            continue
        cells = line.split() if len(line.split()) == width else _GAP.split(line.strip())
        if len(cells) != width:
            raise GemmtuneError(
                f"{path}: line {number}: spaces do not split it into {width} cells; separate them by commas"
            )
        yield number, cells


def _read(path: Path, table: CsvTable, dtype: str, given_layout: str | None) -> Reading:
    file_name = path.name.lower()
    is_aiter = aiter.is_aiter(table.header, file_name)
    like_aiter = is_aiter or aiter.resembles_aiter(table.columns, file_name)
    if like_aiter and not is_aiter and not given_layout:
        raise GemmtuneError(
            f"{path}: header: the file resembles aiter's but is not the same, so M and N are ambiguous; "
            "give the layout: linear (a framework's sizes, as in aiter) or blas"
        )
    layout = given_layout or ("linear" if is_aiter else "blas")
    how = ["aiter CSV" if is_aiter else "table", LAYOUTS[layout]]
    try:
        implied = aiter.implied_cells(table.columns, file_name) if like_aiter else {}
    except UntunableError as reason:
        return Reading("; ".join(how), Workload(skipped=Counter(str(reason) for _ in table.rows)))
    table = with_plain_columns(table)
    with at(f"{path}: header"):
        parse = row_parser((*table.header, *implied), dtype, layout)
    known = ("", "layer", "bpreshuffle", *CALLS_COLUMNS)
    unused = [i for i, name in enumerate(table.columns) if not (is_aiter or name in known or field_of(name))]
    fields = set(map(field_of, [*table.header, *implied]))
    unstated = Unstated(fields.isdisjoint(("dtype", "a_type")), fields.isdisjoint(("trans_a", "trans_b")))
    check, implied_cells = unused_check(table, unused, unstated), list(implied.values())
    assumed = parse_dtype(dtype) if unstated.dtype else "", _TRANSPOSES[layout] if unstated.transposes else ""
    table = table._replace(rows=_with_notes_checked(path, table, *assumed))

    def problem_of(cells: list[str]) -> Problem:
        problem = tunable(parse(cells + implied_cells))
        check(cells, problem)
        return problem

    how += [f"{name} {cell} implied" for name, cell in implied.items()]
    if unstated.dtype:
        how.append(f"no type column, so {dtype}")
    if names := [repr(table.header[index]) for index in unused]:
        how.append(f"columns not used: {', '.join(names[:12])}{', ...' * (len(names) > 12)}")
    return Reading("; ".join(how), _read_rows(path, table, problem_of, is_aiter))


def _with_notes_checked(
    path: Path, table: CsvTable, dtype: str, transposes: str
) -> Iterator[tuple[int, list[str]]]:
    """No title or section heading may go against the `dtype` and `transposes` that are assumed, if any."""

    def check(line: int, text: str) -> None:
        if text.lstrip(' "').startswith("#"):
            return
        column = "dtype" if dtype and names_another_type(text, dtype) else ""
        column = "trans_a" if transposes and names_other_transposes(text, transposes) else column
        if column:
            raise GemmtuneError(
                f"{path}: line {line}: {shortened(text.strip(), 60)!r} may change the problems; "
                f"add a {column} column, or put # before the line to ignore it"
            )

    for line, title in enumerate(table.titles, 1):
        check(line, title)
    k = table.columns.index("k")
    for line, cells in table.rows:
        if not cells[k][:1].isdigit():
            check(line, " ".join(cells))
        yield line, cells


def _read_rows(
    path: Path, table: CsvTable, problem_of: Callable[[list[str]], Problem], is_aiter: bool
) -> Workload:
    counts = [index for index, name in enumerate(table.columns) if name in CALLS_COLUMNS]
    if len(counts) > 1:
        raise GemmtuneError(
            f"{path}: header: {' and '.join(table.header[i] for i in counts)} both give calls"
        )
    names = [index for index, name in enumerate(table.columns) if name == "layer"]
    shuffled = [index for index, name in enumerate(table.columns) if name == "bpreshuffle"]
    # A program writes aiter's files, so a gap there is damage and not a default.
    needed = [index for index, name in enumerate(table.columns) if is_aiter and name in aiter.ALWAYS_FILLED]
    workload = Workload()
    for line, cells in gemm_rows(path, table, list(map(field_of, table.header))):
        try:
            for index in needed:
                if not cells[index]:
                    raise GemmtuneError(f"{table.header[index]} has no value")
            calls = parse_named("calls", cells[counts[0]] or 1, parse_positive) if counts else 1
            if shuffled and parse_named("bpreshuffle", cells[shuffled[0]] or 0, parse_flag):
                raise UntunableError("preshuffled weights")
            workload.add(problem := problem_of(cells), calls)
            if names and cells[names[0]]:
                workload.name(problem, shortened(cells[names[0]], _MAX_NAME_CHARS))
        except UntunableError as reason:
            workload.add(str(reason), calls)
        except GemmtuneError as error:
            if not (is_aiter and is_unfinished_line(path, line)):
                raise GemmtuneError(f"{path}: line {line}: {error}") from None
            warn_cut_short(path, line)
    return workload
