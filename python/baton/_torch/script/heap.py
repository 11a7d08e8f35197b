"""Follows what a script changes in place, so that Relay sees only values.

Each tensor's memory, list, dictionary and object is a `Cell`, which holds its value as of now. A
`View` is worked out from its cell whenever it is read, and a write to it goes back into the cell.
That is exact.

Where only the run knows whether two cells are the same, as after `y = a if c else b`, they share a
`Root`. A write to one makes the others stale, and reading a stale cell is refused. Cells that
change places, as in a loop with `a, b = b, a`, share their roots but are known to be `apart`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from typing import Any

from baton._torch.aten.activation import in_training
from baton._torch.emitter import Place, Refused, current
from baton._torch.types import Group, keys_of, parts_of, rebuild
from baton._torch.values import Number, Option, RunList, Scalar, Tensor, Value


class Owner(Enum):
    """Who else sees a piece of memory, and so why it must not be written to."""

    CALLER = auto()
    MODULE = auto()
    REPEATS = auto()
    TRAINING = auto()


REFUSALS = {
    Owner.CALLER: "this may change an argument in place, which its caller would not see; "
    "change a copy, such as a .clone(), and return that",
    Owner.MODULE: "this may change a parameter, buffer or attribute of the module, but a Baton "
    "model keeps nothing between calls; change a .clone(), or pass the state in and return it",
    Owner.REPEATS: "this writes to an expanded tensor, whose elements may share memory; "
    "write to a .clone()",
    Owner.TRAINING: in_training("batch normalisation"),
}


@dataclass(frozen=True)
class Write:
    time: int = 0
    place: Place | None = None


@dataclass(eq=False)
class Root:
    """Memory that cells may share. `state` is the last write to it."""

    born: int
    is_tensor: bool
    owner: Owner | None = None
    state: Write = Write()


Roots = frozenset[Root]
NONE: Roots = frozenset()


@dataclass(frozen=True)
class Content:
    # A Tensor, a RunList, an Option or Pieces, or else a list or dictionary of a script's values.
    value: Any
    time: int  # when it was known to be right
    held: Roots = NONE  # of the items of a RunList or an Option


@dataclass(eq=False)
class Cell:
    born: int
    roots: Roots
    state: Content
    has_views: bool = False
    name: str | None = None
    apart: list[Cell] = field(default_factory=list)  # share roots with it, but never memory


@dataclass(frozen=True, eq=False)
class View:
    base: Cell | View
    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor, Tensor], Tensor]  # from the view's value and the base's, the base's
    first_base: Tensor
    first_value: Tensor


@dataclass(frozen=True, eq=False)
class Pieces:
    """A list of views whose length only the run knows, as `split` gives. It lasts until the list
    itself is changed, and a RunList takes its place."""

    base: Cell | View
    read: Callable[[Tensor], RunList]
    count: Number
    item: Callable[[Number], View]


@dataclass(frozen=True, eq=False)
class Either:
    """One of two values that have no common type. What uses it is translated for each."""

    condition: Scalar
    then: Value
    otherwise: Value


class Undecided(Exception):
    """An Either is needed as one value."""


@dataclass
class Sharing:
    """The roots of a value: its own, those of its parts by key, and those of any part of it."""

    own: set[Root] = field(default_factory=set)
    parts: defaultdict[object, Sharing] = field(default_factory=lambda: defaultdict(Sharing))
    anywhere: set[Root] = field(default_factory=set)

    @staticmethod
    def vague(roots: Iterable[Root]) -> Sharing:
        """Of a value that, like each of its parts, may have any of these roots."""
        return Sharing(own=set(roots), anywhere=set(roots))

    def sets(self) -> Iterator[set[Root]]:
        yield from (self.own, self.anywhere)
        for part in self.parts.values():
            yield from part.sets()

    def all(self) -> Roots:
        return NONE.union(*self.sets())

    def inner(self) -> Roots:
        return NONE.union(self.anywhere, *(part.all() for part in self.parts.values()))

    def of_part(self, key: object) -> Sharing:
        part = self.parts.get(key, Sharing())
        return Sharing(part.own | self.anywhere, part.parts, part.anywhere | self.anywhere)


class Stale(Refused):
    def __init__(self, write: Write) -> None:
        at = f" at {write.place.path}:{write.place.line}" if write.place else ""
        super().__init__(
            f"this reads a value that may or may not share memory with one that was changed in "
            f"place{at}; change a .clone() or a copy there, or use the form that is not in place"
        )


Changes = dict[Cell | Root, Any]
Path = tuple[object, ...]


def cell_of(tensor: Cell | View) -> Cell:
    while isinstance(tensor, View):
        tensor = tensor.base
    return tensor


def pieces_of(value: Value) -> Pieces | None:
    is_fresh = isinstance(value, Cell) and not unseen_write(value)
    return value.state.value if is_fresh and isinstance(value.state.value, Pieces) else None


def unseen_write(cell: Cell) -> Write | None:
    """A write that makes the cell stale."""
    writes = (root.state for root in cell.roots | cell.state.held)
    return next((write for write in writes if write.time > cell.state.time), None)


def tensor_cells(value: Value, path: Path) -> Iterator[tuple[Path, Cell]]:
    """The cell of each tensor in a script's value, with the keys that lead to it."""
    content = cell_of(value).state.value if isinstance(value, Cell | View) else value
    if isinstance(content, Tensor) and content is not value:
        yield path, cell_of(value)
    elif isinstance(content, Group):
        for key in keys_of(content):
            yield from tensor_cells(content[key], (*path, key))


