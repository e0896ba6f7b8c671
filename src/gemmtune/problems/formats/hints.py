"""Free text that speaks of a type or of transposes: a title, a note, or a cell such as `fp16_TN`."""

import re
from functools import lru_cache

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.dtypes import parse_dtype

# Short spellings such as `b8` and words such as `double` more often mean something else.
_TYPE = re.compile(
    r"(?<![a-z0-9])(?:((?:fp|bf|tf|b?float|int|mxfp|nvfp)\d\d?|f(?:16|32|64)|e4m3|e5m2|w\d+a\d+|a\d+w\d+)"
    r"|c10::(half|float|double)|(?:cublas)?([hsd])gemm|([hb])[hbs]s)(?![a-z0-9])"
)
_TRANSPOSES = re.compile(r"(?<![A-Za-z0-9])[NT]{2}(?![A-Za-z0-9])")


def names_another_type(text: str, dtype: str) -> bool:
    """`bf16 with fp32 sums` agrees with bf16."""
    named = _types_in(text[:1000])
    return bool(named) and dtype.removesuffix("_fnuz") not in named


def names_other_transposes(text: str, transposes: str) -> bool:
    named = _TRANSPOSES.findall(text)
    return bool(named) and transposes not in named


@lru_cache(maxsize=4096)
def _types_in(text: str) -> frozenset[str]:
    return frozenset(_known("".join(groups)) for groups in _TYPE.findall(text.lower()))


def _known(word: str) -> str:
    try:
        return parse_dtype(word)
    except GemmtuneError:
        return word
