"""Rewrites the manual's generated parts from the config's keys and the commands' help.

python docs/generate.py
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from gemmtune.cli.main import COMMANDS
from gemmtune.io.files import write_text
from gemmtune.results.config import KEYS, Config

ROOT = Path(__file__).parents[1]
START, END = "<!-- docs/generate.py writes this -->\n", "<!-- end -->\n"


def config_keys() -> Iterator[str]:
    yield from ("| Key | Meaning |", "|---|---|")
    for name, key in KEYS.items():
        default = getattr(Config, name, None)
        shown = f" (default: `{str(default).lower()}`)" if isinstance(default, str | int | float) else ""
        yield f"| `{name}` | {key.description}{shown} |"


def commands() -> Iterator[str]:
    """Each option stands once, under all the commands that take it."""
    takers = defaultdict(list)
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"gemmtune.cli.{name}").add_arguments(parser)
        yield f"- `{_usage(name, parser)}`: {summary}"
        for action in parser._actions:
            if action.option_strings and action.help != argparse.SUPPRESS:
                takers[_option(action), action.help].append(name)
    groups = defaultdict(lambda: defaultdict(list))
    for (option, meaning), names in takers.items():
        groups[", ".join(names)][meaning % {}].append(f"`{option}`")
    yield from ("", "## Options")
    for names, options in groups.items():
        yield from ("", f"**{names}**", "")
        yield from (f"- {', '.join(alike)}: {meaning}" for meaning, alike in options.items())


def _usage(name: str, parser: argparse.ArgumentParser) -> str:
    if parser.usage:
        return re.sub(r" \[(?:--[^]]*|(?:Snakemake )?options)]", "", parser.usage.removeprefix("gemmtune "))
    forms = {"?": "[{}]", "+": "{}..."}
    operands = [action for action in parser._actions if not action.option_strings]
    return " ".join([name, *(forms.get(each.nargs, "{}").format(_placeholder(each)) for each in operands)])


def _option(action: argparse.Action) -> str:
    name = next(each for each in action.option_strings if each.startswith("--"))
    return name if action.nargs == 0 else f"{name} {_placeholder(action)}"


def _placeholder(action: argparse.Action) -> str:
    return "/".join(map(str, action.choices)) if action.choices else action.metavar or action.dest.upper()


def generated_pages() -> dict[Path, str]:
    pages = {}
    for name, lines in {"config/README.md": config_keys(), "docs/commands.md": commands()}.items():
        before, _, rest = (ROOT / name).read_text().partition(START)
        pages[ROOT / name] = before + START + "\n".join(lines) + "\n" + END + rest.partition(END)[2]
    return pages


if __name__ == "__main__":
    for path, text in generated_pages().items():
        write_text(path, text)
