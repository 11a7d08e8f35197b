"""Running results along a dimension that Relay has no operator for. Each is a loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from baton._torch import lists
from baton._torch.aten.create import full, full_like
from baton._torch.aten.elementwise import logaddexp
from baton._torch.aten.index import narrow, select
from baton._torch.aten.join import stack
from baton._torch.aten.shape import scalar_as_vector
from baton._torch.flow import branch, counted_loop
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of
from baton._torch.table import layer_row, row
from baton._torch.values import Scalar, Tensor, Value, compare, size_of, sizes_of, where


def scanned(
    x: Tensor, dim: int, first: Callable[..., Value], step: Callable[..., Value]
) -> list[Tensor]:
    """Stacks each part of a state that `step(t, slice, *state)` takes along a dimension."""
    axis = axis_of(dim, x.rank)
    size = size_of(x, axis)
    is_empty = calculate("equal", size, 0)
    # With no slices, zeros stand in for the first, and are cut off at the end.
    zeros = partial(full, [n for a, n in enumerate(sizes_of(x)) if a != axis], 0, dtype=x.dtype)
    state = first(branch(is_empty, zeros, lambda: select(x, axis, 0)))

    def iteration(t: Scalar, before: list[Tensor], done: list[lists.List]) -> list[Value]:
        t = calculate("add", t, 1)
        after = step(t, select(x, axis, t), *before)
        return [
            after,
            [lists.concatenate(old, [new]) for old, new in zip(done, after, strict=True)],
        ]

    iterations = calculate("subtract", size, 1)
    _, parts = counted_loop(iterations, [state, [[part] for part in state]], iteration)
    return [narrow(stack(part, axis), axis, 0, size) for part in parts]


@scalar_as_vector
def running_extreme(x: Tensor, dim: int, *, name: str) -> tuple[Tensor, ...]:
    def step(t: Scalar, now: Tensor, best: Tensor, place: Tensor) -> list[Tensor]:
        wins = compare(name, now, best) | compare("not_equal", now, now)
        return [where(wins, now, best), where(wins, t, place)]

    return tuple(scanned(x, dim, lambda now: [now, full_like(now, 0, dtype="int64")], step))


row("cummax")(partial(running_extreme, name="greater_equal"))
row("cummin")(partial(running_extreme, name="less_equal"))


@layer_row("logcumsumexp")
@scalar_as_vector
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return scanned(x, dim, lambda now: [now], lambda _, now, so_far: [logaddexp(so_far, now)])[0]
