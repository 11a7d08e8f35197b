"""nn.LSTM, nn.GRU and nn.RNN, and their cells. A layer is the prelude's loop over its cell."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from baton._torch.aten.activation import dropout
from baton._torch.aten.index import index, select
from baton._torch.aten.join import cat, stack
from baton._torch.aten.product import linear
from baton._torch.aten.ragged import present, spread_out
from baton._torch.aten.shape import known_length, transpose
from baton._torch.flow import closure
from baton._torch.sizes import constant
from baton._torch.table import layer_row
from baton._torch.values import Tensor, Value, op, op_tuple, size_of, vector

# The prelude's function for each kind of cell, and its arguments after the weights.
CELLS = {
    "lstm": ("@nn.lstm_cell", "sigmoid", "tanh", "tanh", False, False, False, ()),
    "gru": ("@nn.gru_cell", "sigmoid", "tanh", False, False),
    "rnn_tanh": ("@nn.rnn_cell", "tanh"),
    "rnn_relu": ("@nn.rnn_cell", "nn.relu"),
}


def advance(kind: str, weights: Sequence[Value], x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    """The weights are those of the input and the state, then any biases, then any projection."""
    function, *options = CELLS[kind]
    biases = weights[2:4] if len(weights) >= 4 else [None, None]
    layers = [*weights[:2], *(bias or vector([0], x.dtype) for bias in biases)]
    if kind != "lstm":
        return [op(str(function), [x, h, layers, *options], x.dtype, h.shape), c]
    h, c = op_tuple(str(function), [x, h, c, layers, *options], x.dtype, c.shape, c.shape)
    return [linear(h, weights[-1]) if len(weights) % 2 else h, c]


def one_step(kind: str, x: Tensor, state: Value, *weights: Value) -> Value:
    if isinstance(state, Tensor):
        return advance(kind, weights, x, state, state)[0]
    return tuple(advance(kind, weights, x, *known_length(state)))


def layers(
    kind: str,
    x: Tensor,
    initial: Value,
    weights: Sequence[Tensor],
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
            h, c = select(states[0], 0, n), select(states[-1], 0, n)
            step = partial(advance, kind, weights[n * each :][:each])
            cell = closure(step, x=Tensor("", x.dtype, x.shape[1:]), h=h, c=c)
            operands = cell, x, h, c, direction == 1, mask is not None, mask or ()
            shapes = (*x.shape[:2], h.shape[-1]), h.shape, c.shape
            output, *final = op_tuple("@nn.recurrent", operands, x.dtype, *shapes)
            outputs.append(output)
            finals.append(final[: len(states)])
        x = cat(outputs, 2)
    return transpose(x, 0, 1) if batch_first else x, *map(stack, zip(*finals, strict=True))


def packed_layers(
    kind: str, data: Tensor, batch_sizes: Tensor, initial: Value, *options: Value
) -> tuple[Tensor, ...]:
    """Runs on the padded batch."""
    mask = present(batch_sizes, size_of(initial if isinstance(initial, Tensor) else initial[0], 1))
    options = (*options, False, mask)  # not batch_first
    padded, *finals = layers(kind, spread_out(data, mask, 0), initial, *options)
    return index(padded, [mask]), *finals


for word in CELLS:
    layer_row(f"{word}_cell")(partial(one_step, word))
    layer_row(f"{word}.input", ignores=["has_biases"])(partial(layers, word))
    layer_row(f"{word}.data", ignores=["has_biases"])(partial(packed_layers, word))
