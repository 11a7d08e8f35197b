"""nn.LSTM, nn.GRU and nn.RNN, and their cells. A layer is a loop over its cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from baton._torch import lists
from baton._torch.aten.activation import dropout, relu, sigmoid, tanh
from baton._torch.aten.index import index, select
from baton._torch.aten.join import cat, stack, tensor_split
from baton._torch.aten.product import linear
from baton._torch.aten.ragged import present, spread_out
from baton._torch.aten.shape import known_length, transpose, unsqueeze
from baton._torch.flow import counted_loop
from baton._torch.numbers import calculate
from baton._torch.sizes import constant, with_size
from baton._torch.table import layer_row
from baton._torch.values import Scalar, Tensor, Value, size_of, where

# From the state and the products of the input and of the state, the next state.
Cell = Callable[[Sequence[Tensor], Tensor, Tensor], list[Tensor]]


def lstm_gates(state: Sequence[Tensor], from_input: Tensor, from_state: Tensor) -> list[Tensor]:
    keep, forget, candidate, show = known_length(tensor_split(from_input + from_state, 4, -1))
    memory = sigmoid(forget) * state[1] + sigmoid(keep) * tanh(candidate)
    return [sigmoid(show) * tanh(memory), memory]


def gru_gates(state: Sequence[Tensor], from_input: Tensor, from_state: Tensor) -> list[Tensor]:
    ours, theirs = (
        known_length(tensor_split(from_input, 3, -1)),
        known_length(tensor_split(from_state, 3, -1)),
    )
    reset, update = sigmoid(ours[0] + theirs[0]), sigmoid(ours[1] + theirs[1])
    candidate = tanh(ours[2] + reset * theirs[2])
    return [candidate + update * (state[0] - candidate)]


CELLS: dict[str, Cell] = {
    "lstm": lstm_gates,
    "gru": gru_gates,
    "rnn_tanh": lambda _, from_input, from_state: [tanh(from_input + from_state)],
    "rnn_relu": lambda _, from_input, from_state: [relu(from_input + from_state)],
}


def advance(
    cell: Cell, x: Tensor, state: Sequence[Tensor], weights: Sequence[Value]
) -> list[Tensor]:
    """The weights are those of the input and the state, then any biases, then any projection."""
    biases = weights[2:4] if len(weights) >= 4 else [None, None]
    h, *rest = cell(
        state, linear(x, weights[0], biases[0]), linear(state[0], weights[1], biases[1])
    )
    return [linear(h, weights[-1]) if len(weights) % 2 else h, *rest]


def one_step(cell: Cell, x: Tensor, state: Value, *weights: Value) -> Value:
    if isinstance(state, Tensor):
        return advance(cell, x, [state], weights)[0]
    return tuple(advance(cell, x, known_length(state), weights))


def sweep(
    cell: Cell,
    x: Tensor,
    state: Sequence[Tensor],
    weights: Sequence[Tensor],
    is_backward: bool,
    mask: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """One layer in one direction: its outputs, and its last state. Off the mask, a state stays."""
    steps = size_of(x, 0)
    last = calculate("subtract", steps, 1)

    def step(t: Scalar, outputs: lists.List, *before: Tensor) -> list[Value]:
        now = calculate("subtract", last, t) if is_backward else t
        after = advance(cell, select(x, 0, now), before, weights)
        if mask is not None:
            after = list(map(partial(where, unsqueeze(select(mask, 0, now), 1)), after, before))
        return [lists.concatenate(outputs, after[:1]), *after]

    outputs, *final = counted_loop(steps, [[], *state], step, ["t", "outputs", "h", "c"])
    stacked = stack(lists.reverse(outputs) if is_backward else outputs)
    return Tensor(stacked.text, x.dtype, with_size(stacked.shape, 0, x.shape[0])), final


def layers(
    cell: Cell,
    x: Tensor,
    initial: Value,
    weights: Sequence[Tensor],
    has_biases: bool,
    layer_count: int,
    p: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    mask: Tensor | None = None,
) -> tuple[Tensor, ...]:
    states = [initial] if isinstance(initial, Tensor) else known_length(initial)
    directions = 2 if bidirectional else 1
    each = len(known_length(weights)) // (constant(layer_count, "num_layers") * directions)
    x = transpose(x, 0, 1) if batch_first else x
    finals: list[list[Tensor]] = []
    for layer in range(layer_count):
        x = dropout(x, p, train) if layer else x
        outputs = []
        for direction in range(directions):
            n = len(finals)
            first = [select(state, 0, n) for state in states]
            output, final = sweep(cell, x, first, weights[n * each :][:each], direction == 1, mask)
            outputs.append(output)
            finals.append(final)
        x = cat(outputs, 2)
    return transpose(x, 0, 1) if batch_first else x, *map(stack, zip(*finals, strict=True))


def packed_layers(
    cell: Cell, data: Tensor, batch_sizes: Tensor, initial: Value, *options: Value
) -> tuple[Tensor, ...]:
    """Runs on the padded batch."""
    mask = present(batch_sizes, size_of(initial if isinstance(initial, Tensor) else initial[0], 1))
    options = (*options, False, mask)  # not batch_first
    padded, *finals = layers(cell, spread_out(data, mask, 0), initial, *options)
    return index(padded, [mask]), *finals


for word, gates in CELLS.items():
    layer_row(f"{word}_cell")(partial(one_step, gates))
    layer_row(f"{word}.input")(partial(layers, gates))
    layer_row(f"{word}.data")(partial(packed_layers, gates))
