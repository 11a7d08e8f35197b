"""Making complex tensors, taking them apart, and arithmetic on them."""

from __future__ import annotations

from collections.abc import Callable

from baton._torch.aten.create import full_like
from baton._torch.aten.index import select
from baton._torch.aten.join import stack
from baton._torch.aten.shape import broadcast_tensors, expand_as
from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate
from baton._torch.pairs import holds_complex, is_complex, on_complex, pair, part_of
from baton._torch.table import row
from baton._torch.types import leaves, map_leaves
from baton._torch.values import (
    Operand,
    RunList,
    Tensor,
    Value,
    arithmetic,
    as_float,
    cast,
    require,
    result_dtype,
    size_of,
    unary,
)

Real = Callable[..., Value]  # an operator's row, which takes real tensors


def parts(z: Operand | complex) -> tuple[Value, Value]:
    """A real operand has no imaginary part, which is None."""
    if isinstance(z, complex):
        return z.real, z.imag
    return (part_of(z, 0), part_of(z, 1)) if is_complex(z) else (z, None)


def joined(real: Value, imaginary: Value) -> Tensor:
    """Of parts that may differ in shape and type."""
    dtype = result_dtype(real, imaginary)
    return pair(*broadcast_tensors([cast(real, dtype), cast(imaginary, dtype)]))


@row("complex.default")
def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    return pair(*broadcast_tensors([real, imaginary]))


@row("polar.default")
def polar(length: Tensor, angle: Tensor) -> Tensor:
    return pair(length * unary("cos", angle), length * unary("sin", angle))


@row("view_as_complex")
def view_as_complex(x: Tensor) -> Tensor:
    require(calculate("equal", size_of(x, x.rank - 1), 2), "the last size must be 2")
    return pair(select(x, -1, 0), select(x, -1, 1))


@row("view_as_real")
def view_as_real(z: Tensor) -> Tensor:
    if not is_complex(z):
        raise Raises("view_as_real takes a complex tensor")
    return stack(parts(z), -1)


@row("imag")
def imag(z: Tensor) -> Tensor:
    if not is_complex(z):
        raise Raises("imag takes a complex tensor")
    return part_of(z, 1)  # type: ignore[no-any-return]


@row("angle.default")
def angle(z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    if imaginary is None:
        return arithmetic("atan2", 0, as_float(real))
    return arithmetic("atan2", imaginary, real)


@on_complex("view_as_real", "imag", "angle", "is_complex", "fft_fft", "fft_ifft", "fft_irfft")
@on_complex("stft", "istft")
def as_it_is(real: Real, *arguments: Value, **named: Value) -> Value:
    return real(*arguments, **named)


@on_complex("size", "sym_size", "dim", "numel", "sym_numel", "len", "prim::device")
def on_real_part(real: Real, *arguments: Value) -> Value:
    return real(*map_leaves(lambda x: part_of(x, 0) if is_complex(x) else x, arguments))


@on_complex("detach", "alias", "contiguous", "resolve_conj", "resolve_neg")
def unchanged(_: Real, z: Tensor) -> Tensor:
    return z


@on_complex("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze")
@on_complex("permute", "transpose", "t", "movedim", "expand", "repeat", "flip", "roll", "clone")
@on_complex("select", "slice", "narrow", "index", "index_select", "gather", "unfold")
@on_complex("cat", "stack", "split", "split_with_sizes", "chunk", "unbind", "neg")
@on_complex("sum", "mean", "cumsum")
def on_each_part(real: Real, first: Value, *others: Value, **named: Value) -> Value:
    """For an operator that is linear in its first argument."""
    if holds_complex([others, named]):
        raise Refused("only the first argument of this operator may be complex")

    def result(field: int) -> Value:
        def part(x: Value) -> Value:
            return part_of(x, field) if is_complex(x) else full_like(x, 0) if field else x

        return real(map_leaves(part, first), *others, **named)

    reals, imaginaries = result(0), leaves(result(1))
    if isinstance(reals, RunList):
        raise Refused("the number of pieces of a complex tensor must be known before the run")
    return map_leaves(lambda x: pair(x, next(imaginaries)), reals)


@on_complex("real")
def real_part(_: Real, z: Tensor) -> Value:
    return part_of(z, 0)


@on_complex("conj", "_conj", "conj_physical")
def conjugate(_: Real, z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return pair(real, -imaginary)


@on_complex("abs", "absolute")
def length(_: Real, z: Tensor) -> Tensor:
    return arithmetic("hypot", *parts(z))


@on_complex("exp")
def exponential(_: Real, z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return polar(unary("exp", real), imaginary)


@on_complex("add", "sub")
def add(real: Real, z: Operand, w: Operand, *scale: Value, **alpha: Value) -> Tensor:
    (a, b), (c, d) = parts(z), parts(w)
    first = real(a, c, *scale, **alpha)
    second = b if d is None else real(0 if b is None else b, d, *scale, **alpha)
    return pair(first, expand_as(cast(second, first.dtype), first))


@on_complex("mul", "matmul", "mm", "bmm")
def product(real: Real, z: Operand, w: Operand) -> Tensor:
    (a, b), (c, d) = parts(z), parts(w)
    if b is None or d is None:
        return joined(real(a, c), real(a, d) if b is None else real(b, c))
    return joined(real(a, c) - real(b, d), real(a, d) + real(b, c))


@on_complex("div", "true_divide")
def quotient(real: Real, z: Operand, w: Operand, **rounding: Value) -> Tensor:
    if any(rounding.values()):
        raise Raises("a complex quotient cannot be rounded")
    (a, b), (c, d) = parts(z), parts(w)
    if d is None:
        return joined(real(a, c), real(b, c))
    # The divisor is scaled to length 1 first, as its square may be out of range.
    size = abs(w) if isinstance(w, complex) else arithmetic("hypot", c, d)
    c, d, b = c / size, d / size, 0 if b is None else b
    return joined((a * c + b * d) / size, (b * c - a * d) / size)
