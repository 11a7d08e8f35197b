"""Recurrent cells, and how each peer runs one over a sequence.

A cell is written once, for numpy or JAX. A peer that has a hand-written kernel for it uses that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
Arrays = dict[str, Array]
Call = Callable[[], Array]


def sigmoid(xp: Any, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


def lstm(xp: Any, p: Arrays, h: Array, c: Array, seen: Array) -> tuple[Array, Array]:
    i, f, g, o = xp.split(seen + p["bias"] + h @ p["w_hh"].T, 4, axis=1)
    if "peep" in p:
        i, f = i + p["peep"][0] * c, f + p["peep"][1] * c
    c = sigmoid(xp, f) * c + sigmoid(xp, i) * xp.tanh(g)
    if "peep" in p:
        o = o + p["peep"][2] * c
    return sigmoid(xp, o) * xp.tanh(c), c


def mix(xp: Any, h: Array, seen: Array, kept: Array) -> Array:
    seen, kept = xp.split(seen, 3, axis=1), xp.split(kept, 3, axis=1)
    candidate = xp.tanh(seen[2] + sigmoid(xp, seen[0] + kept[0]) * kept[2])
    return candidate + sigmoid(xp, seen[1] + kept[1]) * (h - candidate)


def gru(xp: Any, p: Arrays, h: Array, c: Array, seen: Array) -> tuple[Array, Array]:
    return mix(xp, h, seen + p["bias"], h @ p["w_hh"].T), c


def normalised_gru(xp: Any, p: Arrays, h: Array, c: Array, seen: Array) -> tuple[Array, Array]:
    kept = h @ p["w_hh"].T
    kept = (kept - kept.mean(1, keepdims=True)) / xp.sqrt(kept.var(1, keepdims=True) + 1e-5)
    return mix(xp, h, seen, 0.25 * kept + p["bias"]), c


@dataclass(frozen=True)
class Cell:
    step: Callable[[Any, Arrays, Array, Array, Array], tuple[Array, Array]]
    gates: int
    kernel: str = ""  # its name in ONNX and PyTorch
    has_peepholes: bool = False


CELLS = {
    "lstm": Cell(lstm, 4, "LSTM"),
    "peephole": Cell(lstm, 4, "LSTM", has_peepholes=True),
    "gru": Cell(gru, 3, "GRU"),
    "normalised_gru": Cell(normalised_gru, 3),
}


def zero_state(p: Arrays, x: Array) -> Array:
    return np.zeros((x.shape[1], p["w_hh"].shape[1]), "float32")


def with_numpy(cell: Cell, p: Arrays, x: Array, threads: int) -> Call | None:
    def run() -> Array:
        h = c = zero_state(p, x)
        outputs = []
        for seen in (x.reshape(-1, x.shape[2]) @ p["w_ih"].T).reshape(*x.shape[:2], -1):
            h, c = cell.step(np, p, h, c, seen)
            outputs.append(h)
        return np.stack(outputs)

    return run


def with_jax(cell: Cell, p: Arrays, x: Array, threads: int) -> Call | None:
    import jax

    def step(state: tuple[Array, Array], seen: Array) -> tuple[tuple[Array, Array], Array]:
        state = cell.step(jax.numpy, p, *state, seen)
        return state, state[0]

    zero, rows = zero_state(p, x), jax.numpy.asarray(x)
    run = jax.jit(lambda rows: jax.lax.scan(step, (zero, zero), rows @ p["w_ih"].T)[1])
    return lambda: run(rows).block_until_ready()


def with_torch(cell: Cell, p: Arrays, x: Array, threads: int) -> Call | None:
    import torch

    if not cell.kernel or cell.has_peepholes:
        return None
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    layer = getattr(torch.nn, cell.kernel)(x.shape[2], p["w_hh"].shape[1]).eval()
    values = (p["w_ih"], p["w_hh"], p["bias"], np.zeros_like(p["bias"]))
    layer.load_state_dict(dict(zip(layer.state_dict(), map(torch.tensor, values), strict=True)))
    rows = torch.tensor(x)
    return lambda: layer(rows)[0]


def onnx_call(operator: str, x: Array, constants: Arrays, threads: int, **attributes: int) -> Call:
    """One operator, whose operands are `x` and then the constants; None leaves one out."""
    import onnx
    import onnxruntime

    names = [name if value is not None else "" for name, value in constants.items()]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        operator,
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(constants[name], name) for name in names if name],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.OperatorSetIdProto(version=14)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0]


def with_onnxruntime(cell: Cell, p: Arrays, x: Array, threads: int) -> Call | None:
    if not cell.kernel:
        return None
    order = [0, 3, 1, 2] if cell.gates == 4 else [1, 0, 2]

    def in_order(name: str) -> Array:
        return p[name].reshape(cell.gates, -1)[order].reshape(1, *p[name].shape)

    bias = np.pad(in_order("bias"), [(0, 0), (0, p["bias"].size)])
    constants = {"w": in_order("w_ih"), "r": in_order("w_hh"), "b": bias}
    if cell.has_peepholes:
        constants |= dict.fromkeys(["lengths", "h", "c"]) | {
            "p": p["peep"][[0, 2, 1]].reshape(1, -1)
        }
    attributes = {"linear_before_reset": 1} if cell.kernel == "GRU" else {}
    return onnx_call(
        cell.kernel, x, constants, threads, hidden_size=p["w_hh"].shape[1], **attributes
    )


PEERS = {
    "numpy": with_numpy,
    "JAX": with_jax,
    "PyTorch": with_torch,
    "ONNX Runtime": with_onnxruntime,
}
