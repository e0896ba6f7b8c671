"""deploy/env.sh: turns the recommended route on, wherever the folder has been moved. `exec` runs it too."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from gemmtune.io.digests import HARM_FILE

ENV_SCRIPT = "env.sh"
BACKEND_MARK = "# backend: "
VERIFYING_VARIABLE = "GEMMTUNE_VERIFYING"  # so that a verdict can be tested again
_NOTHING = "echo 'gemmtune: this result has nothing to turn on (see its README.md); running untuned' >&2"


def env_script(backend: str, deploy: Path, script: Sequence[str]) -> str:
    """`script` finds its files in `$gemmtune_deploy`, may use `$gemmtune_path`, and may `return`."""
    body = indent("\n".join(script) or _NOTHING, "    ")
    return f"""\
# Turns this result on: `. deploy/env.sh`. It holds for one library build and GPU, and says so on any other.
# bash and zsh find the folder wherever it is. For another shell, name a moved one in GEMMTUNE_DEPLOY.
{BACKEND_MARK}{backend if backend.isidentifier() else "unknown"}

gemmtune_on() {{
    if [ ! -f "$1" ]; then
        echo 'gemmtune: set GEMMTUNE_DEPLOY to the folder of env.sh; running untuned' >&2
        return 0
    fi
    gemmtune_deploy=$(CDPATH= cd -- "$(dirname -- "$1")" >/dev/null && pwd)
    gemmtune_path=$gemmtune_deploy/{HARM_FILE}
    if [ -s "$gemmtune_path" ] && [ -z "${{{VERIFYING_VARIABLE}:-}}" ]; then
        echo "gemmtune: verify found harm ($(sed 's/,.*//;q' "$gemmtune_path"), in $gemmtune_path);" \\
            'running untuned' >&2
        return 0
    fi
{body}
}}

if [ -n "${{BASH_VERSION:-}}${{ZSH_VERSION:-}}" ]; then
    gemmtune_on "${{BASH_SOURCE:-$0}}"
elif [ -n "${{GEMMTUNE_DEPLOY:-}}" ]; then
    gemmtune_on "$GEMMTUNE_DEPLOY/{ENV_SCRIPT}"
else
    gemmtune_on {shlex.quote(str(deploy / ENV_SCRIPT))}
fi
unset -f gemmtune_on
unset gemmtune_deploy gemmtune_path
"""
