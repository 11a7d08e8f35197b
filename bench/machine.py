"""Timing, and what one core of this machine can do at best."""

import ctypes
import functools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt

L1_BYTES = 32 << 10


def median_us(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


@functools.cache
def probes() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "probes.so")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-o"]
        subprocess.run(["cc", Path(__file__).with_name("probes.c"), *flags, library], check=True)
        return ctypes.CDLL(str(library))


def operations_per_us(seconds: float) -> float:
    """Of float32 multiply-adds on registers, counting each as two."""
    result = ctypes.c_float(0.5)

    def run() -> int:
        result.value = 0.5
        return int(probes().multiply_add(ctypes.c_int64(100_000), ctypes.byref(result)))

    return run() / median_us(run, seconds)


def read_us(size: int, seconds: float) -> float:
    """The time to read that many bytes once, when they are read again and again."""
    if size <= L1_BYTES:
        return 0
    result = ctypes.c_float()
    block: npt.NDArray[np.uint8] = np.zeros(size + 64, np.uint8)
    block[:] = 0  # gives it pages of its own
    start = ctypes.c_void_p(block.ctypes.data + -block.ctypes.data % 64)

    def run(count: int) -> None:
        probes().read_back_and_forth(start, ctypes.c_size_t(count), ctypes.byref(result))

    return (median_us(lambda: run(size), seconds) - median_us(lambda: run(0), seconds / 10)) / 2
