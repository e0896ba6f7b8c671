from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from gemmtune.measure import regimes
from gemmtune.measure.harness import timer
from gemmtune.measure.harness.buffers import Pool, rotation_bytes
from gemmtune.measure.harness.timer import Timer
from gemmtune.measure.protocol import Job, RefusedError
from gemmtune.measure.regimes import Bursts, FreshInput, SustainedLoad
from gemmtune.problems import Problem
from gemmtune.vendors.cpu.runtime import HostRuntime


class QueueModel:
    """A device that runs queued work in order, fed by a host that takes time to queue it."""

    asynchronous = True

    def __init__(self):
        self.host_us = self.device_us = 0.0

    def queue(self, duration_us, host_us=2):
        self.host_us += host_us
        self.device_us = max(self.device_us, self.host_us) + duration_us

    stall = queue

    def create_event(self):
        return [0]

    def record(self, event):
        self.queue(0)
        event[0] = self.device_us

    def reached(self, event):
        return event[0] <= self.host_us

    def synchronize(self):
        self.host_us = max(self.host_us, self.device_us)

    def elapsed_us(self, start, stop):
        return stop[0] - start[0]

    def perf_counter(self):
        return self.host_us / 1e6


@pytest.mark.parametrize("launch_cost_us", [10, 120])
def test_short_kernels_are_timed_without_the_hosts_cost_or_their_loading(monkeypatch, launch_cost_us):
    device, loaded = QueueModel(), set()
    monkeypatch.setattr(timer, "time", device)

    def job(number):
        def launch():
            loading = number % 50 == 7 and number not in loaded
            loaded.add(number)
            device.queue(3 + number % 4, host_us=launch_cost_us + 5000 * loading)

        return Job(launch)

    times_us = Timer(device).time_us([job(number) for number in range(2400)])
    assert times_us == pytest.approx([3 + number % 4 for number in range(2400)])


def test_a_stall_does_not_outlast_the_loading_of_a_kernel(monkeypatch):
    device, stalls_us = QueueModel(), []
    monkeypatch.setattr(timer, "time", device)
    monkeypatch.setattr(device, "stall", lambda us, stall=device.stall: (stalls_us.append(us), stall(us)))
    costs_us = iter([2400] * 100 + [10] * 100)
    jobs = [Job(lambda: device.queue(5, host_us=next(costs_us)))] * 100
    assert Timer(device).time_us(jobs) == pytest.approx([5] * 100)
    assert max(stalls_us[:100]) < 2400


def test_preparing_is_outside_the_sample_and_may_be_refused(monkeypatch):
    device = QueueModel()
    monkeypatch.setattr(timer, "time", device)

    def refuse():
        raise RefusedError

    prepared = Job(lambda: device.queue(5), prepare=lambda: device.queue(7, host_us=30))
    assert Timer(device).time_us([prepared, prepared._replace(prepare=refuse), prepared]) == [5, None, 5]


class PowerLimited(QueueModel):
    """A rig whose device slows down once it has been busy for 30 ms, more for the hungrier kernel."""

    cold, best_us, meter = True, 100, None

    def __init__(self, problem):
        super().__init__()
        self.problem, self.runtime = problem, self
        self.running, self.since_us = None, 0

    def launch(self, name, count):
        for _ in range(count):
            if name != self.running:
                self.running, self.since_us = name, self.device_us
            slowdown = {"frugal": 1.1, "hungry": 1.3}[name] if self.device_us - self.since_us > 30_000 else 1
            self.queue(100 * slowdown, host_us=0)

    def capture(self, launches):
        return None

    def time_us(self, jobs):
        return Timer(self).time_us(jobs)


def keep_time_by(rig, monkeypatch):
    def sleep(duration_s):
        rig.host_us += 1e6 * duration_s

    monkeypatch.setattr(timer, "time", rig)
    monkeypatch.setattr(regimes, "time", SimpleNamespace(monotonic=rig.perf_counter, sleep=sleep))
    monkeypatch.setattr(SustainedLoad, "ended_at", -1)


