"""Brings an exported program to the table's operators, and translates its graphs."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims_common import is_contiguous_or_false
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from baton._torch import lists, table
from baton._torch.aten.create import arange
from baton._torch.aten.index import pick
from baton._torch.aten.reduce import axes_of
from baton._torch.aten.shape import Sizes, flatten, squeeze, unsqueeze
from baton._torch.emitter import Refused, current
from baton._torch.export.control import HIGHER_ORDER, Graph
from baton._torch.export.places import Places
from baton._torch.export.symbolic import FUNCTIONS, plain_name
from baton._torch.export.tracing import lengths_kept_free
from baton._torch.numbers import calculate
from baton._torch.pairs import is_complex
from baton._torch.script.entry import pytorchs_errors
from baton._torch.sizes import Size
from baton._torch.types import leaves
from baton._torch.values import RunList, Scalar, Tensor, Value, cast, dtype_of, require, size_of

aten = torch.ops.aten
ARITHMETIC_MODULES = ("_operator", "math", "builtins", "torch")


def calls(exported: ExportedProgram) -> Iterator[Node]:
    for module in exported.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def is_known(target: Any) -> bool:
    if isinstance(target, OpOverload):
        return table.find(target._schema) is not None or target is aten.as_strided.default
    if isinstance(target, HigherOrderOperator):
        return target.name() in HIGHER_ORDER
    is_arithmetic = getattr(target, "__module__", None) in ARITHMETIC_MODULES
    return target is operator.getitem or (
        is_arithmetic and plain_name(target.__name__) in FUNCTIONS
    )


def name_of(target: Any) -> str:
    if isinstance(target, OpOverload):
        return str(target._schema.name)
    return str(getattr(target, "__name__", target))


def writes(target: Any) -> bool:
    """`detach_` changes no element, and each `torch.tensor` makes one."""
    is_mutable = isinstance(target, OpOverload) and target._schema.is_mutable
    return is_mutable and target is not aten.detach_.default


def lowered(exported: ExportedProgram, declined: Collection[Any] = ()) -> ExportedProgram:
    """Has PyTorch replace each write by a new tensor, and decompose the operators that have no row
    or whose row has declined."""

    def needs_parts(target: Any) -> bool:
        return target in declined or not is_known(target)

    tried: set[Any] = set()
    while True:
        targets = {node.target for node in calls(exported)}
        lacking = {target for target in targets if needs_parts(target) or writes(target)} - tried
        if not lacking:
            return exported
        tried |= lacking
        known = torch.export.default_decompositions()
        wanted = {t: known[t] for t in tried if t in known and needs_parts(t)}
        if lacking & wanted.keys() or any(map(writes, lacking)):
            with pytorchs_errors("rewrite this model without mutation"), lengths_kept_free():
                exported = exported.run_decompositions(wanted)


def note_unsupported(exported: ExportedProgram, places: Places, found: table.Unsupported) -> None:
    for node in calls(exported):
        if not is_known(node.target) or writes(node.target):
            current().place = places.of(node)
            found.note(first_name(node))


def first_name(node: Node) -> str:
    """That of the operator that the user called, of which this node may be a part."""
    name, sources = name_of(node.target), node.meta.get("from_node")
    while sources:
        if sources[0].target.startswith("aten."):
            name = f"aten::{sources[0].target.split('.')[1]}"
        sources = sources[0].from_node
    return name


class Translator:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.sizes: dict[object, Size] = {}  # by PyTorch's expression for each
        self.declined: OpOverload | None = None  # an operator whose row refused its arguments

    def run(self, module: GraphModule, *operands: Value) -> list[Value]:
        values: dict[Node, Value] = {}
        remaining, emitter = iter(operands), current()
        outer = emitter.place

        def read(argument: Any) -> Value:
            if isinstance(argument, list | tuple):
                return list(map(read, argument))
            return values[argument] if isinstance(argument, Node) else argument

        *nodes, output = module.graph.nodes
        for node in nodes:
            if node.op == "placeholder":
                value = next(remaining)
            elif node.op == "get_attr":
                value = self.subgraph(operator.attrgetter(node.target)(module))
            else:
                emitter.place = self.places.of(node) or emitter.place
                keywords = {key: read(argument) for key, argument in node.kwargs.items()}
                value = self.call(node, read(node.args), keywords)
            values[node] = self.refined(value, node.meta.get("val"))
        emitter.place = outer
        return list(leaves(read(output.args[0])))

    def subgraph(self, module: Any) -> Graph:
        if not isinstance(module, GraphModule):
            raise Refused(f"Baton cannot translate an attribute of type {type(module).__name__}")
        results = module.graph.output_node().args[0]
        return Graph(
            partial(self.run, module), len(results) if isinstance(results, list | tuple) else 1
        )

    def call(self, node: Node, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        target: Any = node.target
        if isinstance(target, HigherOrderOperator):
            if any(keywords.values()):
                raise Refused(f"Baton lacks {target.name()} with {', '.join(keywords)}")
            return HIGHER_ORDER[target.name()](*arguments)
        if target is operator.getitem:
            whole, index = arguments
            return lists.item(whole, index) if isinstance(whole, RunList) else whole[index]
        if not isinstance(target, OpOverload):
            return FUNCTIONS[plain_name(target.__name__)](*arguments, **keywords)
        if target.overloadpacket in (aten.squeeze, aten.squeeze_copy):
            return squeezed(*arguments, **keywords)
        if target is aten.as_strided.default:
            return strided(node.all_input_nodes[0].meta["val"], *arguments, **keywords)
        try:
            return table.translate(target._schema, arguments, keywords)
        except Refused:
            self.declined = target
            raise

    def refined(self, value: Value, traced: Any) -> Value:
        """With what PyTorch has found out about its type, which may be more than a row knows."""
        if not isinstance(traced, torch.Tensor) or not isinstance(
            value, Tensor | Scalar | int | float
        ):
            return value
        value = value if is_complex(value) else cast(value, dtype_of(traced.dtype))
        if value.rank != traced.ndim:
            raise Refused(f"this has rank {traced.ndim} in PyTorch, but Baton finds {value.rank}")
        return replace(value, shape=tuple(map(self.better_size, value.shape, traced.shape)))

    def better_size(self, size: Size, traced: int | torch.SymInt) -> Size:
        if isinstance(size, int):
            return size
        if isinstance(traced, int):
            return traced
        expression = traced.node.expr
        return int(expression) if expression.is_number else self.sizes.setdefault(expression, size)


def strided(
    traced: torch.Tensor, x: Tensor, sizes: Sizes, strides: Sizes, storage_offset: Value = None
) -> Tensor:
    """This has no row, since only a trace tells how PyTorch would lay out the operand."""
    if not is_contiguous_or_false(traced) or not statically_known_true(
        traced.storage_offset() == 0
    ):
        raise Refused("Baton's as_strided needs a tensor that is contiguous and starts its memory")
    places = cast(storage_offset or 0, "int64")
    for size, stride in zip(sizes, strides, strict=True):
        places = unsqueeze(places, -1) + arange(size) * stride
    return pick(flatten(x), 0, places)


def squeezed(x: Tensor, dim: int | list[int] | None = None) -> Tensor:
    """An exported graph takes a dimension that varies to stay, even if it is named."""
    axes = [] if dim == [] else axes_of(x, dim)
    for axis in axes:
        if x.shape[axis] != 1:
            stays = calculate("not_equal", size_of(x, axis), 1)
            require(stays, "squeeze would drop a dimension of varying size")
    return squeeze(x, [axis for axis in axes if x.shape[axis] == 1])
