"""What tuning gains on fp8 serving and on training, timed by PyTorch in CUDA graphs. Needs an H100.

The phases are `gemmtune tune`, a table of the best of the heuristic's own list, and turns between untouched
processes and ones with either table. A later call can carry on with the phases that are left.
"""

import argparse
import csv
import json
import math
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from gemmtune.io.files import write_text
from gemmtune.measure.harness import Harness
from gemmtune.results.run import TIMINGS
from gemmtune.results.timings import read_timings
from gemmtune.vendors.nvidia.preload.library import LIBRARY_NAME, build_library, preloading
from gemmtune.vendors.nvidia.preload.table import Entry, key_of, write_table
from gemmtune.vendors.nvidia.vendor import Nvidia

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/pytorch"))

from processes import GEMMTUNE, Process, ask_all, running, tune_script
from turns import CONFIDENCE, Estimate, speedup, take_turns

APPLICATION = Path(__file__).resolve().with_name("fp8_layers.py")
RECIPES = ("row_wise", "row_wise_fast", "per_tensor", "block", "training")
TOKENS, TRAINING_TOKENS = (1, 32, 200, 1000, 4096), 2048
TARGETS, LEAST_SPEEDUP = {"row_wise": 1.3, "row_wise_fast": 1.2}, 0.98
SIDES = ("untouched", "tuned", "heuristic")
MAX_ERROR = 0.03  # in relative norm
HEURISTIC_ROUNDS = 5
SAMPLE_US = 12_000
HEURISTIC_TABLE = "heuristic/table.csv"

Result = dict[str, Any]


def jobs_of(arguments: argparse.Namespace) -> list[str]:
    return [
        f"{recipe}:{tokens}"
        for recipe in arguments.recipes
        for tokens in ([TRAINING_TOKENS] if recipe == "training" else arguments.tokens)
    ]


def tune(folder: Path, arguments: argparse.Namespace) -> None:
    """A graph has fixed sizes, so no token range is timed."""
    tune_script(APPLICATION, jobs_of(arguments), folder, "tables=none")


def heuristic(folder: Path, _: argparse.Namespace) -> None:
    with ProcessPoolExecutor(1) as pool:  # which gives the GPU back
        pool.submit(_write_heuristic_table, folder).result()


def _write_heuristic_table(folder: Path) -> None:
    """What nvmath and TunableOp would find: the fastest of the list, which needs no margin over the pick."""
    harness, entries = Harness(Nvidia().open_library(None), "cold"), []
    for problem, _ in read_timings(folder / TIMINGS):
        with closing(harness.open(problem)) as bench:
            names = [each.name for each in bench.gemm.ranking()]
            samples = zip(names, bench.compare(names, HEURISTIC_ROUNDS), strict=True)
            times_us = {name: median(samples_us) for name, samples_us in samples if samples_us}
        if times_us:
            entries.append(
                Entry(key_of(problem), problem.n, problem.n, min(times_us, key=times_us.get), problem)
            )
    build_library((folder / HEURISTIC_TABLE).parent)
    write_table(folder / HEURISTIC_TABLE, harness.provenance, entries)


def time(folder: Path, arguments: argparse.Namespace) -> None:
    table, count = folder / HEURISTIC_TABLE, arguments.processes
    listed = preloading(table.with_name(LIBRARY_NAME), os.environ) | {"GEMMTUNE_TABLE": str(table)}
    tuned = [*GEMMTUNE, "exec", str(folder)]
    results: dict[str, Result] = {}
    with ExitStack() as stack:
        processes = [
            *stack.enter_context(running(APPLICATION, [{}] * count)),
            *stack.enter_context(running(APPLICATION, [{}] * count, [*tuned, "--"])),
            *stack.enter_context(running(APPLICATION, [listed] * count)),
        ]
        # Counting has a cost of its own, so each table has one more process for it.
        counting = [*tuned, "--report", str(folder / "hits-tuned.csv"), "--"]
        counters = [
            *stack.enter_context(running(APPLICATION, [{}], counting)),
            *stack.enter_context(
                running(APPLICATION, [listed | {"GEMMTUNE_REPORT": str(folder / "hits-heuristic.csv")}])
            ),
        ]
        for job in jobs_of(arguments):
            results[job] = _time_job(job, processes, counters, arguments.seconds)
            print(f"{job}: {len(results[job]['layer_us'])} rounds", file=sys.stderr)
            write_text(folder / "samples.json", json.dumps(results))
    if faults := report(results) + unserved(folder):
        sys.exit("\n".join(faults))


