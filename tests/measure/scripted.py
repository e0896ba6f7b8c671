"""A backend whose times and faults follow a script."""

import math
import os
import random
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gemmtune.measure.confirmation import confirm
from gemmtune.measure.device_source import journal_table
from gemmtune.measure.journal import Journal
from gemmtune.measure.protocol import Conditions, UnsupportedProblemError
from gemmtune.measure.regimes import LoadSurvey
from gemmtune.measure.search import find_finalists
from gemmtune.measure.trial import Trial
from gemmtune.measure.verdict import judge
from gemmtune.measure.worker import Worker
from gemmtune.problems import Problem
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate, Provenance

PROBLEM = Problem.create(m=64, n=64, k=64, workspace=0)


@dataclass
class Script:
    """Backend, Bench and Gemm at once. A name with a slash is a launch setting, and one with ~ a sibling."""

    times_us: dict
    picked: str | None = "pick"
    noise: float = 0
    drift: float = 0  # the clock swings by this share, every few hundred samples
    # crash, hang, wrong, refuse, crash in company, or "crash" and a regime's phrase
    faults: dict = field(default_factory=dict)
    regimes_us: dict = field(default_factory=dict)  # for those that apply, where they differ from `times_us`
    has_meter: bool = False
    killed_once: Path | None = None  # the first check kills the worker, and leaves this file
    too_large: bool = False
    state: Conditions = field(default_factory=Conditions)
    build: str = "1"
    seed: int = 0

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.tick = self.random.randrange(1000)
        self.launched = []
        self.provenance = Provenance("cpu", "scripted", "none", 1, "1", self.build)

    @property
    def gemm(self):
        return self

    def open(self, problem):
        if self.too_large:
            raise UnsupportedProblemError("too large for the device")
        return self

    def close(self):
        self.launched.clear()

    def conditions(self):
        return self.state

    def pid(self):
        return os.getpid()

    def pick(self):
        return self.picked and Candidate(self.picked)

    def ranking(self):
        return [Candidate(self.picked)] if self.picked else []

    def kernels(self):
        return [Candidate(name) for name in self.times_us if "/" not in name and "~" not in name]

    def siblings(self, kernels):
        return [Candidate(name) for name in self.times_us if "~" in name and name.split("~")[0] in kernels]

    def variants(self, kernel):
        return [Candidate(name) for name in self.times_us if name.startswith(f"{kernel}/")]

    def resolve(self, name):
        return Candidate(name) if name in self.times_us else None

    def counterparts(self, name):
        return [Candidate(name)] if name in self.times_us else []

    def sample(self, name):
        self.launched.append(name)
        if self.faults.get(name) == "crash":
            os.abort()
        if self.faults.get(name) == "hang":
            time.sleep(3600)
        if self.faults.get(name) == "refuse":
            return None
        self.tick += 1
        clock = 1 + self.drift * (1 + math.sin(self.tick / 60)) / 2
        return self.times_us[name] * clock * math.exp(self.random.gauss(0, self.noise))

    def screen(self, names):
        return [self.sample(name) for name in names]

    def compare(self, names, rounds, regime=None):
        faults = {self.faults.get(name) for name in names}
        if (len(names) > 1 and "crash in company" in faults) or (
            regime and f"crash {regime.phrase}" in faults
        ):
            os.abort()
        stage = regime and regime.stage
        if stage == "load_confirm" and stage not in self.regimes_us:
            stage = "load"
        if regime and stage not in self.regimes_us:
            return []
        if isinstance(regime, LoadSurvey) and not self.has_meter:
            return []
        changed_us = self.regimes_us[stage] if regime else {}
        samples = {name: [] for name in names}
        for _ in range(rounds):
            for name in self.random.sample(names, len(names)):
                time_us = self.sample(name)
                samples[name].append(
                    time_us and time_us * changed_us.get(name, self.times_us[name]) / self.times_us[name]
                )
        return [times if all(times) else None for times in samples.values()]

    def check(self, name):
        if self.killed_once and name == self.picked and not self.killed_once.exists():
            self.killed_once.touch()
            os.kill(os.getpid(), 9)
        return "D[0, 0] is 1, not 2" if self.faults.get(name) == "wrong" else None


def with_tests_on_the_path():
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def scripted_worker(expected=None, **fields):
    return Worker(partial(Script, **fields), with_tests_on_the_path(), expected)


class InProcess:
    """Stands in for the worker where nothing will crash."""

    def __init__(self, script):
        self.script = script

    def served(self, timeout_s):
        return self.script

    def bench(self, problem, timeout_s):
        return self.script.open(problem)


def trial_of(worker, folder, problem=PROBLEM, **options):
    caller = InProcess(worker) if isinstance(worker, Script) else worker
    return Trial(caller, Journal(folder, problem), expected_us=100, **options)


def tune(worker, folder, min_gain=Config.min_gain, **options):
    """Search and confirm. Returns the outcome and the rows."""
    trial = trial_of(worker, folder)
    confirm(trial, find_finalists(trial, **options), min_gain)
    rows = journal_table(trial.journal).to_pandas()
    return judge(PROBLEM, 1, rows, min_gain), rows
