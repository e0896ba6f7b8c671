"""Does an untouched PyTorch application get faster? Captures and tunes on some prompts, and times others.

Needs an NVIDIA GPU with 80 GB (or fewer --processes), PyTorch, transformers and timm.
"""

import argparse
import csv
import json
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from processes import GEMMTUNE, Process, RequestError, ask_all, running, tune_script
from turns import CONFIDENCE, speedup, take_turns

APPLICATION = Path(__file__).resolve().with_name("application.py")
# Each job's share of the time by the clock. The noisiest gets the most.
JOBS = {"generate": 4, "graphed_decode": 1, "prefill": 2, "training_step": 2, "vit": 1}
PROFILED_SHARE = 0.25
MAX_OUTPUT_DIFFERENCE = 0.05  # in relative norm; bf16 rounds each of some hundred steps by up to 0.004
LOADING_AT_ONCE = 2  # of the training step, which needs some 10 GB more


def tune(arguments: argparse.Namespace) -> None:
    tune_script(APPLICATION, arguments.jobs, arguments.folder, f"budget={arguments.budget}")


def time(arguments: argparse.Namespace) -> None:
    jobs, count, tuned = arguments.jobs, arguments.processes, [*GEMMTUNE, "exec", str(arguments.folder)]
    reports = {job: arguments.folder / f"hits-{job}.csv" for job in jobs}
    results: dict[str, dict[str, Any]] = {job: {} for job in jobs}

    def attempt(job: str, measure: Callable[..., dict[str, Any]], *more: Any) -> None:
        """A job that fails does not cost the others their figures."""
        try:
            results[job] |= {} if "error" in results[job] else measure(job, *more)
        except RequestError as error:
            results[job]["error"] = str(error)
        (arguments.folder / "proof.json").write_text(json.dumps(results, indent=1))

    with ExitStack() as stack:
        processes = [
            *stack.enter_context(running(APPLICATION, [{}] * count)),
            *stack.enter_context(running(APPLICATION, [{}] * count, [*tuned, "--"])),
        ]
        _count_calls(tuned, reports)
        for job in jobs:
            seconds = (1 - PROFILED_SHARE) * arguments.seconds * JOBS[job] / sum(map(JOBS.get, jobs))
            attempt(job, _by_the_clock, processes, seconds)
            attempt(job, _answers, reports[job])
            print(f"{job}: timed by the clock", file=sys.stderr)
        # The profiler comes last, since it slows a process's launches for good.
        for job in jobs:
            attempt(job, _by_the_profiler, processes, PROFILED_SHARE * arguments.seconds / len(jobs))
    print(table(results))
    if faults := [f"{job}: {fault}" for job, result in results.items() if (fault := fault_of(result))]:
        sys.exit("\n".join(faults))


def _count_calls(tuned: list[str], reports: dict[str, Path]) -> None:
    """Counting has a cost of its own, so it has its own processes."""
    with ExitStack() as stack:
        counters = []
        for job, report in reports.items():
            counters += stack.enter_context(
                running(APPLICATION, [{}], [*tuned, "--report", str(report), "--"])
            )
            counters[-1].send("load", job, "timed")
        for counter in counters:
            counter.receive()


def _load(job: str, processes: list[Process]) -> None:
    at_once = LOADING_AT_ONCE if job == "training_step" else len(processes)
    for first in range(0, len(processes), at_once):
        group = processes[first : first + at_once]
        ask_all(group, [("load", job, "timed")] * len(group))


def _by_the_clock(job: str, processes: list[Process], seconds: float) -> dict[str, Any]:
    _load(job, processes)
    untouched, tuned = (np.array(processes[index].ask("output")) for index in (0, -1))
    return {
        "output_difference": float(np.linalg.norm(tuned - untouched) / np.linalg.norm(untouched)),
        "wall_ms": take_turns(processes, ["wall_ms"], seconds).tolist(),
    }


def _by_the_profiler(job: str, processes: list[Process], seconds: float) -> dict[str, Any]:
    ask_all(processes, [["start_profiler"]] * len(processes))
    _load(job, processes)
    return {"gemm_ms": take_turns(processes, ["gemm_ms"], seconds).tolist()}


def _answers(job: str, report: Path) -> dict[str, Any]:
    answers: Counter[str] = Counter()
    for row in csv.DictReader(report.read_text().splitlines() if report.exists() else []):
        answers[row["answer"]] += int(row["calls"])
    return {"answers": answers}


def fault_of(result: dict[str, Any]) -> str | None:
    if "error" in result:
        return result["error"]
    if not result["output_difference"] <= MAX_OUTPUT_DIFFERENCE:
        return f"the outputs differ by {result['output_difference']:.3g}"
    return "clearly slower than untouched" if speedup(np.array(result["wall_ms"])).high < 1 else None


def table(results: dict[str, dict[str, Any]]) -> str:
    lines = [
        f"Speed over untouched PyTorch, with {CONFIDENCE:.0%} intervals over processes\n",
        "| Job | GEMM time | Wall time | GEMMs' share | Which predicts | Calls served | Outputs differ |",
        "|---|---|---|---|---|---|---|",
    ]
    for job, result in results.items():
        if "gemm_ms" not in result:
            continue
        gemm_ms, wall_ms, answers = (
            np.array(result["gemm_ms"]),
            np.array(result["wall_ms"]),
            result["answers"],
        )
        gemm, wall = speedup(gemm_ms), speedup(wall_ms)
        share = np.median(np.hsplit(gemm_ms, 2)[0]) / np.median(np.hsplit(wall_ms, 2)[0])
        cells = [
            job,
            *(f"{each.value:.3f} ({each.low:.3f} to {each.high:.3f})" for each in (gemm, wall)),
            f"{share:.0%}",
            f"{1 / (1 - share + share / gemm.value):.3f}",
            f"{answers.get('hit', 0) / max(1, sum(answers.values())):.0%}",
            f"{result['output_difference']:.2g}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


PHASES = {"tune": tune, "time": time}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=list(PHASES), help="default: all")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="default: all")
    parser.add_argument("--folder", type=Path, default=Path("results/pytorch"), help="default: %(default)s")
    parser.add_argument("--budget", default="", help="for tuning, as in the config (default: none)")
    parser.add_argument("--processes", type=int, default=6, help="on each side, 2 or more (default: 6)")
    parser.add_argument("--seconds", type=float, default=120, help="for all timed turns (default: 120)")
    arguments = parser.parse_args()
    if arguments.processes < 2:
        parser.error("an interval needs 2 or more processes on each side")
    arguments.folder = arguments.folder.absolute()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in sorted(arguments.phases, key=list(PHASES).index):
        PHASES[name](arguments)


if __name__ == "__main__":
    main()
