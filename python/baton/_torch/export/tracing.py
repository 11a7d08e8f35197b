"""Has PyTorch trace a model so that the sizes that are to vary stay free, from 0 upward."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from traceback import FrameSummary
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch._guards import ShapeGuard, SLoc
from torch._higher_order_ops.scan import scan
from torch.export import ExportedProgram, _patches
from torch.export.exported_program import _convert_guards_to_code, _get_shape_env
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._sympy.symbol import make_symbol

from baton._torch.emitter import Place
from baton._torch.export.places import LIBRARY

aten = torch.ops.aten
# How a guard spells an argument, by its index or its name.
SOURCE = re.compile(r"L\['args(?:'\]\[|_)(\d+)'?\]|L\['(\w+)'\]")


def max_pool1d(*arguments: Any, **keywords: Any) -> Any:
    return aten.max_pool1d_with_indices(*arguments, **keywords)[0]


# PyTorch's own decompositions of these would fix the input's length. These replacements do not.
FOR_ANY_LENGTH = {
    aten.lstm.input: _patches.lstm_while_loop_impl,
    aten.gru.input: _patches.gru_while_loop_impl,
    aten.max_pool1d.default: max_pool1d,
}


@contextmanager
def lengths_kept_free() -> Iterator[None]:
    with ExitStack() as stack:
        for operator, rule in FOR_ANY_LENGTH.items():
            stack.callback(operator._dispatch_cache.clear)
            stack.enter_context(_patches._register_rnn_while_loop_decomposition(operator, rule))
            operator._dispatch_cache.clear()
        yield


@contextmanager
def scans_kept_whole() -> Iterator[None]:
    """PyTorch spells a generic `associative_scan` out in vmapped steps, as many as the example's
    length needs. This has it use a plain `scan`, which stands for a loop."""
    module: Any = import_module("torch._higher_order_ops.associative_scan")
    vmap = torch.vmap

    def remembering(function: Any, *arguments: Any, **keywords: Any) -> Any:
        mapped: Any = vmap(function, *arguments, **keywords)
        mapped.__wrapped__ = function
        return mapped

    def as_scan(combine: Any, xs: Any, additional_inputs: Any) -> Any:
        function = combine.keywords["combine_fn"].__wrapped__
        plain = partial(combine.func, **combine.keywords | {"combine_fn": function})

        def step(state: Any, row: Any) -> Any:
            is_first, so_far = state
            pairs = zip(row, plain(*so_far, *row), strict=True)
            totals = [torch.where(is_first, first, later).contiguous() for first, later in pairs]
            return (torch.zeros_like(is_first), totals), [total.clone() for total in totals]

        firsts = [x[0].clone(memory_format=torch.contiguous_format) for x in xs]
        return scan(step, (torch.ones((), dtype=torch.bool), firsts), list(xs))[1]

    with (
        patch.object(torch, "vmap", remembering),
        patch.object(module, "generic_associative_scan", as_scan),
    ):
        yield


@contextmanager
def users_tests_recorded() -> Iterator[None]:
    """Once PyTorch's own code has asked whether a size is 1, the answer is known, and the same
    question from the user's code would leave no guard. This adds one."""
    guard_bool = SymNode.guard_bool

    def recorded(node: SymNode, *arguments: Any) -> bool:
        guards = node.shape_env.guards if node.shape_env else []
        known = len(guards)
        answer: bool = guard_bool(node, *arguments)
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("torch", SymNode.__module__):
            frame = frame.f_back
        path = frame.f_code.co_filename
        is_generated = "__name__" not in frame.f_globals  # as Dynamo's checks are
        if is_generated or LIBRARY.search(path):
            return answer
        asked = node.expr if answer else sympy.Not(node.expr)
        symbols = asked.free_symbols
        small = (asked.subs(symbol, n) for symbol in symbols for n in (0, 1))
        is_hidden = excludes_only_0_and_1(asked, symbols) and sympy.false in small
        # PyTorch has taken this function for the place of any guard that it has just added.
        conditions = [guard.expr for guard in guards[known:]] or [asked] * is_hidden
        place = SLoc(FrameSummary(path, frame.f_lineno, frame.f_code.co_name), None)
        guards[known:] = [ShapeGuard(condition, place) for condition in conditions]
        return answer

    with patch.object(SymNode, "guard_bool", recorded):
        yield


@contextmanager
def sizes_from_0() -> Iterator[None]:
    """Otherwise PyTorch would assume, and never check, that no size is 0 or 1. Its setting for that
    still leaves the symbols positive, so that sympy itself decides `n > 0`."""

    def nonnegative_symbol(kind: Any, number: int, **assumptions: Any) -> Any:
        if assumptions.get("positive") and assumptions.get("integer"):
            assumptions = {"nonnegative": True, "integer": True}
        return make_symbol(kind, number, **assumptions)

    symbols = patch.object(symbolic_shapes, "make_symbol", nonnegative_symbol)
    with shape_config.patch(backed_size_oblivious=True), symbols:
        yield


def export(module: torch.nn.Module, examples: Sequence[Any], shapes: Any) -> ExportedProgram:
    with sizes_from_0(), users_tests_recorded(), lengths_kept_free(), torch.no_grad():
        warnings.filterwarnings("ignore", ".*assigned during export")
        return torch.export.export(module, tuple(examples), dynamic_shapes=shapes)


def traced_arguments(exported: ExportedProgram) -> list[Any]:
    """For each leaf of the arguments: a fake tensor, a symbolic number, or a constant."""
    nodes = exported.graph.find_nodes(op="placeholder")
    return [
        spec.arg.value if isinstance(spec.arg, ConstantArgument) else node.meta["val"]
        for spec, node in zip(exported.graph_signature.input_specs, nodes, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]


@dataclass(frozen=True)
class Guard:
    """A condition on sizes and ints that tracing took to hold."""

    condition: Any
    text: str  # in Python, with `L[...]` for the arguments
    file: str | None  # of the code that asked
    place: Place | None  # if that code is the user's


def recorded_guards(exported: ExportedProgram) -> Iterator[Guard]:
    """Those of a program that `export` has just made."""
    environment = _get_shape_env(exported.graph_module)
    tensors = [each for each in traced_arguments(exported) if isinstance(each, torch.Tensor)]
    sizes = free_symbols([tensor.shape for tensor in tensors])
    for guard in environment.guards if environment else []:
        frame = guard.sloc.framework_loc
        file = getattr(frame, "filename", None)
        place = Place(file, frame.lineno, frame.line) if file and not LIBRARY.search(file) else None
        if place or not excludes_only_0_and_1(guard.expr, sizes):
            with patch.object(environment, "guards", [guard]):
                texts = _convert_guards_to_code(exported.graph_module)
            yield from (Guard(guard.expr, text, file, place) for text in texts)


def spelt(guard: str, names: Sequence[str]) -> str:
    """A guard's text with the arguments' names."""
    return SOURCE.sub(lambda found: found[2] or names[int(found[1])], guard)


def excludes_only_0_and_1(condition: Any, sizes: Collection[Any]) -> bool:
    """PyTorch's own code asks that to choose between a view and a copy, which are alike here."""
    larger = {n: sympy.Dummy(integer=True, positive=True) + 1 for n in sizes}
    return condition.xreplace(larger) is sympy.true