def _time_job(job: str, processes: list[Process], counters: list[Process], seconds: float) -> Result:
    everyone, count = [*processes, *counters], len(processes) // len(SIDES)
    untouched, *others = ask_all(everyone, [("load", job)] * len(everyone))[: len(processes) : count]
    errors = [
        np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs)
        for outputs in others
        for ours, theirs in zip(outputs, untouched, strict=True)
    ]
    replays = math.ceil(SAMPLE_US / processes[0].ask("replay_us", 1))
    layers = processes[0].ask("layers")
    times_us = take_turns(processes, ["replay_us", replays], seconds) / layers
    if job.startswith("training"):
        errors += [process.ask("training_error") for process in processes[::count]]
    return {"layer_us": times_us.tolist(), "error": float(np.max(errors))}


def by_process(result: Result) -> np.ndarray:
    """One time for each side and process, less what all shared in each round."""
    logs = np.log(result["layer_us"])
    return np.median(logs - logs.mean(axis=1, keepdims=True) + logs.mean(), axis=0).reshape(len(SIDES), -1)


def summary(label: str, results: list[Result]) -> tuple[str, Estimate]:
    """A row of the table for these jobs' geometric mean, and the gain of tuning."""
    untouched, *others = sides = np.exp(np.mean([by_process(result) for result in results], axis=0))
    gains = [speedup(np.concatenate([untouched, other])[None]) for other in others]
    cells = [
        *(f"{side.mean():.1f}" for side in sides[:2]),
        *("{:.3f} ({:.3f} to {:.3f})".format(*gain) for gain in gains),
        f"{np.max([result['error'] for result in results]):.2g}",
    ]
    return f"| {label} | {' | '.join(cells)} |", gains[0]


def report(results: dict[str, Result]) -> list[str]:
    """Prints the table, and returns what falls short."""
    print(
        f"A layer's time, and speeds over untouched PyTorch with {CONFIDENCE:.0%} intervals over processes\n"
    )
    print("| Recipe:tokens | Untouched, us | Tuned, us | Tuned | Best of the heuristic's list | Error |")
    print("|---" * 6 + "|")
    faults = []
    for recipe in dict.fromkeys(job.split(":")[0] for job in results):
        own = {job: result for job, result in results.items() if job.startswith(f"{recipe}:")}
        for job, result in own.items():
            row, gain = summary(job, [result])
            print(row)
            if gain.value < LEAST_SPEEDUP:
                faults.append(f"{job} ran at {gain.value:.3f}, below {LEAST_SPEEDUP}")
            if not result["error"] <= MAX_ERROR:
                faults.append(f"{job}: an output is off by {result['error']:.3g}")
        row, gain = summary(f"**{recipe}**", list(own.values()))
        print(row)
        if gain.value < TARGETS.get(recipe, 0):
            faults.append(f"{recipe} ran at {gain.value:.3f}, below its target of {TARGETS[recipe]}")
    return faults


def unserved(folder: Path) -> list[str]:
    """Prints each table's hits. A problem without a winner has no entry, and any other miss is a fault."""
    faults = []
    for side in SIDES[1:]:
        with (folder / f"hits-{side}.csv").open() as file:
            answers = Counter(row["answer"] for row in csv.DictReader(file))
        print(f"Problems by answer, {side}: {dict(answers)}", flush=True)
        if "hit" not in answers or answers.keys() - {"hit", "no_entry"}:
            faults.append(f"the {side} table served nothing, or not all that it holds")
    return faults


PHASES = {"tune": tune, "heuristic": heuristic, "time": time}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=list(PHASES), help="default: all")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=RECIPES, help="default: all")
    parser.add_argument("--tokens", nargs="+", type=int, default=TOKENS, help="default: %(default)s")
    parser.add_argument("--folder", type=Path, default=Path("results/fp8"), help="default: %(default)s")
    parser.add_argument("--processes", type=int, default=4, help="on each side, 2 or more (default: 4)")
    parser.add_argument("--seconds", type=float, default=1.8, help="for each job's turns (default: 1.8)")
    arguments = parser.parse_args()
    if arguments.processes < 2:
        parser.error("an interval needs 2 or more processes on each side")
    for name in sorted(arguments.phases, key=list(PHASES).index):
        PHASES[name](arguments.folder.absolute(), arguments)


if __name__ == "__main__":
    main()
