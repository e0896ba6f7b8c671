"""The two notations that AMD's libraries log in: a benchmark's command line, and a profile's entry."""

import re
from collections.abc import Callable
from difflib import get_close_matches

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.formats.reading import Calls, LineFormat, call_of
from gemmtune.problems.problem import Problem
from gemmtune.problems.values import parse_named, parse_whole

LoggedCall = dict[str, str]  # lower-case names; a switch has the value "true"

_LONG_NAMES = {
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
    "r": "precision",
    "f": "function",
    "batch": "batch_count",
}
_SHELL = re.compile(r"[|;&<>#`\r\x1b]")
# A value may be negative, so only a dash before a letter starts an option.
_OPTION = re.compile(r" --?([a-z]\w*)(?:(?:=| +)(?!--|-[a-z])(\S+))?")
# What quotes or comments out a command's later lines, and PowerShell's backslash.
_LINE_MARKS = re.compile(r"\n[ \t]*+(?:(?:[>*]|//)[ \t]*+)++|`[ \t]*+(?=\n)")
# A word processor makes one of `--`.
_LONG_DASH = re.compile(r"(?<= )-?[\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}]+-?(?=[a-z])")
_VARIABLE = re.compile(r"\$[{@*(a-z_]\S*")
_SWITCHES = "v flush print_kernel_info use_gpu_timer any_stride c_equal_d log_function_name"
_TELLING_OPTION = re.compile(r"tran|type|prec|order|layout|major|batch|stride|bias|activ|epilog|spars")
_COUNT_COMMENT = re.compile(
    r"# *(?:(?:call_?)?(?:count|calls)\W{1,3}(\d+)|(\d+) *(?:calls|times|x)|x(\d+)) *$"
)
_TRAILING_NUMBER = re.compile(r"(?:[,;]|(?:[0-9]|_r|none)\"?\t) ?\"?[0-9]+\"?\s*$")
# How a line starts when a paste has wrapped a command: with an option, a value, or the rest of a word.
_WRAPPED = (
    rb"\n\s{0,200}(?:(?:[>*]|//)[ \t]{0,20}){0,3}"
    rb"(?:--[a-z]\w*[ \t=\n]|-[mnkrfij][ \t]|(?:\w{1,9}_r|none|[rg]elu|silu)\b(?: -|\n)"
    rb"|(?:-?[0-9.]{1,30}|[NTCchsd]|index|gemm\w{0,30})[ \t]+--?[a-z]"
    rb"|[-\w]{1,30}[ \t]+(?:\w{1,30} +)?--(?:trans|\w{1,9}_type|ld[a-d]|stride_|batch_c|\w+_vector))"
    rb"|(?<=[a-zA-Z])\n(?:-?[0-9.]{1,30}|[NT])\n"
)
_PAIR = re.compile(r"""\b(\w+)["']?: *["']?([^,"'}\n]*)""")
_FLOW_ENTRY = re.compile(rb"""\{(?<!BLAS_PARAMS: - \{)[^{}\n]*(?:\n +["'\w][^{}\n]*)*(?:(?:\n *)?\})?""")
_BLOCK_ENTRY = re.compile(rb"""\n- ["'\w]+: .*(?:\n +["'\w]+: .*)+""")


def command_format(
    name: str,
    library: str,
    program: bytes,
    parse: Callable[[str], Calls | None],
    is_whole: Callable[[str, str], bool],
) -> LineFormat:
    """Calls of `program` with options, which may go on over lines, with or without backslashes."""
    more_lines = rb"(?:(?:(?<=\\)|(?=" + _WRAPPED + rb"))\n\s*.*)*"
    pattern = re.compile(re.escape(program) + rb"(?:\.exe)?[ \t]+[-\\].*" + more_lines)
    return LineFormat(name, library, program, pattern, parse, is_whole)


