"""Activation functions, softmax and dropout."""

from __future__ import annotations

import math
from functools import partial

from baton._torch.aten.elementwise import clamp, expm1, log1p
from baton._torch.aten.index import along
from baton._torch.aten.join import tensor_split
from baton._torch.aten.shape import known_length, reshape
from baton._torch.emitter import Refused
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of
from baton._torch.table import Alias, row
from baton._torch.values import (
    Number,
    Tensor,
    Value,
    arithmetic,
    cast,
    compare,
    dtype_of,
    require,
    size_of,
    unary,
    where,
)

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

sigmoid, tanh = partial(unary, "sigmoid"), partial(unary, "tanh")
relu = row("relu")(partial(unary, "nn.relu"))
row("relu6")(lambda x: clamp(x, 0, 6))
row("hardtanh")(lambda x, low, high: cast(clamp(x, low, high), x.dtype))
row("silu")(lambda x: x * sigmoid(x))
row("hardsigmoid")(lambda x: clamp(x + 3, 0, 6) / 6)
row("hardswish")(lambda x: x * clamp(x + 3, 0, 6) / 6)
row("threshold")(lambda x, threshold, value: where(x <= threshold, value, x))
row("hardshrink")(lambda x, width: where(unary("abs", x) <= width, 0, x))
row("softshrink")(lambda x, width: x - arithmetic("minimum", -clamp(-x, None, width), width))


@row("leaky_relu")
def leaky_relu(x: Tensor, slope: Number) -> Tensor:
    return where(x > 0, x, x * slope)


@row("prelu")
def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return where(x > 0, x, x * (along(slopes, 1, x.rank) if x.rank > 1 else reshape(slopes, [])))


@row("rrelu")
def rrelu(x: Tensor, low: float, high: float, training: Value, generator: Value) -> Tensor:
    refuse_training("RReLU", training)
    return leaky_relu(x, (low + high) / 2)


@row("elu")
def elu(x: Tensor, alpha: Number, scale: Number = 1, input_scale: Number = 1) -> Tensor:
    result = where(x > 0, x, expm1(x if input_scale == 1 else x * input_scale) * alpha)
    return result if scale == 1 else result * scale


row("selu")(lambda x: elu(x, SELU_ALPHA, SELU_SCALE))
row("celu")(lambda x, alpha: where(x > 0, x, expm1(x / alpha) * alpha))


@row("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * 0.5 * (tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (unary("erf", x * math.sqrt(0.5)) + 1)


@row("softplus")
def softplus(x: Tensor, beta: Number = 1, threshold: Number = 20) -> Tensor:
    steep = x if beta == 1 else x * beta
    smooth = log1p(unary("exp", steep))
    return where(steep > threshold, x, smooth if beta == 1 else smooth / beta)


row("mish")(lambda x: x * tanh(softplus(x)))


@row("log_sigmoid")
def log_sigmoid(x: Tensor) -> Tensor:
    return clamp(x, None, 0) - log1p(unary("exp", -unary("abs", x)))


@row("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    is_even = calculate("equal", calculate("floor_mod", size_of(x, axis_of(dim, x.rank)), 2), 0)
    require(is_even, "glu needs an even size")
    value, gate = known_length(tensor_split(x, 2, dim))
    return arithmetic("multiply", value, sigmoid(gate))


def normalised(name: str, x: Tensor, dim: int, dtype: Value = None) -> Tensor:
    if x.rank == 0:
        return reshape(normalised(name, reshape(x, [1]), dim, dtype), [])
    return unary(name, cast(x, dtype_of(dtype, x.dtype)), axis=axis_of(dim, x.rank))


softmax = row("softmax")(partial(normalised, "nn.softmax"))
log_softmax = row("log_softmax")(partial(normalised, "nn.log_softmax"))
row("_softmax")(lambda x, dim, half_to_float: softmax(x, dim))
row("_log_softmax")(lambda x, dim, half_to_float: log_softmax(x, dim))


def in_training(what: str) -> str:
    return f"{what} is in training mode; call .eval() on the module before importing it"


def refuse_training(what: str, training: Value) -> None:
    if training is not False:
        raise Refused(in_training(what))


@row("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", alias=Alias.SAME)
def dropout(x: Tensor, p: Number, train: Value) -> Tensor:
    if p != 0:
        refuse_training("dropout", train)
    return x


@row("native_dropout")
def native_dropout(x: Tensor, p: Number, train: Value) -> tuple[Tensor, Tensor]:
    return dropout(x, p, train), compare("equal", x, x) | True
