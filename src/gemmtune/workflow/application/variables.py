"""The environment variables that may change what an application calls."""

import re
from collections.abc import Mapping

# A run must carry on from another terminal, login or batch job. Any variable not listed here counts.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|PS\d|COLUMNS|LINES|HOSTNAME|DISPLAY|XAUTHORITY|STY|KRB5CCNAME|TE?MP(DIR)?|\w*TTY|"
    r"(COLOR)?TERM(CAP)?|WINDOW(ID)?|TMUX|INVOCATION_ID|JOURNAL_STREAM|"
    r"(SSH|XDG|DBUS|TERM|TMUX|LC|LS|MOTD|VSCODE|GNOME|KITTY|WSL|SUDO|JPY|SYSTEMD|BASH|SLURMD?|PBS|LSB|"
    r"CI|GITHUB|RUNNER|PYTEST|SNAKEMAKE|GEMMTUNE)_\w+"
)


def application_variables(environ: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted((name, value) for name, value in environ.items() if not _OF_THE_SESSION.fullmatch(name))