def parse_command(text: str) -> LoggedCall:
    """A size that is given twice marks a grouped call."""
    if _TRAILING_NUMBER.search(text[-40:]):
        raise GemmtuneError("a number follows the command; if it is a count, add the header `command,calls`")
    plain = _LINE_MARKS.sub("\n", text.lower()) if "\n" in text else text.lower()
    plain = plain if plain.isascii() else _LONG_DASH.sub("--", plain)
    words = plain.replace("\\", " ").replace(" 2>", " >").replace(" 1>", " >").split()
    program, _, options = " ".join(words).partition(" ")
    if options and program in options:
        raise GemmtuneError("two commands on one line; did several processes write to one file?")
    written = " " + _SHELL.split(options, maxsplit=1)[0].replace('"', "").replace("'", "")
    options = written.rstrip(",.) ")
    # A number alone on the next line is the last option's value, or other output.
    if "\n" in text and (stray := _OPTION.sub("", options).split()) and stray != [text.rpartition("\n")[2]]:
        raise GemmtuneError(f"the command goes on over lines, where {stray[0][:40]!r} belongs to no option")
    pairs = _OPTION.findall(options)
    record = {_LONG_NAMES.get(name, name): value or "true" for name, value in pairs}
    if len(record) < len(pairs) and sum(name in ("m", "sizem") for name, _ in pairs) > 1:
        record["grouped_gemm"] = "true"
    if record.keys() & {"m", "n", "k"}:
        _refuse_hidden_options(written, record, is_one_line="\n" not in text)
    if counted := "#" in text and _COUNT_COMMENT.search(plain):
        record["call_count"] = "".join(counted.groups(""))
    return record


def _refuse_hidden_options(options: str, record: LoggedCall, is_one_line: bool) -> None:
    """Other words after a command are prose."""
    stray = _OPTION.sub("", options).split()
    for word in *stray, *(record.get(name, "") for name in _SWITCHES.split()):
        is_cut = word in ("...", "\N{HORIZONTAL ELLIPSIS}") and not record.keys() & {"precision", "d_type"}
        if is_cut or _VARIABLE.fullmatch(word):
            raise GemmtuneError(
                f"{word[:40]!r} stands for options that may change the problem; write them out"
            )
    if is_one_line and len(stray) == 1 and stray[0].isdecimal():
        raise GemmtuneError(
            f"{stray[0][:40]!r} belongs to no option; a count goes in front, as from `uniq -c`"
        )


def command_calls(
    problem_of: Callable[[LoggedCall], Problem], record: LoggedCall, known: frozenset[str]
) -> Calls:
    """`known` are the options that `problem_of` understands."""
    call = call_of(problem_of, record)
    if not isinstance(call, str):
        _refuse_unknown_options(record, known)
    return call, _call_count(record)


def _refuse_unknown_options(record: LoggedCall, known: frozenset[str]) -> None:
    """Those that may change the problem: a misspelt one, another program's, or a later version's."""
    for name in sorted(record.keys() - known):
        if _TELLING_OPTION.search(name) and record[name] not in ("0", "false", "none", "default"):
            close = get_close_matches(name, known, n=1)
            hint = f"; did you mean --{close[0]}?" if close else "; delete it if it does not"
            raise GemmtuneError(f"--{name[:40]} is not known, and may change the problem{hint}")


def _call_count(record: LoggedCall) -> int:
    return int(parse_named("call_count", record.get("call_count", 1), parse_whole))


def profile_formats(
    library: str, marker: str, sign: str, problem_of: Callable[[LoggedCall], Problem]
) -> list[LineFormat]:
    """Entries as the library writes them, which is not always valid YAML, and as YAML tools re-save them."""
    is_entry = re.compile(rf"\b{sign}").search

    def parse(text: str) -> Calls | None:
        if not is_entry(text):
            return None
        if text.startswith("{") and not text.endswith("}"):
            raise GemmtuneError("the entry has no closing brace")
        record = {name.lower(): value.strip().lower() for name, value in _PAIR.findall(text)}
        return call_of(problem_of, record), _call_count(record)

    name = f"{library} profile log"
    return [LineFormat(name, library, marker.encode(), each, parse) for each in (_FLOW_ENTRY, _BLOCK_ENTRY)]
