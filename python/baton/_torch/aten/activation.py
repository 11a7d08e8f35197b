"""Activation functions, softmax and dropout."""

from __future__ import annotations

import math
from functools import partial

from baton._torch.aten.elementwise import clamp, expm1
from baton._torch.aten.index import along
from baton._torch.aten.join import tensor_split
from baton._torch.aten.shape import known_length, reshape, scalar_as_vector
from baton._torch.emitter import Refused
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of
from baton._torch.table import Alias, layer_row, row
from baton._torch.values import (
    Number,
    Scalar,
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
layer_row("silu")(lambda x: x * sigmoid(x))
layer_row("hardsigmoid")(lambda x: clamp(x + 3, 0, 6) / 6)
layer_row("hardswish")(lambda x: x * clamp(x + 3, 0, 6) / 6)
layer_row("threshold")(
    lambda x, threshold, value: where(x <= cast(threshold, x.dtype), cast(value, x.dtype), x)
)
row("hardshrink")(lambda x, width: where(unary("abs", x) <= width, 0, x))
layer_row("softshrink")(lambda x, width: x - arithmetic("minimum", -clamp(-x, None, width), width))


@layer_row("leaky_relu")
def leaky_relu(x: Tensor, slope: Number) -> Tensor:
    return where(x > 0, x, x * slope)


@row("prelu")
def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return where(x > 0, x, x * (along(slopes, 1, x.rank) if x.rank > 1 else reshape(slopes, [])))


@layer_row("rrelu", ignores=["generator"])
def rrelu(x: Tensor, low: float, high: float, training: Value) -> Tensor:
    refuse_training("RReLU", training)
    return leaky_relu(x, calculate("divide", calculate("add", low, high), 2))


@layer_row("elu")
def elu(x: Tensor, alpha: Number, scale: Number = 1, input_scale: Number = 1) -> Tensor:
    result = where(x > 0, x, expm1(x if input_scale == 1 else x * input_scale) * alpha)
    return result if scale == 1 else result * scale


layer_row("selu")(lambda x: elu(x, SELU_ALPHA, SELU_SCALE))
layer_row("celu")(lambda x, alpha: where(x > 0, x, expm1(x / alpha) * alpha))


@layer_row("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * 0.5 * (tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (unary("erf", x * math.sqrt(0.5)) + 1)


@layer_row("softplus")
def softplus(x: Tensor, beta: Number = 1, threshold: Number = 20) -> Tensor:
    steep = x if beta == 1 else x * beta
    smooth = unary("softplus", steep)
    return where(steep > threshold, x, smooth if beta == 1 else smooth / beta)


layer_row("mish")(lambda x: x * tanh(unary("softplus", x)))


@layer_row("log_sigmoid")
def log_sigmoid(x: Tensor) -> Tensor:
    return -unary("softplus", -x)


@layer_row("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    is_even = calculate("equal", calculate("floor_mod", size_of(x, axis_of(dim, x.rank)), 2), 0)
    require(is_even, "glu needs an even size")
    value, gate = known_length(tensor_split(x, 2, dim))
    return arithmetic("multiply", value, sigmoid(gate))


@scalar_as_vector
def normalised(x: Tensor, dim: int, dtype: Value = None, *, name: str) -> Tensor:
    return unary(name, cast(x, dtype_of(dtype, x.dtype)), axis=axis_of(dim, x.rank))


softmax = layer_row("softmax")(partial(normalised, name="nn.softmax"))
log_softmax = layer_row("log_softmax")(partial(normalised, name="nn.log_softmax"))
row("_softmax")(lambda x, dim, widens: softmax(x, dim, "float32" if widens else None))
row("_log_softmax")(lambda x, dim, widens: log_softmax(x, dim, "float32" if widens else None))


def in_training(what: str) -> str:
    return f"{what} is in training mode; call .eval() on the module before importing it"


def refuse_training(what: str, training: Value) -> None:
    if training is not False:
        raise Refused(in_training(what))


@row("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", alias=Alias.SAME)
def dropout(x: Tensor, p: Number, train: Value) -> Tensor:
    if isinstance(p, Scalar) and train is not False:
        require(calculate("equal", p, 0), in_training("dropout"))
    elif p != 0:
        refuse_training("dropout", train)
    return x


@row("native_dropout")
def native_dropout(x: Tensor, p: Number, train: Value) -> tuple[Tensor, Tensor]:
    return dropout(x, p, train), compare("equal", x, x) | True
