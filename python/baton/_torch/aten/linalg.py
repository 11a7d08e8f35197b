"""Systems of linear equations, inverses and Cholesky factors."""

from __future__ import annotations

from functools import partial, reduce

from baton._torch.aten.shape import squeeze, transpose_matrices, unsqueeze
from baton._torch.emitter import Raises
from baton._torch.numbers import calculate, negate
from baton._torch.sizes import broadcast, example_of
from baton._torch.table import row
from baton._torch.values import Tensor, is_float, op, require, sizes_of, unary


def matrices(x: Tensor) -> Tensor:
    if x.rank < 2 or not is_float(x.dtype):
        raise Raises(f"matrices of floats are needed here, not {x.dtype} of rank {x.rank}")
    return x


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """To PyTorch, `b` has a vector for each matrix of `a` if it has that shape. A rank cannot
    depend on the run, so this goes by the example for sizes that vary, and checks."""
    if b.rank == 1 or b.rank != a.rank - 1:
        return b.rank == 1
    left, right = ([n if isinstance(n, int) else example_of(n) for n in x.shape] for x in (a, b))
    guess = all(m == n or None in (m, n) for m, n in zip(left, right, strict=False))
    equalities = map(partial(calculate, "equal"), sizes_of(a), sizes_of(b))
    fits = reduce(partial(calculate, "logical_and"), equalities)
    message = "these sizes change whether solve takes vectors or matrices, but ranks are fixed"
    require(fits if guess else negate(fits), message)
    return guess


def solved(a: Tensor, b: Tensor) -> Tensor:
    if matrices(a).dtype != matrices(b).dtype:
        raise Raises(f"a system of equations got {a.dtype} and {b.dtype}")
    return op("solve", [a, b], a.dtype, (*broadcast(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


@row("linalg_solve")
def solve(a: Tensor, b: Tensor, *, left: bool = True) -> Tensor:
    if not left:
        return transpose_matrices(solved(transpose_matrices(a), transpose_matrices(b)))
    return squeeze(solved(a, unsqueeze(b, -1)), -1) if holds_vectors(a, b) else solved(a, b)


@row("linalg_inv", "inverse")
def inverse(x: Tensor) -> Tensor:
    return unary("inverse", matrices(x))


@row("linalg_cholesky")
def cholesky(x: Tensor, *, upper: bool = False) -> Tensor:
    if upper:
        return transpose_matrices(cholesky(transpose_matrices(x)))
    return unary("cholesky", matrices(x))
