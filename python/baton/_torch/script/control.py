"""A script's branches and loops. Besides their results, they pass on the cells that they change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from baton._torch import flow
from baton._torch.emitter import Refused, current
from baton._torch.numbers import calculate
from baton._torch.script.heap import (
    Cell,
    Changes,
    Either,
    Heap,
    Path,
    Root,
    Sharing,
    Stale,
    Write,
    may_overlap,
    tensor_cells,
)
from baton._torch.types import NOTHING, Mismatch, join, same
from baton._torch.values import Number, Scalar, Value, as_size, require

NO_LIMIT = 2**63 - 1
# A loop of at most this many iterations is unrolled, so that its lists keep a known length.
ALWAYS_UNROLLED = 4
MOST_UNROLLED = 1024

# A result by its number, or a cell whose content is passed on.
Key = int | Cell


@dataclass
class Traffic:
    """The results and changed cells that leave a branch, or pass to a loop's next iteration."""

    heap: Heap
    passed: dict[Key, Sharing] = field(default_factory=dict)
    written: dict[Root, Write] = field(default_factory=dict)
    lost: set[Cell] = field(default_factory=set)  # changed, and then stale on some path
    # The pairs of passed tensors that may share memory on some path.
    overlaps: set[frozenset[Path]] = field(default_factory=set)

    def note(self, changes: Sequence[tuple[Cell | Root, object]]) -> None:
        for thing, state in changes:
            if isinstance(thing, Cell):
                self.passed.setdefault(thing, Sharing())
            elif isinstance(state, Write):
                self.written[thing] = state

    def pack(self, results: Sequence[Value]) -> dict[Key, Value]:
        """The plain values at the end of a path."""
        packed = {}
        for key, sharing in self.passed.items():
            try:
                packed[key] = self.heap.freeze(
                    results[key] if isinstance(key, int) else key, sharing
                )
            except Stale:
                if isinstance(key, int):
                    raise
                self.lost.add(key)
        for (path, cell), (other_path, other) in combinations(self.tensors(results), 2):
            if may_overlap(cell, other):
                self.overlaps.add(frozenset({path, other_path}))
        return packed

    def tensors(self, results: Sequence[Value]) -> list[tuple[Path, Cell]]:
        """Those that `unpack` gives new cells. A tensor that is passed as its cell keeps that."""
        values = {key: results[key] if isinstance(key, int) else key for key in self.kept()}
        found = (pair for key, value in values.items() for pair in tensor_cells(value, (key,)))
        return [(path, cell) for path, cell in found if path != (cell,)]

    def kept(self) -> list[Key]:
        return [key for key in self.passed if key not in self.lost]

    def unpack(self, values: Sequence[Value], results: Sequence[Value]) -> list[Value]:
        """Takes a plain value for each key. The results that are not passed stay as they are."""
        heap, results = self.heap, list(results)
        heap.apply({root: Write(heap.now(), write.place) for root, write in self.written.items()})
        for key, value in zip(self.kept(), values, strict=True):
            if isinstance(key, int):
                results[key] = heap.thaw(value, self.passed[key])
            else:
                heap.refill(key, value, self.passed[key])
        for (path, cell), (other_path, other) in combinations(self.tensors(results), 2):
            if may_overlap(cell, other) and frozenset({path, other_path}) not in self.overlaps:
                cell.apart.append(other)
                other.apart.append(cell)
        return results


def branch(
    heap: Heap, condition: Scalar, *sides: Callable[[], list[Value]], may_differ: bool = False
) -> list[Value]:
    """With `may_differ`, a result whose type differs between the sides becomes an Either."""
    arms: list[flow.Arm] = []
    effects: list[Changes] = []
    for side in sides:
        with heap.trial() as changes:
            arms.append(flow.arm(side))
        effects.append(changes)
    if survivor := flow.sole_survivor(condition, *arms):
        heap.apply(effects[survivor is arms[1]])
        return list(survivor.value)

    differing = differing_results(heap, arms, effects) if may_differ else []
    then, otherwise = (arm.value for arm in arms)
    for number in differing:
        then[number], otherwise[number] = (then[number], NOTHING), (NOTHING, otherwise[number])
    pairs = enumerate(zip(then, otherwise, strict=True))
    traffic = Traffic(heap, {number: Sharing() for number, pair in pairs if not same(*pair)})
    traffic.note([change for changes in effects for change in changes.items()])
    for arm, changes in zip(arms, effects, strict=True):
        with heap.trial(), current().block(arm.block):
            heap.apply(changes)
            arm.value = traffic.pack(arm.value)
    for arm in arms:
        arm.value = [arm.value[key] for key in traffic.kept()]
    results = traffic.unpack(flow.merge(condition, *arms), then)
    for number in differing:
        results[number] = Either(condition, *results[number])
    return results


def differing_results(heap: Heap, arms: list[flow.Arm], effects: list[Changes]) -> list[int]:
    """The numbers of the results that have no common type."""
    frozen, differing = [], []
    for arm, changes in zip(arms, effects, strict=True):
        with heap.trial(), current().block():
            heap.apply(changes)
            frozen.append([heap.freeze(result) for result in arm.value])
    for number, pair in enumerate(zip(*frozen, strict=True)):
        try:
            join(*pair)
        except Mismatch:
            differing.append(number)
    return differing


