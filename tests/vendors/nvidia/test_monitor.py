from types import SimpleNamespace

import pytest

pynvml = pytest.importorskip("pynvml", reason="needs the cuda extra")

from gemmtune.vendors.nvidia.cublaslt.monitor import Monitor  # noqa: E402


@pytest.fixture
def gpu(monkeypatch):
    state = SimpleNamespace(limit_mw=700_000, clock_mhz=1600, readings=[], is_lost=False)

    def answering(answer):
        def call(*_):
            if state.is_lost:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
            return answer()

        return call

    def samples():
        return 1, [
            SimpleNamespace(timeStamp=at_us, sampleValue=SimpleNamespace(uiVal=power_mw))
            for at_us, power_mw in state.readings
        ]

    for name, answer in {
        "nvmlInit": object,
        "nvmlDeviceGetHandleByPciBusId": object,
        "nvmlDeviceGetClockInfo": lambda: state.clock_mhz,
        "nvmlDeviceGetEnforcedPowerLimit": lambda: state.limit_mw,
        "nvmlDeviceGetSamples": samples,
    }.items():
        monkeypatch.setattr(pynvml, name, answering(answer))
    return state


@pytest.mark.parametrize(
    ("arch", "limit_mw", "is_meter"),
    [("sm_90", 700_000, True), ("sm_90", 500_000, False), ("sm_100", 700_000, False)],
)
def test_only_the_kind_of_gpu_whose_exponent_is_known_is_metered(gpu, arch, limit_mw, is_meter):
    gpu.limit_mw = limit_mw
    assert Monitor(b"", arch).is_meter == is_meter


def test_a_reading_that_began_before_the_turn_is_left_out(gpu):
    gpu.readings = [(5_010_000, 100_000), (5_030_000, 630_000), (5_050_000, 770_000), (5_070_000, 100_000)]
    assert Monitor(b"", "sm_90").power_shares(5, 5.055) == pytest.approx([0.9, 1.1])


def test_the_top_clock_is_the_highest_seen(gpu):
    monitor = Monitor(b"", "sm_90")
    gpu.clock_mhz = 1200
    assert monitor.clock_share() == 0.75


def test_a_failure_of_nvml_is_no_kernels_fault(gpu):
    monitor = Monitor(b"", "sm_90")
    gpu.is_lost = True
    assert (monitor.power_shares(0, 1), monitor.clock_share()) == ([], 1)
    assert not Monitor(b"", "sm_90").is_meter


@pytest.mark.parametrize(
    ("flops_per_byte", "turns"),  # of the library's pick on an H100: a launch's microseconds, and the power
    [
        (900, [(100.9, 1.13), (110.5, 0.93), (114.0, 0.88), (105.5, 1.02)]),
        (180, [(17.8, 1.26), (18.5, 0.96)]),
    ],
)
def test_one_kernels_turns_scale_to_one_time_at_the_limit(gpu, flops_per_byte, turns):
    monitor = Monitor(b"", "sm_90")
    scaled_us = [time_us * monitor.speed_share(share, flops_per_byte) for time_us, share in turns]
    assert max(scaled_us) < 1.012 * min(scaled_us)
