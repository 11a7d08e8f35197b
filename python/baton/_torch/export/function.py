"""An exported program as a function: its arguments, weights and results, and what it assumes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._sympy.printers import PythonPrinter

from baton._errors import Error
from baton._layout import named_tuple
from baton._torch.emitter import Emitter, Place, Problem, Refused, current
from baton._torch.export.freezing import SmallSize
from baton._torch.export.graphs import Translator, calls, is_known, lowered, note_unsupported
from baton._torch.export.places import Places
from baton._torch.export.symbolic import evaluate
from baton._torch.export.tracing import spelt, traced_arguments
from baton._torch.flow import branch
from baton._torch.numbers import calculate
from baton._torch.program import Program
from baton._torch.table import error_at
from baton._torch.types import NumberType, TensorType, Type, general, leaves
from baton._torch.values import Value, dtype_of, require, size_of

SYMBOLIC_KINDS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
# Unless it is told otherwise, PyTorch traces a size that varies as if it were at least this. A test
# such as `x.size(0) > 1` then leaves no guard, nor any other sign that it was made.
LEAST_TRACED_SIZE = 2
SMALL_SIZES = (
    f"must be at least {LEAST_TRACED_SIZE}, as torch.export assumed; import the module itself, or "
    "pass small_sizes=True if its code treats 0 and 1 as any other size"
)


def rebuilt(spec: Any, remaining: Iterator[Value]) -> Value:
    """The value that a pytree's leaves make. A class becomes a dictionary or a named tuple."""
    if spec.is_leaf():
        return next(remaining)
    parts = [rebuilt(child, remaining) for child in spec.children()]
    if spec.type is list:
        return parts
    if hasattr(spec.context, "_fields"):
        return named_tuple(spec.context.__name__, spec.context._fields, tuple(parts))
    if hasattr(spec.type, "__dataclass_fields__") and not issubclass(spec.type, dict):
        return named_tuple(spec.type.__name__, tuple(spec.context[0]), tuple(parts))
    if isinstance(spec.type, type) and issubclass(spec.type, dict):
        keys = spec.context[1] if hasattr(spec.type, "default_factory") else spec.context
        return dict(zip(keys, parts, strict=True))
    return tuple(parts)


def type_of(traced: Any) -> Type:
    if isinstance(traced, torch.Tensor):
        shape = tuple(size if isinstance(size, int) else None for size in traced.shape)
        return TensorType(dtype_of(traced.dtype), shape)
    if type(traced) in SYMBOLIC_KINDS:
        return NumberType(SYMBOLIC_KINDS[type(traced)])
    return traced if isinstance(traced, str) else general(traced)


def refusal_of_change(what: str, name: str) -> str:
    return (
        f"the model changes its {what} `{name}` in place, a mutation that Baton cannot express; "
        "call .eval() if it is training, or else return the new value and pass it to the next call"
    )


