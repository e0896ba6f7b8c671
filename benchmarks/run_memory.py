"""Whether the timing jobs and their workers grow over many small problems, on the cpu backend."""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from run_watch import watch_run

PROCESSES = ("search", "search worker", "confirm", "confirm worker")
PARTS = 5
LIMIT_GROWTH = 0.1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    arguments = parser.parse_args()
    # Nearly equal sizes: problems are served largest first, which would otherwise hide a leak.
    sizes = [
        (64 + number % 8, 64 + number // 8 % 8, 64 + number // 64) for number in range(arguments.problems)
    ]
    config = {"backend": "cpu", "problems": [{"m": m, "n": n, "k": k} for m, n, k in sizes]}
    resident_mb = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for reading in watch_run(Path(folder), config, "--until", "confirm"):
            resident_mb[reading.name].append(reading.resident_bytes / 1e6)
    print(f"{arguments.problems} problems: median resident MB in {PARTS} equal parts of a process's life")
    growing = []
    for name in PROCESSES:
        medians = [np.median(part) for part in np.array_split(resident_mb[name], PARTS)]
        print(f"{name:16}" + "".join(f"{median:8.1f}" for median in medians))
        # The first part includes starting up.
        if medians[-1] > (1 + LIMIT_GROWTH) * medians[1]:
            growing.append(name)
    if growing:
        sys.exit(f"grew by over {LIMIT_GROWTH:.0%}: {', '.join(growing)}")


if __name__ == "__main__":
    main()
