"""Matrix products."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_letters

from baton._torch.aten.create import eye
from baton._torch.aten.elementwise import scaled
from baton._torch.aten.index import roll
from baton._torch.aten.shape import (
    expand_as,
    known_length,
    permute,
    squeeze,
    unsqueeze,
)
from baton._torch.emitter import Raises
from baton._torch.flow import branch, counted_loop
from baton._torch.numbers import calculate, convert
from baton._torch.sizes import Shape, axis_of, broadcast, constant
from baton._torch.table import Alias, layer_row, row
from baton._torch.values import Number, Tensor, Value, cast, kind_of, op, require, size_of


def same_dtype(a: Tensor, b: Tensor) -> str:
    if a.dtype != b.dtype:
        raise Raises(f"a matrix product got {a.dtype} and {b.dtype}")
    if not a.rank or not b.rank:
        raise Raises("a matrix product got a tensor of rank 0")
    return a.dtype


@layer_row("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.rank == 1:
        product = matmul(x, weight)
    else:
        shape = (*x.shape[:-1], *weight.shape[:1])
        product = op("nn.dense", [x, weight], same_dtype(x, weight), shape)
    return product if bias is None else product + bias


@row("matmul", "mm", "bmm", "mv", "dot", "vdot", "linalg_matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    dtype = same_dtype(a, b)
    if b.rank == 1:
        return squeeze(linear(a, unsqueeze(b, 0)), -1)
    if b.rank == 2 and all(isinstance(size, int) for size in b.shape):
        # The optimiser batches nn.dense over a loop, and folds a weight's transposition.
        return linear(a, permute(b, [1, 0]))
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b), -2)
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return op("nn.matmul", [a, b], dtype, shape)


@layer_row("addmm", "addmv", "baddbmm")
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Value:
    """A `beta` of 0 also drops the NaNs of `x`."""
    if kind_of(a) is not float:
        alpha, beta = convert(alpha, int), convert(beta, int)
    product = scaled(matmul(a, b), alpha)
    return branch(calculate("equal", beta, 0), lambda: product, lambda: product + scaled(x, beta))


@row("outer", "ger")
def outer(a: Tensor, b: Tensor) -> Tensor:
    return unsqueeze(a, 1) * b


@row("inner")
def inner(a: Tensor, b: Tensor) -> Tensor:
    return tensordot(a, b, [-1], [-1]) if a.rank and b.rank else a * b


@layer_row("linalg_cross")
def cross(a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    for x in (a, b):
        require(calculate("equal", size_of(x, axis_of(dim, x.rank)), 3), "cross needs a size of 3")
    return roll(a * roll(b, [-1], [dim]) - roll(a, [-1], [dim]) * b, [-1], [dim])


@layer_row("cross")
def cross_along(a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    """By default along the first dimension of size 3."""
    if dim is None:
        sizes = (constant(size, "a size that picks the dimension of cross") for size in a.shape)
        dim = next((axis for axis, size in enumerate(sizes) if size == 3), 0)
    return cross(a, b, dim=dim)


@layer_row("matrix_power", "linalg_matrix_power")
def matrix_power(x: Tensor, n: Number) -> Value:
    require(calculate("greater_equal", n, 0), "Baton has no negative powers of a matrix")
    identity = expand_as(eye(size_of(x, x.rank - 1), dtype=x.dtype), x)
    return counted_loop(n, [identity], lambda _, so_far: [matmul(so_far, x)])[0]


@layer_row("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = einsum("...i,oij,...j->...o", [a, weight, b])
    return product if bias is None else product + bias


@row("tensordot")
def tensordot(a: Tensor, b: Tensor, dims_a: Sequence[int], dims_b: Sequence[int]) -> Tensor:
    of_a, of_b = list(ascii_letters[: a.rank]), list(ascii_letters[a.rank : a.rank + b.rank])
    for dim_a, dim_b in zip(known_length(dims_a), dims_b, strict=True):
        of_b[axis_of(dim_b, b.rank)] = of_a[axis_of(dim_a, a.rank)]
    kept = [label for label in of_a + of_b if (label in of_a) != (label in of_b)]
    return contract(f"{''.join(of_a)},{''.join(of_b)}->{''.join(kept)}", [a, b], may_widen=False)


@layer_row("einsum", alias=Alias.MAYBE, ignores=["path"])
def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    return contract(equation.replace(" ", ""), known_length(tensors), may_widen=True)


def contract(equation: str, tensors: Sequence[Tensor], may_widen: bool) -> Tensor:
    """PyTorch adds up an axis of one operand with `sum`, which widens integers."""
    sources, arrow, target = equation.partition("->")
    terms = sources.split(",")
    if len(terms) != len(tensors):
        raise Raises(f"einsum got {len(tensors)} tensors for {equation!r}")
    sizes: dict[str, list[Shape]] = {}
    labelled = [labels_of(term, x.rank) for term, x in zip(terms, tensors, strict=True)]
    for labels, x in zip(labelled, tensors, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            sizes.setdefault(label, []).append((size,))
    if not arrow:
        target = "..." + "".join(sorted(k for k in sizes if len(sizes[k]) == 1 and k.isalpha()))
    dots = sum(label.startswith(".") for label in sizes)
    wanted = labels_of(target, len(target.replace("...", "." * dots)))
    if not set(wanted) <= set(sizes):
        raise Raises(f"the result of {equation!r} has a label that no operand has")
    summed = [each for label, each in sizes.items() if label not in wanted]
    is_summed_alone = any(len(tensors) == 1 or len(each) - each.count((1,)) == 1 for each in summed)
    dtype = tensors[0].dtype
    if may_widen and is_summed_alone and kind_of(tensors[0]) is not float:
        dtype = "int64"
    numbers = "uint8" if dtype == "bool" else dtype
    shape = tuple(broadcast(*sizes[label])[0] for label in wanted)
    letters = dict(zip(sizes, ascii_letters, strict=False))  # so that `...` may be summed too
    *given, result = ("".join(letters[label] for label in each) for each in (*labelled, wanted))
    operands, spelt = [cast(x, numbers) for x in tensors], f"{','.join(given)}->{result}"
    return cast(op("einsum", [tuple(operands)], numbers, shape, equation=spelt), dtype)


def labels_of(term: str, rank: int) -> list[str]:
    """The axes under `...` are numbered from the right, since they broadcast."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not dots) or not re.fullmatch("[a-zA-Z]*", before + after):
        raise Raises(f"the subscripts {term!r} do not fit a tensor of rank {rank}")
    return [*before, *(f".{back}" for back in range(hidden, 0, -1)), *after]