@dataclass
class Loop:
    """`iteration(t, *state)` gives whether to go on, and the next state."""

    heap: Heap
    limit: Number
    iteration: Callable[..., list[Value]]
    counter: str | None  # its name, if the iterations need it
    names: Sequence[str | None]
    skips: Callable[[], bool]  # Program.skips

    def run(self, go: Number, state: list[Value]) -> list[Value]:
        """Unrolls the first iterations if they change a type or need a constant counter."""
        few = (
            ALWAYS_UNROLLED if isinstance(self.limit, int) and self.limit <= ALWAYS_UNROLLED else 0
        )
        t, go, state = self.unroll(0, few, go, state)
        try:
            return self.rolled(t, go, state)
        except Refused as refused:
            if self.test(t, go) is True:
                t, go, state = self.unroll(t, MOST_UNROLLED, go, state)
                return self.rolled(t, go, state)
            if not isinstance(refused, Mismatch):
                raise

        def peeled() -> list[Value]:
            again, *after = self.iteration(t, *state)
            return self.rolled(t + 1, again, after)

        runs = self.test(t, go)
        if self.skips():
            return branch(self.heap, runs, peeled, lambda: list(state), may_differ=True)
        require(runs, "this loop's first iteration changes a type, so Baton needs it to run")
        return peeled()

    def test(self, t: Number, go: Number) -> Value:
        if self.limit == NO_LIMIT:
            return go
        return calculate("logical_and", calculate("less", t, self.limit), go)

    def in_range(self, t: Number) -> Number:
        if (
            isinstance(t, Scalar)
            and isinstance(self.limit, int | Scalar)
            and self.limit != NO_LIMIT
        ):
            return replace(t, below=as_size(self.limit))
        return t

    def unroll(
        self, t: int, most: int, go: Number, state: list[Value]
    ) -> tuple[int, Number, list[Value]]:
        while t < most and self.test(t, go) is True:
            t, (go, *state) = t + 1, self.iteration(t, *state)
        return t, go, state

    def rolled(self, first: int, go: Number, state: list[Value]) -> list[Value]:
        if self.test(first, go) is False:
            return state
        traffic = Traffic(self.heap)
        earlier_roots: dict[object, Root] = {}
        while True:
            try:
                return self.attempt(first, go, state, traffic, earlier_roots)
            except Grown:
                continue

    def attempt(
        self,
        first: int,
        go: Number,
        state: list[Value],
        traffic: Traffic,
        earlier_roots: dict[object, Root],
    ) -> list[Value]:
        """Emits the loop, or raises Grown if its body changes more than `traffic` carries."""
        initial = traffic.pack(state)
        keys, known = traffic.kept(), extent(traffic)
        is_counted = self.counter is not None or self.limit != NO_LIMIT

        def step(t: Number, _: Number, *values: Value) -> list[Value]:
            began = self.heap.now()
            with self.heap.trial() as changes:
                before = traffic.unpack(values, state)
                go, *after = self.iteration(self.in_range(t), *before)
                for number, pair in enumerate(zip(before, after, strict=True)):
                    if not same(*pair):
                        traffic.passed.setdefault(number, Sharing())
                traffic.note([(thing, thing.state) for thing in changes])
                packed = traffic.pack(after)
            summarise(traffic, began, earlier_roots)
            if extent(traffic) != known:
                raise Grown
            return [calculate("add", t, 1) if is_counted else t, go, *map(packed.get, keys)]

        names = [self.names[key] if isinstance(key, int) else key.name for key in keys]
        final = flow.loop(
            [first, go, *map(initial.get, keys)],
            lambda t, go, *_: self.test(t, go),
            step,
            [self.counter or "iteration", "go", *names],
            counters=is_counted,
        )
        return traffic.unpack(final[2:], state)


class Grown(Exception):
    """The loop carries more than was assumed, so its translation starts again."""


def extent(traffic: Traffic) -> object:
    """A measure of what a loop carries. It only grows, so equal means a fixed point."""
    sizes = [sum(map(len, sharing.sets())) for sharing in traffic.passed.values()]
    return sizes, len(traffic.written), len(traffic.lost), len(traffic.overlaps)


def summarise(traffic: Traffic, began: int, earlier_roots: dict[object, Root]) -> None:
    """Merges each root that the body made with those of earlier attempts that reach the next
    iteration through the same variables. So the number of roots stays finite.
    """
    holders: defaultdict[Root, set[Key]] = defaultdict(set)
    for key, sharing in traffic.passed.items():
        for root in sharing.all():
            if root.born > began:
                holders[root].add(key)
    for root, keys in holders.items():
        likeness = (root.is_tensor, root.owner, frozenset(keys))
        if likeness not in earlier_roots:
            earlier_roots[likeness] = traffic.heap.root(root.is_tensor, root.owner)
        for key in keys:
            for roots in traffic.passed[key].sets():
                if root in roots:
                    roots.remove(root)
                    roots.add(earlier_roots[likeness])
