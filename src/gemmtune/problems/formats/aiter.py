"""aiter's CSV files: tables of linear layers, known by their exact headers."""

import re
from collections.abc import Sequence

from gemmtune.problems.dtypes import UntunableError

ALWAYS_FILLED = ("bias", "dtype", "scaleab", "q_dtype_w")

_RESULTS = (
    "cu_num|bpreshuffle|libtype|solidx|soltimes|kernelId|splitK|us|kernelName|err_ratio|errRatio|tflops|bw"
)
_HEADER = re.compile(
    r"B,M,N,K|(?:gfx,)?(?:cu_num,)?(?:B,)?M,N,K"
    r"(?:,bias,dtype,outdtype,scaleAB|,q_dtype_w|,bias,outdtype,splitK|(?:,libtype)?,kernelId)"
    rf"(?:,(?:{_RESULTS}))*"
)
_OWN_COLUMNS = ({"outdtype", "scaleab"}, {"q_dtype_w"}, {"bpreshuffle"}, {"solidx"}, {"kernelid", "splitk"})
# aiter's 8-bit products scale by token and by channel, and give bf16.
_EIGHT_BIT = {"d_type": "bf16", "scale_ab": "vector"}
_NAMED_TYPES = {"a8w8": {"dtype": "int8", **_EIGHT_BIT}, "bf16": {"dtype": "bf16"}, "fp16": {"dtype": "fp16"}}


def is_aiter(header: Sequence[str]) -> bool:
    return bool(_HEADER.fullmatch(",".join(header).rstrip(",")))


def resembles_aiter(columns: Sequence[str]) -> bool:
    return any(own.issubset(columns) for own in _OWN_COLUMNS)


def implied_cells(columns: Sequence[str], file_name: str) -> dict[str, str]:
    """What holds for every row, where aiter has no column for it. Some files have the type in their name."""
    if "dtype" in columns:
        return {}
    if "q_dtype_w" in columns:
        cells = _EIGHT_BIT
    elif re.search("blockscale|mxfp|mxscale|a[46]w|w[46]", file_name):
        raise UntunableError("block scales, going by the file's name")
    else:
        cells = next((cells for word, cells in _NAMED_TYPES.items() if word in file_name), {})
    return {name: cell for name, cell in cells.items() if name != "d_type" or "outdtype" not in columns}
