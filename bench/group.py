"""Times one frame of many Silero VAD streams on one core: as a group, apart, and in ONNX Runtime.

bench/group.py silero_vad.onnx [STREAMS]
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import baton
import numpy as np
import onnxruntime

ROUNDS, SAMPLES, RATE = 7, 576, np.array(16000, np.int64)


def frame_us(push: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < 0.2:
        start = time.perf_counter()
        push()
        times.append(time.perf_counter() - start)
    return 1e6 * float(np.median(times))


def main(path: str, count: int) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    frames = np.random.default_rng(0).normal(0, 0.1, (count, 1, SAMPLES)).astype(np.float32)
    first = np.zeros((2, 1, 128), np.float32)
    model = baton.load(path, params={"sr": RATE}, threads=1)
    group = model.group(count, frames[0], first, feed={"state": 1})
    members = [group.join() for _ in range(count)]
    streams = [model.stream(frames[0], first, feed={"state": 1}) for _ in range(count)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    inputs = {"input": frames[:, 0], "state": first.repeat(count, 1), "sr": RATE}

    def peer() -> Any:
        speech, inputs["state"] = session.run(None, inputs)
        return speech

    for _ in range(3):
        np.testing.assert_allclose(group.push(members, frames)[0][:, 0], peer(), atol=1e-4)
    contestants = {
        f"ONNX Runtime at batch {count}": peer,
        "separate streams": lambda: [s.push(x) for s, x in zip(streams, frames, strict=True)],
        "a group": lambda: group.push(members, frames),
        "a group, of which half take part": lambda: group.push(members[::2], frames[::2]),
    }
    best = np.min([[frame_us(push) for push in contestants.values()] for _ in range(ROUNDS)], 0)
    print("| | µs for a frame of each | speed-up |\n|---|---|---|")
    for name, us in zip(contestants, best, strict=True):
        print(f"| {name} | {us:,.0f} | {best[0] / us:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 64)