def may_overlap(a: Cell, b: Cell) -> bool:
    return bool(a.roots & b.roots) and b not in a.apart


class Heap:
    def __init__(self) -> None:
        self.clock = count(1)
        # For each open trial: when it began, and the earlier states of what it has changed.
        self.trials: list[tuple[int, Changes]] = []

    def now(self) -> int:
        return next(self.clock)

    def root(self, is_tensor: bool, owner: Owner | None = None) -> Root:
        return Root(self.now(), is_tensor, owner)

    def set(self, thing: Cell | Root, state: Any) -> None:
        if self.trials and thing.born < self.trials[-1][0]:
            self.trials[-1][1].setdefault(thing, thing.state)
        thing.state = state

    def apply(self, changes: Changes) -> None:
        for thing, state in changes.items():
            self.set(thing, state)

    @contextmanager
    def trial(self) -> Iterator[Changes]:
        """Translates a branch or a loop's body, and then undoes its changes to older cells.

        The dictionary has the changed cells and roots as keys, and afterwards their last states.
        """
        changes: Changes = {}
        self.trials.append((self.now(), changes))
        try:
            yield changes
        finally:
            self.trials.pop()
            for thing, earlier in changes.items():
                changes[thing], thing.state = thing.state, earlier

    def new(self, value: Any, roots: Roots = NONE, held: Roots = NONE) -> Cell:
        """A tensor keeps only tensors' roots, a container the rest. With none, it gets its own."""
        is_tensor = isinstance(value, Tensor)
        roots = frozenset(root for root in roots if root.is_tensor == is_tensor)
        if any(root.state.time for root in roots):
            value = as_written(value)
        content = Content(value, self.now(), held if isinstance(value, RunList | Option) else NONE)
        return Cell(self.now(), roots or frozenset({self.root(is_tensor)}), content)

    def content(self, cell: Cell) -> Any:
        if write := unseen_write(cell):
            raise Stale(write)
        return cell.state.value

    def read(self, reference: Cell | View) -> Any:
        """Its present value. The items of a list or dictionary remain cells."""
        if isinstance(reference, Cell):
            content = self.content(reference)
            return content.read(self.read(content.base)) if isinstance(content, Pieces) else content
        base = self.read(reference.base)
        return reference.first_value if base is reference.first_base else reference.read(base)

    def write(self, reference: Cell | View, value: Any, held: Roots = NONE) -> None:
        if isinstance(reference, View):
            return self.write(reference.base, reference.write(value, self.read(reference.base)))
        check_writable(reference)
        spared = [cell for cell in reference.apart if not unseen_write(cell)]
        write = Write(self.now(), current().place)
        self.apply(dict.fromkeys(reference.roots, write))
        self.set(reference, Content(as_written(value), self.now(), held))
        for cell in spared:
            self.set(cell, replace(cell.state, time=self.now()))

    def freeze(self, value: Value, sharing: Sharing | None = None) -> Value:
        """The plain value that a script's value is now. Adds its roots to `sharing`."""
        sharing = sharing or Sharing()
        if isinstance(value, Either):
            raise Undecided
        if isinstance(value, Cell | View):
            sharing.own |= cell_of(value).roots
            sharing.anywhere |= cell_of(value).state.held
            if pieces := pieces_of(value):
                sharing.anywhere |= cell_of(pieces.base).roots
            value = self.read(value)
        if isinstance(value, Group):
            return rebuild(value, [self.freeze(value[k], sharing.parts[k]) for k in keys_of(value)])
        return value

    def thaw(self, value: Value, sharing: Sharing | None = None) -> Value:
        """A script's value for a plain one, in new cells that have these roots."""
        sharing = sharing or Sharing()
        if isinstance(value, Option):
            return self.new(value, held=sharing.all())
        if isinstance(value, Tensor | RunList | list | dict):
            return self.new(
                self.thaw_inside(value, sharing), frozenset(sharing.own), sharing.inner()
            )
        return self.thaw_inside(value, sharing)

    def thaw_inside(self, value: Value, sharing: Sharing) -> Value:
        if not isinstance(value, Group):
            return value
        return rebuild(value, [self.thaw(value[k], sharing.of_part(k)) for k in keys_of(value)])

    def refill(self, cell: Cell, value: Value, sharing: Sharing) -> None:
        """Gives a cell its value after a branch or loop."""
        held = sharing.inner() if isinstance(value, RunList) else NONE
        self.set(cell, Content(as_written(self.thaw_inside(value, sharing)), self.now(), held))

    def owned(self, value: Value, owner: Owner) -> Value:
        """Thaws what comes from outside. Its cells are as old as the function."""
        roots = {Root(0, is_tensor, owner) for is_tensor in (True, False)}
        if isinstance(value, Group):
            value = rebuild(value, [self.owned(part, owner) for part in parts_of(value)])
        if not isinstance(value, Tensor | RunList | Option | list | dict):
            return value
        cell = self.new(value, frozenset(roots), frozenset(roots))
        cell.born = 0
        return cell


def as_written(value: Value) -> Value:
    if not isinstance(value, Tensor):
        return value
    return replace(value, part=None, permuted=None, is_written=True)


def check_writable(cell: Cell) -> None:
    owners = {root.owner for root in cell.roots}
    for owner in (Owner.MODULE, Owner.REPEATS, Owner.TRAINING, Owner.CALLER):
        if owner in owners:
            raise Refused(REFUSALS[owner])
