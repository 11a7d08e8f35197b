"""PyTorch's higher-order operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from baton._torch import lists
from baton._torch.aten.create import as_kind
from baton._torch.aten.index import select, slice_of
from baton._torch.aten.join import cat
from baton._torch.emitter import Refused
from baton._torch.flow import branch, counted_loop, loop
from baton._torch.numbers import calculate
from baton._torch.types import fill
from baton._torch.values import RunList, Scalar, Tensor, Value, op, size_of

Values = Sequence[Value]


@dataclass(frozen=True)
class Graph:
    translate: Callable[..., list[Value]]
    result_count: int

    def __call__(self, *operands: Value) -> list[Value]:
        return self.translate(*operands)


def cond(condition: Value, then: Graph, otherwise: Graph, operands: Values) -> Value:
    return branch(as_kind(bool, condition), lambda: then(*operands), lambda: otherwise(*operands))


def switch(index: Value, graphs: Sequence[Graph], operands: Values) -> Value:
    """An index that is out of range takes the nearest graph."""
    first, *others = graphs
    if not others:
        return first(*operands)
    index = as_kind(int, index)
    return branch(
        calculate("less", index, 1),
        lambda: first(*operands),
        lambda: switch(calculate("subtract", index, 1), others, operands),
    )


def while_loop(test: Graph, step: Graph, initial: Values, fixed: Values) -> Value:
    return loop(
        initial,
        lambda *state: as_kind(bool, test(*state, *fixed)[0]),
        lambda *state: step(*state, *fixed),
    )


def scan(step: Graph, initial: Values, xs: Sequence[Tensor], fixed: Values) -> list[Value]:
    """`step` gives the next state and then the rows of the results."""
    carried = len(initial)

    def iteration(t: Scalar, *state: Value) -> list[Value]:
        results = step(*state[:carried], *(select(x, 0, t) for x in xs), *fixed)
        rows = zip(state[carried:], results[carried:], strict=True)
        return [*results[:carried], *(lists.concatenate(done, [row]) for done, row in rows)]

    def stack(rows: RunList) -> Tensor:
        row = fill(rows.item, [""])
        return op("@stack", [rows], row.dtype, (xs[0].shape[0], *row.shape))

    empty: list[Value] = [[] for _ in range(step.result_count - carried)]
    names = ["t", *["state"] * carried, *["rows"] * len(empty)]
    last = counted_loop(size_of(xs[0], 0), [*initial, *empty], iteration, names)
    return [*last[:carried], *map(stack, last[carried:])]


def map_rows(body: Graph, xs: Sequence[Tensor], fixed: Values) -> list[Value]:
    return scan(body, [], xs, fixed)


def associative_scan(combine: Graph, xs: Sequence[Tensor], fixed: Values) -> list[Tensor]:
    """Goes from left to right."""
    twice = Graph(lambda *values: combine(*values) * 2, 2 * len(xs))
    firsts, others = [select(x, 0, 0) for x in xs], [slice_of(x, 0, 1, None) for x in xs]
    later = scan(twice, firsts, others, fixed)[len(xs) :]
    return [cat([slice_of(x, 0, None, 1), rows]) for x, rows in zip(xs, later, strict=True)]


def with_autocast(
    device: str, dtype: Value, is_on: bool, caches: Value, body: Graph, *operands: Value
) -> Value:
    if is_on:
        raise Refused("Baton does not follow torch.autocast; convert with .to() instead")
    return body(*operands)


HIGHER_ORDER: dict[str, Callable[..., Value]] = {
    "cond": cond,
    "switch": switch,
    "while_loop": while_loop,
    "scan": scan,
    "map_impl": map_rows,
    "associative_scan": associative_scan,
    "invoke_subgraph": lambda body, name, *operands: body(*operands),
    "wrap_with_autocast": with_autocast,
    "wrap_with_set_grad_enabled": lambda is_on, body, *operands: body(*operands),
}
