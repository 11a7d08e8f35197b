"""Matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from baton._torch.aten.create import eye
from baton._torch.aten.elementwise import scaled
from baton._torch.aten.index import diagonal, roll
from baton._torch.aten.reduce import reduction
from baton._torch.aten.shape import (
    count_of,
    expand,
    expand_as,
    known_length,
    movedim,
    permute,
    reshape,
    squeeze,
    unsqueeze,
)
from baton._torch.emitter import Raises
from baton._torch.flow import branch, counted_loop
from baton._torch.numbers import calculate, convert
from baton._torch.sizes import axis_of, broadcast, constant
from baton._torch.table import Alias, layer_row, row
from baton._torch.values import Number, Tensor, Value, cast, kind_of, op, require, size_of, sizes_of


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
    count = len(known_length(dims_a))
    a, b = movedim(a, dims_a, list(range(-count, 0))), movedim(b, dims_b, list(range(count)))
    return contract(a, b, 0, count)


def contract(a: Tensor, b: Tensor, batch: int, summed: int) -> Tensor:
    """The axes are (batch, left, summed) and (batch, summed, right); gives (batch, left, right)."""
    split = a.rank - summed
    for axis_a, axis_b in zip(range(split, a.rank), range(batch, batch + summed), strict=True):
        if a.shape[axis_a] != b.shape[axis_b]:
            a = stretched(a, axis_a, size_of(b, axis_b))
            b = stretched(b, axis_b, size_of(a, axis_a))
    of_a, of_b = sizes_of(a), sizes_of(b)
    left, right = of_a[batch:split], of_b[batch + summed :]
    rows = reshape(a, [*of_a[:batch], count_of(left), count_of(of_a[split:])])
    columns = reshape(b, [*of_b[:batch], count_of(of_b[batch : batch + summed]), count_of(right)])
    product = matmul(rows, columns)
    return reshape(product, [*sizes_of(product)[:batch], *left, *right])


def stretched(x: Tensor, axis: int, size: Value) -> Tensor:
    """Broadcasts an axis to this size, if its own is 1."""
    if size == 1 or (isinstance(x.shape[axis], int) and x.shape[axis] != 1):
        return x
    own = size_of(x, axis)
    wanted = branch(calculate("equal", own, 1), lambda: size, lambda: own)
    return expand(x, [wanted if place == axis else -1 for place in range(x.rank)])


Labelled = tuple[Tensor, list[str]]


@layer_row("einsum", alias=Alias.MAYBE, ignores=["path"])
def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    """Multiplies the operands from left to right."""
    sources, arrow, target = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    if len(terms) != len(known_length(tensors)):
        raise Raises(f"einsum got {len(tensors)} tensors for {equation!r}")
    operands = [(x, labels_of(term, x.rank)) for term, x in zip(terms, tensors, strict=True)]
    counts = Counter(label for _, labels in operands for label in labels)
    dots = sum(label.startswith(".") for label in counts)
    if not arrow:
        target = "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    wanted = labels_of(target, len(target.replace("...", "." * dots)))
    if not set(wanted) <= set(counts):
        raise Raises(f"the result of {equation!r} has a label that no operand has")
    long = Counter(k for x, ks in operands for k, n in zip(ks, x.shape, strict=True) if n != 1)
    is_summed_alone = any(len(operands) == 1 or long[k] == 1 for k in counts.keys() - wanted)
    if is_summed_alone and kind_of(tensors[0]) is not float:
        # PyTorch adds up an axis of one operand with `sum`, which widens integers.
        operands = [(cast(x, "int64"), labels) for x, labels in operands]
    result, *others = map(without_repeats, operands)
    while others:
        other = others.pop(0)
        result = multiply(result, other, {*wanted, *(k for _, labels in others for k in labels)})
    return arranged(keep_only(result, set(wanted)), wanted)


def labels_of(term: str, rank: int) -> list[str]:
    """The axes under `...` are numbered from the right, since they broadcast."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not dots) or not re.fullmatch("[a-zA-Z]*", before + after):
        raise Raises(f"the subscripts {term!r} do not fit a tensor of rank {rank}")
    return [*before, *(f".{back}" for back in range(hidden, 0, -1)), *after]


def without_repeats(operand: Labelled) -> Labelled:
    x, labels = operand
    for label in labels:
        if labels.count(label) > 1:
            first, second, *_ = (axis for axis, each in enumerate(labels) if each == label)
            rest = [each for axis, each in enumerate(labels) if axis not in (first, second)]
            return without_repeats((diagonal(x, 0, first, second), [*rest, label]))
    return operand


def keep_only(operand: Labelled, needed: set[str]) -> Labelled:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduction("sum", x, axes) if axes else x, [k for k in labels if k in needed]


def arranged(operand: Labelled, order: Sequence[str]) -> Tensor:
    return permute(operand[0], [operand[1].index(label) for label in order])


def multiply(a: Labelled, b: Labelled, needed: set[str]) -> Labelled:
    a, b = keep_only(a, needed | set(b[1])), keep_only(b, needed | set(a[1]))
    batch = [label for label in a[1] if label in b[1] and label in needed]
    summed = [label for label in a[1] if label in b[1] and label not in needed]
    left, right = [k for k in a[1] if k not in b[1]], [k for k in b[1] if k not in a[1]]
    rows, columns = arranged(a, batch + left + summed), arranged(b, batch + summed + right)
    return contract(rows, columns, len(batch), len(summed)), batch + left + right
