#!/usr/bin/env python3
"""Times a call from Python beside ONNX Runtime's, on graphs that do next to no work.

It needs baton, onnx and onnxruntime. Both get the same ONNX model, one thread and numpy arrays,
and take turns; each keeps its best round.
"""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import baton
import numpy as np
import onnx
import onnxruntime
from onnx import helper

# A name, the number of inputs, which is that of the outputs, and their shape.
CASES = [
    ("1 input and output of 4 elements", 1, (4,)),
    ("3 inputs and outputs of 128 elements", 3, (1, 128)),
    ("16 inputs and outputs of 128 elements", 16, (1, 128)),
    ("1 input and output of 65,536 elements", 1, (256, 256)),
]


def negations(count: int, shape: tuple[int, ...]) -> bytes:
    def tensors(letter: str) -> list[onnx.ValueInfoProto]:
        kind = onnx.TensorProto.FLOAT
        return [helper.make_tensor_value_info(f"{letter}{i}", kind, shape) for i in range(count)]

    nodes = [helper.make_node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    graph = helper.make_graph(nodes, "negations", tensors("x"), tensors("y"))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def contestants(count: int, shape: tuple[int, ...]) -> list[Callable[[], Any]]:
    data = negations(count, shape)
    arrays = list(np.random.default_rng(0).random((count, *shape), np.float32))
    named = {f"x{i}": array for i, array in enumerate(arrays)}
    outputs = [f"y{i}" for i in range(count)]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, settings, providers=["CPUExecutionProvider"])
    model = baton.parse(data, name="negations.onnx", threads=1)
    calls: list[Callable[[], Any]] = [
        lambda: model(*arrays),
        lambda: model(**named),
        lambda: session.run(outputs, named),
    ]
    for call in calls:
        np.testing.assert_array_equal(np.reshape(call(), (count, *shape)), np.negative(arrays))
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--calls", type=int, default=500, help="in a round")
    options = parser.parse_args()
    print(f"| µs per call | by position | by name | ONNX Runtime {onnxruntime.__version__} |")
    print("|---|---|---|---|")
    for name, count, shape in CASES:
        calls = contestants(count, shape)
        rounds = [
            [timeit.timeit(call, number=options.calls) for call in calls]
            for _ in range(options.rounds)
        ]
        best = np.min(rounds, axis=0) / options.calls * 1e6
        print(f"| {name} | {' | '.join(f'{time:.1f}' for time in best)} |")


if __name__ == "__main__":
    main()
