"""A GPU's clocks, power and other users, from NVML. Containers often hide it, and timing does not need it."""

import math
from contextlib import suppress
from typing import Any

import pynvml

from gemmtune.measure.protocol import Conditions

# NVML's clock event bits. The software power cap is left out: a large product always reaches it.
_THROTTLING = {0x08: "hardware slowdown", 0x20: "temperature", 0x40: "temperature", 0x80: "power brake"}

# Another chip, or a lower limit, has other exponents, and some GPUs report only means over a second.
_METERED_ARCH, _METERED_LIMIT_MW = "sm_90", 700_000
_READING_S = 0.02  # each is the mean over about this long
# Speed goes with the power to these, below the limit and above it. A thin product soon waits for memory.
_DENSE_EXPONENTS, _THIN_EXPONENTS = (0.5, 0.4), (0.4, 0.12)
_DENSE_FLOPS_PER_BYTE = 256


class Monitor:
    def __init__(self, bus_id: bytes, arch: str) -> None:
        self._device: Any = None
        self._top_mhz = 1  # the highest seen, since an administrator may have set a lower one than the chip's
        self.is_meter = False
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._device = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
            self._clock_mhz()
            limit_mw = pynvml.nvmlDeviceGetEnforcedPowerLimit(self._device)
            self.is_meter = (arch, limit_mw) == (_METERED_ARCH, _METERED_LIMIT_MW)

    def conditions(self) -> Conditions:
        if self._device is not None:
            with suppress(pynvml.NVMLError):
                events = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._device)
                return Conditions(
                    clock_mhz=self._clock_mhz(),
                    memory_clock_mhz=pynvml.nvmlDeviceGetClockInfo(self._device, pynvml.NVML_CLOCK_MEM),
                    throttling=", ".join(
                        sorted({cause for bit, cause in _THROTTLING.items() if events & bit})
                    ),
                    other_processes=max(
                        0, len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._device)) - 1
                    ),
                )
        return Conditions()

    def power_shares(self, began_at: float, ended_at: float) -> list[float]:
        try:
            _, readings = pynvml.nvmlDeviceGetSamples(self._device, pynvml.NVML_TOTAL_POWER_SAMPLES, 0)
        except pynvml.NVMLError:
            return []
        return [
            reading.sampleValue.uiVal / _METERED_LIMIT_MW
            for reading in readings
            if began_at + _READING_S <= reading.timeStamp / 1e6 <= ended_at
        ]

    def speed_share(self, power_share: float, flops_per_byte: float) -> float:
        below, above = _DENSE_EXPONENTS if flops_per_byte >= _DENSE_FLOPS_PER_BYTE else _THIN_EXPONENTS
        return math.pow(power_share, below if power_share < 1 else above)

    def clock_share(self) -> float:
        try:
            return self._clock_mhz() / self._top_mhz
        except pynvml.NVMLError:
            return 1  # which earns no kernel anything

    def _clock_mhz(self) -> int:
        clock_mhz = int(pynvml.nvmlDeviceGetClockInfo(self._device, pynvml.NVML_CLOCK_SM))
        self._top_mhz = max(self._top_mhz, clock_mhz)
        return clock_mhz