def test_sustained_load_times_a_dense_product_at_the_clock_that_each_kernel_settles_to(monkeypatch):
    rig, names = PowerLimited(Problem.create(m=4096, n=2048, k=4096)), ["frugal", "hungry"]
    keep_time_by(rig, monkeypatch)
    assert SustainedLoad().samples_us(rig, names, 2) == [pytest.approx([110] * 2), pytest.approx([130] * 2)]
    heated_us = rig.device_us
    SustainedLoad().samples_us(rig, names, 2)
    assert (
        heated_us > SustainedLoad.HEATING_US > rig.device_us - heated_us
    )  # it was still hot the second time
    assert Bursts().samples_us(PowerLimited(rig.problem), names, 2) == [pytest.approx([100] * 2)] * 2
    assert SustainedLoad().samples_us(PowerLimited(Problem.create(m=28672, n=8, k=4096)), names, 2) == []


class Throttling(PowerLimited):
    """Its clock falls when it was busy for 7 of the last 10 ms, and stays down for 150 ms."""

    cache_bytes = 2**26

    def __init__(self, problem, cold=True):
        super().__init__(problem)
        self.cold, self.starts_us, self.slow_until_us = cold, [], 0

    def launch(self, name, count, b_address=None):
        for _ in range(count):
            now_us = max(self.device_us, self.host_us)
            self.starts_us = [*self.starts_us[-69:], now_us]
            if len(self.starts_us) == 70 and now_us - self.starts_us[0] < 10_000:
                self.slow_until_us = now_us + 150_000
            self.queue(115 if now_us < self.slow_until_us else 100, host_us=0)

    def take_b(self):
        return 0

    def copy(self, destination, source, size_bytes):
        self.queue(5)


@pytest.mark.parametrize("after_load", [False, True])
@pytest.mark.parametrize(("regime", "cold"), [(Bursts, True), (Bursts, False), (FreshInput, True)])
def test_a_dense_product_is_otherwise_timed_at_the_full_clock(monkeypatch, regime, cold, after_load):
    rig = Throttling(Problem.create(m=4096, n=2048, k=4096), cold)
    keep_time_by(rig, monkeypatch)
    if after_load:
        assert SustainedLoad().samples_us(rig, ["a"], 1) == [pytest.approx([115])]
    assert regime().samples_us(rig, ["a", "b"], 60) == [pytest.approx([100] * 60)] * 2


def test_a_product_that_waits_for_memory_gets_no_pauses(monkeypatch):
    rig = PowerLimited(Problem.create(m=28672, n=8, k=4096))
    keep_time_by(rig, monkeypatch)
    Bursts().samples_us(rig, ["frugal", "hungry"], 49)
    assert rig.device_us == pytest.approx(100 * 300, rel=0.1)


@pytest.mark.parametrize("span_bytes", [4000, 3 * 2**20, 20 * 2**20])
def test_a_cold_operand_is_not_met_again_until_the_cache_has_turned_over(span_bytes):
    runtime = HostRuntime()
    runtime.cache_bytes = 2**20
    pool = Pool(runtime, cold=True)
    pool.prepare("fp32", span_bytes)
    starts = [pool.take() for _ in range(10_000)]
    wraps = [number for number, (before, after) in enumerate(pairwise(starts)) if after < before + span_bytes]
    assert min(np.diff(wraps)) * span_bytes >= 4 * runtime.cache_bytes


def test_a_hot_operand_stays_until_it_is_moved():
    pool = Pool(HostRuntime(), cold=False)
    pool.prepare("fp32", 4000)
    assert pool.take() == pool.take()
    assert len({pool.move() or pool.take() for _ in range(10)}) > 1


def test_rotation_exceeds_an_mi300xs_cache():
    assert rotation_bytes(256 * 2**20) >= 512 * 2**20
