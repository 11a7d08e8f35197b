"""The benchmarks: a program of programs/, its data, and the same job in each peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import cells
import machine
import numpy as np
from cells import Array, Arrays, Call

PROGRAMS = Path(__file__).with_name("programs")

# Given a number of threads, gets ready and returns the call to time, or None if it has no way.
Peer = Callable[[int], Call | None]


@dataclass
class Case:
    source: str
    params: Arrays
    inputs: Arrays
    peers: dict[str, Peer] = field(default_factory=dict)  # the first gives the right answer
    # For the hardware's limit: `operations` at the core's peak, then `steps` that each take the
    # longer of reading `step_bytes` of weights and doing `step_operations`.
    operations: int = 0
    steps: int = 0
    step_bytes: int = 0
    step_operations: int = 0


def source(name: str, **sizes: int) -> str:
    multiples = {f"G{count}": count * sizes.get("H", 0) for count in (2, 3, 4)}
    return Template((PROGRAMS / f"{name}.relay").read_text()).substitute(sizes | multiples)


def normal(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def weights(seed: int, *shape: int) -> Array:
    return normal(seed, *shape) * shape[-1] ** -0.5


def recurrent(name: str, steps: int, batch: int, width: int, hidden: int) -> Case:
    cell = cells.CELLS["lstm" if name.startswith("lstm") else name]
    rows, x = cell.gates * hidden, normal(0, steps, batch, width)
    params = {
        "w_ih": weights(1, rows, width),
        "w_hh": weights(2, rows, hidden),
        "bias": weights(3, rows),
    }
    if cell.has_peepholes:
        params["peep"] = weights(4, 3, hidden)
    return Case(
        source(name, T=steps, B=batch, I=width, H=hidden),
        params,
        {"x": x},
        {peer: partial(run, cell, params, x) for peer, run in cells.PEERS.items()},
        operations=2 * steps * batch * width * rows,
        steps=steps,
        step_bytes=params["w_hh"].nbytes,
        step_operations=2 * batch * hidden * rows,
    )


def gated_tree(tokens: int, hidden: int) -> Case:
    table, w = normal(0, 100, hidden), weights(1, 3 * hidden, 2 * hidden)
    random = np.random.default_rng(2)
    inputs: Arrays = {}

    def plant(path: str, count: int) -> Any:
        if count == 1:
            return inputs.setdefault(f"{path}/Token/0", random.integers(100, dtype="int32"))
        cut = int(random.integers(1, count))
        return [plant(f"{path}/Fork/{side}", size) for side, size in enumerate((cut, count - cut))]

    def encode(node: Any) -> Array:
        if not isinstance(node, list):
            return table[node]
        children = np.stack([encode(child) for child in node])
        gates = (w @ children.ravel()).reshape(3, hidden)
        return np.tanh(gates[0] + (cells.sigmoid(np, gates[1:]) * children).sum(0))

    tree = plant("tree", tokens)
    program = source("gated_tree", V=len(table), H=hidden)
    peers: dict[str, Peer] = {"numpy": lambda threads: partial(encode, tree)}
    return Case(program, {"table": table, "w": w}, inputs, peers, 2 * (tokens - 1) * w.size)


def greedy(length: int, words: int, hidden: int) -> Case:
    table, w, w_out = (
        normal(0, words, hidden),
        weights(1, hidden, hidden),
        weights(2, words, hidden),
    )

    def step(xp: Any, state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        h = xp.tanh(xp.asarray(table)[state[0]] + w @ state[1])
        choice = (w_out @ h).argmax()
        return (choice, h), choice

    first: tuple[Array, Array] = (np.int32(0), np.zeros(hidden, "float32"))

    def with_numpy() -> Array:
        tokens: Array = np.empty(length, "int32")
        state = first
        for t in range(length):
            state, tokens[t] = step(np, state, None)
        return tokens

    def with_jax(threads: int) -> Call:
        import jax

        run = jax.jit(lambda state: jax.lax.scan(partial(step, jax.numpy), state, length=length)[1])
        return lambda: run(first).block_until_ready()

    return Case(
        source("greedy", V=words, H=hidden),
        {"table": table, "w": w, "w_out": w_out},
        {"length": np.int32(length)},
        {"numpy": lambda threads: with_numpy, "JAX": with_jax},
        steps=length,
        step_bytes=w.nbytes + w_out.nbytes,
    )


def coprimes(n: int) -> Case:
    peers: dict[str, Peer] = {"C": lambda threads: partial(machine.probes().coprimes, n)}
    return Case(source("coprimes"), {}, {"n": np.int32(n)}, peers)


def product(size: int) -> Case:
    x, w = normal(0, size, size), weights(1, size, size)
    peers: dict[str, Peer] = {
        "numpy": lambda threads: lambda: x @ w.T,
        "ONNX Runtime": partial(cells.onnx_call, "MatMul", x, {"w": w.T.copy()}),
    }
    return Case(source("product", I=size, H=size), {"w": w}, {"x": x}, peers, 2 * size**3)


def state_only(steps: int) -> Case:
    return Case(source("state_only", H=16), {"w": weights(0, 16, 16)}, {"steps": np.int32(steps)})


STREAM = (256, 1, 64, 128)  # steps, batch, inputs, hidden units

CASES: dict[str, Callable[[], Case]] = {
    "LSTM, tiny": partial(recurrent, "lstm_scan", 1000, 2, 3, 4),
    "LSTM, streaming": partial(recurrent, "lstm_scan", *STREAM),
    "LSTM, odd sizes": partial(recurrent, "lstm_scan", 200, 3, 41, 99),
    "LSTM, large": partial(recurrent, "lstm_scan", 64, 1, 300, 512),
    "LSTM, batched": partial(recurrent, "lstm_scan", 64, 32, 256, 256),
    "peephole LSTM": partial(recurrent, "peephole", *STREAM),
    "GRU": partial(recurrent, "gru", *STREAM),
    "normalised GRU": partial(recurrent, "normalised_gru", *STREAM),
    "gated tree": partial(gated_tree, 64, 192),
    "greedy decoder": partial(greedy, 200, 512, 128),
    "coprimes": partial(coprimes, 200),
    "product": partial(product, 512),
}