class Function:
    """`names` are those of the positional arguments, and `prefix` is cut from the weights'.

    `small_sizes` says that the graph also holds where a size that varies is 0 or 1.
    """

    def __init__(
        self,
        program: Program,
        exported: ExportedProgram,
        guards: Mapping[str, Place | None],
        small_sizes: bool,
        names: Sequence[str] = (),
        prefix: str = "",
    ) -> None:
        self.program, self.places, self.prefix = program, Places(), prefix
        self.names = names or exported.module_call_graph[0].signature.forward_arg_names or []
        self.guards, self.small_sizes = guards, small_sizes
        self.exported = lowered(exported)
        self.inputs = list(self.exported.graph_signature.input_specs)
        self.traced = traced_arguments(self.exported)
        # Other traces of the same function, each with the calls that it serves.
        self.variants: list[tuple[SmallSize, Function]] = []
        self.roots: dict[str, Value] = {}  # the value of each of PyTorch's symbols
        self.labels: dict[str, str] = {}  # and what messages call it
        self.translator = Translator(self.places)
        self.types: dict[str, Type] = {}

    def define(self, name: str) -> None:
        place = next(filter(None, map(self.places.of, calls(self.exported))), None)
        with Emitter().active():
            try:
                for trace in self.traces():
                    trace.refuse_mutation()
                    note_unsupported(trace.exported, self.places, self.program.unsupported)
                if self.program.unsupported.places:
                    return
                self.types = self.by_name([type_of(each) for each in self.traced])
            except Problem as problem:
                raise error_at(problem.place or place, problem.message) from None
        parameters = {key: t for key, t in self.types.items() if not isinstance(t, str)}
        while True:
            for trace in self.traces():
                trace.roots, trace.translator = {}, Translator(self.places)
            try:
                return self.program.define(name, parameters, self.body, place)
            except Error:
                if not any(trace.decompose(trace.translator.declined) for trace in self.traces()):
                    raise

    def traces(self) -> Iterator[Function]:
        yield self
        for _, variant in self.variants:
            yield from variant.traces()

    def decompose(self, target: Any) -> bool:
        """Whether PyTorch has replaced this operator, if there is one, by others that have rows."""
        if target is None:
            return False
        self.exported = lowered(self.exported, [target])
        return all(is_known(n.target) and n.target != target for n in calls(self.exported))

    def by_name(self, flat: Sequence[Value]) -> dict[str, Value]:
        positional, named = rebuilt(self.exported.call_spec.in_spec, iter(flat))
        names = [*self.names, *(f"args_{i}" for i in range(len(self.names), len(positional)))]
        return {**dict(zip(names, positional, strict=False)), **named}

    def refuse_mutation(self) -> None:
        results = self.exported.graph.output_node().args[0]
        for spec, node in zip(self.exported.graph_signature.output_specs, results, strict=True):
            if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
                current().place = self.places.of(node) if isinstance(node, torch.fx.Node) else None
                what = spec.kind.name.lower().removeprefix("user_").removesuffix("_mutation")
                name = self.names_of_inputs().get(spec.target, spec.target)
                raise Refused(refusal_of_change(what, name.removeprefix(self.prefix)))

    def names_of_inputs(self) -> dict[str, str]:
        """Maps the name of each input of the graph to that of the argument that holds it."""
        own = [spec.arg.name for spec in self.inputs if spec.kind == InputKind.USER_INPUT]
        return {leaf: name for name, parts in self.by_name(own).items() for leaf in leaves(parts)}

    def body(self, *values: Value) -> Value:
        given = iter(values)
        arguments = {k: t if isinstance(t, str) else next(given) for k, t in self.types.items()}
        return self.result(arguments, self.variants)

    def result(
        self, arguments: dict[str, Value], variants: Sequence[tuple[SmallSize, Function]]
    ) -> Value:
        flat = list(leaves(arguments))
        if variants:
            (small, variant), *others = variants
            leaf, axis = min(small.axes)
            return branch(
                calculate("equal", size_of(flat[leaf], axis), small.size),
                lambda: variant.result(arguments, variant.variants),
                lambda: self.result(arguments, others),
            )
        self.check_guards(arguments, flat)
        self.check_arguments(arguments, flat)
        remaining = iter(map(self.as_traced, flat, self.traced))
        operands = [
            next(remaining) if spec.kind == InputKind.USER_INPUT else self.weight(spec)
            for spec in self.inputs
        ]
        results = self.translator.run(self.exported.graph_module, *operands)
        return rebuilt(self.exported.call_spec.out_spec, iter(results))

    def as_traced(self, value: Value, traced: Any) -> Value:
        return value if isinstance(traced, (torch.Tensor, *SYMBOLIC_KINDS)) else traced

    def weight(self, spec: Any) -> Value:
        """A tensor with several names is bound once."""
        tensor = self.exported.state_dict.get(spec.target, self.exported.constants.get(spec.target))
        if not isinstance(tensor, torch.Tensor):
            raise Refused(f"`{spec.target}` is no tensor, which Baton needs a constant to be")
        name = spec.target.removeprefix(self.prefix)
        for other, known in self.program.tensors.items():
            if known.dtype == tensor.dtype and known.is_set_to(tensor):
                return self.program.weight(other, known)
        while name in self.program.tensors:  # each method numbers its own constants
            name += "_"
        return self.program.weight(name, tensor)

    def check_arguments(self, arguments: dict[str, Value], flat: Sequence[Value]) -> None:
        """Makes a fault of each argument for which the graph would be wrong."""
        owners = [name for name, value in arguments.items() for _ in leaves(value)]
        sizes, integers = [], []
        for name, value, traced in zip(owners, flat, self.traced, strict=True):
            if isinstance(traced, torch.Tensor):
                for axis, size in enumerate(traced.shape):
                    what = f"size {axis} of `{name}`"
                    if isinstance(size, int):  # in a variant, the type does not ensure it
                        is_equal = calculate("equal", size_of(value, axis), size)
                        require(is_equal, f"{what} must be {size}")
                    else:
                        sizes.append((size.node.expr, size_of(value, axis), what))
            elif isinstance(traced, torch.SymInt):
                integers.append((traced.node.expr, value, f"`{name}`"))
            elif isinstance(traced, int | float):
                test = ("equal", value, traced) if traced == traced else ("not_equal", value, value)
                require(calculate(*test), f"`{name}` was exported as {traced}")
        for expression, size, what in sorted(sizes + integers, key=lambda e: e[0].count_ops()):
            self.check_size(expression, size, what)
        for expression, size, what in [] if self.small_sizes else sizes:
            # Of a derived dimension such as n + 1, the root was taken to be that large too.
            least = expression.xreplace(dict.fromkeys(expression.free_symbols, LEAST_TRACED_SIZE))
            is_large = calculate("greater_equal", size, max(int(least), LEAST_TRACED_SIZE))
            require(
                is_large, f"{what if expression.is_Symbol else f'the root of {what}'} {SMALL_SIZES}"
            )

    def check_guards(self, arguments: dict[str, Value], flat: Sequence[Value]) -> None:
        """A guard is a condition that tracing took to hold, such as that of an `if` on a size."""
        values, names, start = list(arguments.values()), list(arguments), current().place
        sources = {"args": values, "kwargs": arguments, "flat_args": flat, **arguments}
        sources |= {f"args_{index}": value for index, value in enumerate(values)}
        for name in names:  # `*more` has become `more_0`, `more_1` and so on
            if name.endswith("_0"):
                sources.setdefault(name.removesuffix("_0"), values[names.index(name) :])
        for guard, place in self.guards.items():
            current().place = place or start
            if ".stride()" not in guard and ".storage_offset()" not in guard:
                text = spelt(guard, names)
                require(evaluate(guard, {"L": sources}), f"torch.export assumed {text}")
        current().place = start

    def check_size(self, expression: Any, size: Value, what: str) -> None:
        unseen = [symbol for symbol in expression.free_symbols if symbol.name not in self.roots]
        if len(unseen) == 1 and len(expression.free_symbols) == 1:
            # A derived dimension is a multiple of its root, plus a number.
            (root,) = unseen
            excess = calculate("subtract", size, int(expression.subs(root, 0)))
            self.roots[root.name] = calculate("floor_divide", excess, int(expression.coeff(root)))
            self.labels[root.name] = what if expression == root else "n"
        text = PythonPrinter().doprint(expression)
        said = re.sub(r"\b[su]\d+\b", lambda found: self.labels.get(found[0], "n"), text)
        require(calculate("equal", size, evaluate(text, self.roots)), f"{what} must be {said}")
        bounds = self.exported.range_constraints.get(expression)
        if bounds is not None and bounds.lower > LEAST_TRACED_SIZE:
            least = int(bounds.lower)
            require(calculate("greater_equal", size, least), f"{what} must be at least {least}")
        if bounds is not None and bounds.upper < 2**62:
            most = int(bounds.upper)
            require(calculate("less_equal", size, most), f"{what} must be at most {most}")
