"""Random tensors. They have PyTorch's distributions, but not its numbers."""

from __future__ import annotations

from functools import partial

from baton._torch.aten.create import full
from baton._torch.aten.reduce import topk
from baton._torch.aten.shape import Sizes, broadcast_tensors
from baton._torch.emitter import Raises, current
from baton._torch.numbers import calculate
from baton._torch.table import row
from baton._torch.values import (
    Number,
    Operand,
    Scalar,
    Tensor,
    Value,
    as_size,
    cast,
    dtype_of,
    is_float,
    op,
    require,
    result_dtype,
    unary,
)


def next_seed() -> str:
    return current().let("@random.seed()")


def drawn_like(kind: str, x: Tensor, *, dtype: Value = None) -> Tensor:
    name = dtype_of(dtype, x.dtype)
    if not is_float(name):
        raise Raises(f"random numbers of this kind are floats, not {name}")
    return op(f"random.{kind}_like", [next_seed(), x], name, x.shape, dtype=name)


def drawn(kind: str, sizes: Sizes, *, dtype: Value = None) -> Tensor:
    return drawn_like(kind, full(sizes, 0, dtype=dtype_of(dtype)))


for word, distribution in (("rand", "uniform"), ("randn", "normal")):
    row(word)(partial(drawn, distribution))
    row(f"{word}_like")(partial(drawn_like, distribution))


@row("uniform")
def uniform(x: Tensor, low: Number, high: Number) -> Tensor:
    width: Number = calculate("subtract", high, low)
    return drawn_like("uniform", x) * width + low


@row("normal.default", "normal_functional")
def normal_like(x: Tensor, mean: Number, deviation: Number) -> Tensor:
    return drawn_like("normal", x) * deviation + mean


@row("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal(mean: Operand, deviation: Operand) -> Tensor:
    dtype = result_dtype(mean, deviation)
    like = broadcast_tensors([cast(mean, dtype), cast(deviation, dtype)])[0]
    return drawn_like("normal", like) * deviation + mean


@row("randint.low")
def integers(low: Number, high: Number, sizes: Sizes, *, dtype: Value = None) -> Tensor:
    require(calculate("less", low, high), "randint needs a low end below its high end")
    shares = drawn("uniform", sizes, dtype="float64") * calculate("subtract", high, low)
    return cast(cast(shares, "int64") + low, dtype_of(dtype, "int64"))


row("randint.default")(partial(integers, 0))


@row("bernoulli")
def bernoulli(x: Tensor, chance: Operand | None = None) -> Tensor:
    return cast(
        drawn_like("uniform", x, dtype="float64") < (x if chance is None else chance), x.dtype
    )


@row("multinomial")
def multinomial(x: Tensor, count: int | Scalar, replaces: bool) -> Tensor:
    if x.rank not in (1, 2) or not is_float(x.dtype):
        raise Raises("multinomial takes floats of rank 1 or 2")
    weights = cast(x, "float64")
    totals = op("sum", [weights], "float64", x.shape[:-1], axis=[-1])
    are_valid = [(weights >= 0) & (weights < float("inf")), totals > 0]
    for test in are_valid:
        message = "multinomial needs finite weights, none negative and some positive"
        require(op("all", [test], "bool", ()), message)
    if replaces:
        shape = (*x.shape[:-1], as_size(count))
        return op("@random.choice", [next_seed(), weights, cast(count, "int64")], "int64", shape)
    # Each class waits for an exponential time at its rate, and the first ones to arrive are drawn.
    waits = -unary("log", drawn_like("uniform", weights))
    return topk(weights / waits, count, -1, True)[1]
