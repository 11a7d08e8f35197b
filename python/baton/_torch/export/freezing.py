"""Finds a loop or branch that a trace has decided once, though a call could decide it otherwise."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._sympy.functions import FloorDiv

from baton._torch.eager import Eager
from baton._torch.emitter import Place
from baton._torch.export.places import LIBRARY
from baton._torch.export.tracing import (
    Guard,
    excludes_only_0_and_1,
    recorded_guards,
    spelt,
    traced_arguments,
)

# An int that indexes or slices a ModuleList decides which layers run.
CONTAINERS = torch.nn.modules.container.__file__


@dataclass
class Frozen:
    place: Place | None
    condition: str  # what the trace takes to hold
    other_side: SmallSize | None = None  # where that fails, if a trace of its own can serve


@dataclass(frozen=True)
class SmallSize:
    """The calls in which some axes, which have one size, have this one."""

    axes: frozenset[tuple[int, int]]  # each is the number of a leaf of the arguments, and its axis
    size: int


def frozen_by_guards(exported: ExportedProgram, names: Sequence[str]) -> Iterator[Frozen]:
    """Sizes and ints are symbols in a trace, and each question that it asks of one is a guard."""
    for guard in recorded_guards(exported):
        if guard.place is None:
            is_frozen = guard.file == CONTAINERS or fixes_a_count(guard.condition)
        else:
            is_frozen = not only_validates(guard.place)
        if is_frozen:
            yield Frozen(guard.place, spelt(guard.text, names), small_size(exported, guard))


def small_size(exported: ExportedProgram, guard: Guard) -> SmallSize | None:
    """The size that takes the other branch of a test such as `n > 1` or `n != 0`, if it is one."""
    symbols = guard.condition.free_symbols
    if len(symbols) != 1 or not excludes_only_0_and_1(guard.condition, symbols):
        return None
    (symbol,) = symbols
    axes = frozenset(
        (leaf, axis)
        for leaf, traced in enumerate(traced_arguments(exported))
        for axis, n in enumerate(getattr(traced, "shape", ()))
        if isinstance(n, torch.SymInt) and n.node.expr == n.node.shape_env.replace(symbol)
    )
    return SmallSize(axes, 0 if guard.condition.subs(symbol, 1) else 1) if axes else None


def fixes_a_count(condition: Any) -> bool:
    """As `for piece in x.split(3)` does, with (n + 2) // 3 == 2."""
    return (
        isinstance(condition, sympy.Eq)
        and condition.rhs.is_number
        and isinstance(condition.lhs, FloorDiv)
    )


def only_validates(place: Place) -> bool:
    """Whether the line is the test of an `assert`, or of an `if` of which one side raises."""
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(place.path)))):
            match node:
                case (
                    ast.Assert(test)
                    | ast.If(test, [*_, ast.Raise()])
                    | ast.If(test, _, [ast.Raise()])
                ) if test.lineno <= place.line <= (test.end_lineno or 0):
                    return True
    return False


def frozen_by_numbers(eager: Eager, names: Sequence[str]) -> Iterator[Frozen]:
    """Floats and bools are constants in a trace, so a run of its own finds who tests them."""
    for index, name in enumerate(names):
        numbers = [n for n in pytree.tree_leaves(eager.examples[index]) if type(n) in (bool, float)]
        if not numbers:
            continue
        examples = list(eager.examples)
        examples[index] = pytree.tree_map_only((bool, float), Watched, examples[index])
        try:
            with suppress(Exception):
                eager.given(examples).run()
        except Tested as tested:
            yield Frozen(tested.place, f"{name} == {eager.examples[index]!r}")


@dataclass
class Tested(BaseException):
    """Not an `Exception`, so that the user's code does not catch it."""

    place: Place


class Watched(float):
    """A number that stops the run when the user's code decides by it, or by one made from it."""

    def decide(self, method: Callable[..., Any], *others: Any) -> Any:
        result = method(self, *others)
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals["__name__"] == "functools":
            frame = frame.f_back
        path, line = frame.f_code.co_filename, frame.f_lineno
        place = Place(path, line, linecache.getline(path, line))
        if result is NotImplemented or LIBRARY.search(path) or only_validates(place):
            return result
        raise Tested(place)

    def derive(self, method: Callable[..., Any], *others: Any) -> Any:
        result = method(self, *others)
        return Watched(result) if type(result) is float else result


for word in ("bool", "int", "round", "floor", "ceil", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Watched, f"__{word}__", partialmethod(Watched.decide, getattr(float, f"__{word}__")))
for word in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for special in (f"__{word}__", f"__r{word}__"):
        setattr(Watched, special, partialmethod(Watched.derive, getattr(float, special)))
for special in ("__neg__", "__abs__"):
    setattr(Watched, special, partialmethod(Watched.derive, getattr(float, special)))
