"""The user's own table."""

from pathlib import Path

from gemmtune.csvio import open_table
from gemmtune.errors import GemmtuneError
from gemmtune.problems.columns import SIZE_COLUMNS, RowParser
from gemmtune.problems.formats.reading import Options, Reading
from gemmtune.problems.values import parse_whole
from gemmtune.problems.workload import Workload, tunable


def read_table(path: Path, options: Options) -> Reading:
    workload = Workload()
    layout = options.layout or "blas"
    with open_table(path, SIZE_COLUMNS) as table:
        parse = RowParser(table.header, options.default_dtype, layout)
        for line, cells in table.rows:
            try:
                calls = dict(zip(table.columns, cells, strict=True)).get("calls") or 1
                workload.add(tunable(parse(cells)), parse_whole(calls))
            except GemmtuneError as error:
                raise GemmtuneError(f"{path}: line {line}: {error}") from None
    return Reading(f"table, layout {layout}", workload)
