"""What translation knows of a tensor's sizes. Its rank is always known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from baton._torch.emitter import Raises, Refused


@dataclass(frozen=True)
class Unknown:
    """A size of the run: a number times some symbols. Sizes that compare equal are equal."""

    factor: int
    symbols: frozenset[tuple[Symbol, int]]  # each with its power

    def __repr__(self) -> str:
        return "?"


Size = int | Unknown
Shape = tuple[Size, ...]


@dataclass(frozen=True, eq=False)
class Symbol:
    example: int | None  # its value for the example inputs, if that is known


def unknown(example: int | None = None) -> Unknown:
    return Unknown(1, frozenset({(Symbol(example), 1)}))


def example_of(size: Unknown) -> int | None:
    examples = [symbol.example for symbol, power in size.symbols for _ in range(power)]
    known = [example for example in examples if example is not None]
    return size.factor * prod(known) if known == examples else None


def factors(sizes: Iterable[Size]) -> tuple[int, Counter[Symbol]]:
    numbers, symbols = [], Counter[Symbol]()
    for size in sizes:
        numbers.append(size if isinstance(size, int) else size.factor)
        symbols.update({} if isinstance(size, int) else dict(size.symbols))
    return prod(numbers), symbols


def from_factors(factor: int, symbols: Counter[Symbol]) -> Size:
    return Unknown(factor, frozenset(symbols.items())) if factor and symbols else factor


def product(sizes: Iterable[Size]) -> Size:
    return from_factors(*factors(sizes))


def quotient(whole: Size, part: Size) -> Size | None:
    """None unless `part` is known to divide `whole`."""
    (above, symbols), (below, cancelled) = factors([whole]), factors([part])
    if below == 0 or above % below or cancelled - symbols:
        return None
    return from_factors(above // below, symbols - cancelled)


def total(sizes: Sequence[Size]) -> Size:
    sizes = [size for size in sizes if size != 0]
    if all(isinstance(size, int) for size in sizes):
        return sum(size for size in sizes if isinstance(size, int))
    return product([len(sizes), sizes[0]]) if len(set(sizes)) == 1 else unknown()


def common(sizes: Iterable[Size]) -> Size:
    """The best known of sizes that must be equal."""
    return min(sizes, key=lambda size: isinstance(size, Unknown))


def broadcast(*shapes: Shape) -> Shape:
    result: list[Size] = []
    for back in range(max(map(len, shapes)), 0, -1):
        sizes = {shape[-back] for shape in shapes if len(shape) >= back} - {1}
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) > 1:
            raise Raises(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(known[0] if known else unknown() if len(sizes) > 1 else next(iter(sizes), 1))
    return tuple(result)


def constant(value: object, what: str) -> int:
    if not isinstance(value, int):
        raise Refused(f"{what} must be a constant, but here it is known only when the model runs")
    return value


def axis_of(dim: object, rank: int) -> int:
    """Counts from the start. As in PyTorch, a scalar takes 0 and -1."""
    axis, axes = constant(dim, "a dimension"), max(rank, 1)
    if not -axes <= axis < axes:
        raise Raises(f"dimension {axis} is out of range for a tensor of rank {rank}")
    return axis % axes


def with_size(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """The shape with any number of sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
