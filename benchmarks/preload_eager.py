"""What the preload library costs a PyTorch step that waits for the host, on the transformer example's table.

Processes differ by a few percent among themselves, so each side has several, and they all take turns.

python benchmarks/preload_eager.py results/transformer/results/deploy/preload
"""

import argparse
import random
import sys
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/transformer"))

from cases import Case
from sides import SETTINGS, ask_all, running

PROCESSES = 6
ROUNDS = 24

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("preload", type=Path)
preload = parser.parse_args().preload.absolute()

loaded = SETTINGS | {"LD_PRELOAD": str(preload / "libgemmtune_preload.so")}
environments = {
    "untuned": SETTINGS,
    "no table": loaded,
    "tuned": loaded | {"GEMMTUNE_TABLE": str(preload / "table.csv")},
}
processes = {f"{name} {number}": added for number in range(PROCESSES) for name, added in environments.items()}
times_us = {name: [] for name in processes}
with running(processes) as sides:
    ask_all(sides, "load", [Case("qwen2.5-0.5b", "decode", 16)])
    for _ in range(ROUNDS):
        for side in random.sample(sides, len(sides)):
            times_us[side.name].append(side.ask("time_eager", 0))

for name in environments:
    medians_us = [median(times_us[f"{name} {number}"]) for number in range(PROCESSES)]
    print(f"{name:9}{mean(medians_us):7.0f} us a step ({min(medians_us):.0f} to {max(medians_us):.0f})")
