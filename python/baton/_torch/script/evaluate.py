"""Runs a TorchScript graph on the values of translation. What only the run can do is emitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from baton._layout import named_tuple
from baton._torch import flow, lists, table
from baton._torch.aten.create import as_kind
from baton._torch.emitter import Raises, Refused, current
from baton._torch.numbers import calculate, negate
from baton._torch.script import builtins, control, operators
from baton._torch.script.attributes import Attributes
from baton._torch.script.builtins import BUILTINS, known, opened
from baton._torch.script.graphs import (
    AS_IT_IS,
    CALL,
    CALL_SITE,
    MAX_NORM,
    TRUTH_VALUE,
    Body,
    Name,
    Node,
    field_names,
)
from baton._torch.script.heap import Cell, Either, Heap, Owner, Undecided, View
from baton._torch.script.modules import Instance, Outside
from baton._torch.types import MISSING, NOTHING, ListType, NumberType, TensorType, suggest
from baton._torch.values import Option, RunList, Scalar, Tensor, Value, kind_of, require

Variables = dict[Name, Value]
# The types whose operators are builtins, whatever ATen has under the same name.
CONTAINERS = {"ListType", "DictType", "TupleType", "StringType", "DeviceObjType", "EnumType"}
# These take anything, or nothing.
ALWAYS_BUILTIN = {"_unwrap_optional", "str", "dict", "prim::TupleIndex"}


@dataclass(frozen=True, eq=False)
class Choice:
    """An item of a ModuleList that only the run knows."""

    place: Scalar
    modules: list[Instance]


class Evaluator:
    """Translates one function of the program."""

    def __init__(self, outside: Outside) -> None:
        self.outside = outside
        self.unsupported = outside.program.unsupported
        self.heap = Heap()
        self.attributes = Attributes(outside, self.heap)
        self.has_users_place = False
        # For a condition and its outcome, the optional value that is then None.
        self.absent: dict[tuple[Scalar, bool], Cell] = {}

    def call(self, graph: Body, arguments: Sequence[Value]) -> list[Value]:
        return self.run(graph, arguments, {})

    def run(self, body: Body, arguments: Sequence[Value], variables: Variables) -> list[Value]:
        emitter = current()
        place = emitter.place
        variables.update(zip(body.inputs, arguments, strict=True))
        for node in body.nodes:
            if node.place and not (node.is_pytorchs and self.has_users_place):
                emitter.place = node.place
                self.has_users_place |= not node.is_pytorchs
            results = self.results(node, variables, [variables[name] for name in node.inputs])
            for name, value in zip(node.outputs, results, strict=True):
                variables[name] = value
                if name.python and not node.is_pytorchs:
                    self.name(value, name.python)
        emitter.place = place
        return [variables[name] for name in body.outputs]

    def name(self, value: Value, name: str) -> None:
        if isinstance(value, Cell):
            value.name = value.name or name
            value = value.state.value
        if isinstance(value, tuple):
            for part in value:
                self.name(part, name)
        suggest(value.first_value if isinstance(value, View) else value, name)

    def results(self, node: Node, variables: Variables, inputs: list[Value]) -> Sequence[Value]:
        if either := next((each for each in inputs if isinstance(each, Either)), None):
            return self.both_ways(node, variables, inputs, either.condition)
        try:
            if node.kind == "prim::If":
                return self.branch(node, variables, inputs[0])
            if node.kind == "prim::Loop":
                return self.loop(node, variables, *inputs)
            result = self.operation(node, inputs)
        except Refused:
            # It may follow from an operator that is unsupported, which is the error to give.
            if not self.unsupported.places:
                raise
            result = MISSING
        if result is MISSING or not node.outputs:
            return [MISSING] * len(node.outputs)
        return result if len(node.outputs) > 1 or node.kind.endswith("Unpack") else [result]

    def both_ways(
        self, node: Node, variables: Variables, inputs: list[Value], condition: Scalar
    ) -> list[Value]:
        def side(is_true: bool) -> list[Value]:
            def chosen(value: Value) -> Value:
                if isinstance(value, Either) and value.condition == condition:
                    return value.then if is_true else value.otherwise
                return value

            seen = {name: chosen(value) for name, value in variables.items()} if node.bodies else {}
            return list(self.results(node, seen, list(map(chosen, inputs))))

        sides = partial(side, True), partial(side, False)
        try:
            return control.branch(self.heap, condition, *sides, may_differ=True)
        except Refused:
            raise Undecided from None

    def operation(self, node: Node, inputs: list[Value]) -> Value:
        name = node.kind.removeprefix("aten::")
        function = self.special(node.kind)
        on_container = any(
            each.type.kind() in CONTAINERS for each in node.inputs[: 1 + (name == "mul")]
        )
        is_builtin = name in BUILTINS and (on_container or name in ALWAYS_BUILTIN)
        row = table.find(node.schema) if node.schema else None
        if not function and not is_builtin and not row:
            is_python = node.kind == "prim::PythonOp"
            return self.unsupported.note(f"Python's {node.detail}" if is_python else node.kind)
        if any(each is MISSING for each in inputs) and node.kind != CALL:
            return MISSING
        if function:
            return function(node, *inputs)
        if is_builtin:
            return BUILTINS[name](self.heap, *inputs)
        assert row is not None
        return operators.call(self.heap, node.schema, row, inputs)

    def special(self, kind: str) -> Callable[..., Value] | None:
        """The operations that need their node or the module."""
        name = SPECIAL.get(kind)
        return getattr(self, name) if isinstance(name, str) else name

    def branch(self, node: Node, variables: Variables, condition: Value) -> list[Value]:
        def side(is_true: bool) -> list[Value]:
            results = self.run(node.bodies[not is_true], [], variables)
            absent = self.absent.get((condition, is_true))
            return [None if result is absent else result for result in results]

        then, otherwise = partial(side, True), partial(side, False)
        if condition is MISSING:
            return self.find_unsupported(node, variables)
        if isinstance(condition, Scalar):
            return control.branch(self.heap, condition, then, otherwise)
        return list(then() if condition else otherwise())

    def loop(
        self, node: Node, variables: Variables, limit: Value, go: Value, *state: Value
    ) -> list[Value]:
        (body,) = node.bodies
        if limit is MISSING or go is MISSING:
            return self.find_unsupported(node, variables)

        def iteration(*arguments: Value) -> list[Value]:
            go, *after = self.run(body, arguments, variables)
            return [go is not MISSING and go, *after]

        counter, *carried = body.inputs
        counter_name = (counter.python or "iteration") if counter.is_used else None
        names = [name.python for name in carried]
        skips = self.outside.program.skips
        loop = control.Loop(self.heap, limit, iteration, counter_name, names, skips)
        return loop.run(go, list(state))

    def find_unsupported(self, node: Node, variables: Variables) -> list[Value]:
        """The condition came from an unsupported operator. Visits the bodies to list others."""
        for body in node.bodies:
            with self.heap.trial(), suppress(Raises):
                self.run(body, [MISSING] * len(body.inputs), variables)
        return [MISSING] * len(node.outputs)

    def constant(self, node: Node) -> Value:
        return self.heap.owned(self.outside.constant(node.detail), Owner.MODULE)

    def attribute(self, node: Node, holder: Value) -> Value:
        return self.attribute_named(holder, node.detail)

    def attribute_named(self, holder: Instance | Cell, name: str) -> Value:
        if isinstance(holder, Cell):
            return self.heap.read(holder)[name]
        return self.attributes.get(holder, name)

    def set_attribute(self, node: Node, holder: Value, value: Value) -> None:
        if isinstance(holder, Cell):
            builtins.set_item(self.heap, holder, node.detail, value)
        else:
            self.attributes.set(holder, node.detail, value)

    def submodule(self, node: Node, container: Instance, key: Value) -> Value:
        names = [name for name, _ in torch._C.ModuleDict(container.handle).items()]
        if isinstance(key, Scalar):
            place = lists.item(list(range(len(names))), key)
            return Choice(place, [self.attribute_named(container, name) for name in names])
        name = known(key, "a module's key") if isinstance(key, str) else lists.item(names, key)
        if name not in names:
            raise Raises(f"KeyError: {name!r}")
        return self.attribute_named(container, name)

    def call_method(self, node: Node, instance: Value, *arguments: Value) -> Value:
        if isinstance(instance, Choice):
            return self.call_chosen(node, instance, 0, arguments)
        if not isinstance(instance, Instance):
            raise Refused("the object whose method is called must be known before the model runs")
        results = self.call(self.outside.method(instance, node.detail), [instance, *arguments])
        return results[0] if len(results) == 1 else results

    def call_chosen(self, node: Node, choice: Choice, first: int, arguments: Any) -> Value:
        def call() -> list[Value]:
            return [self.call_method(node, choice.modules[first], *arguments)]

        def call_later() -> list[Value]:
            return [self.call_chosen(node, choice, first + 1, arguments)]

        if first == len(choice.modules) - 1:
            return call()[0]
        is_chosen = calculate("equal", choice.place, first)
        return control.branch(self.heap, is_chosen, call, call_later)[0]

    def make_tuple(self, node: Node, *parts: Value) -> Value:
        named = field_names(node.outputs[0].type)
        return named_tuple(*named, parts) if named else parts

    def make_list(self, node: Node, *items: Value) -> Value:
        return self.heap.new(list(items))

    def make_dictionary(self, node: Node, *flat: Value) -> Value:
        return builtins.dictionary(self.heap, list(zip(flat[::2], flat[1::2], strict=True)))

    def unpack(self, node: Node, items: Value) -> Value:
        count = len(node.outputs)
        fits = calculate("equal", builtins.length(self.heap, items), count)
        require(fits, f"a list of another length cannot be unpacked into {count} values")
        return [builtins.item(self.heap, items, place) for place in range(count)]

    def to_list(self, node: Node, x: Value, *_: Value) -> Value:
        return self.heap.thaw(lists.of_numbers(self.heap.read(x)))

    def is_same(self, node: Node, a: Value, b: Value) -> Value:
        is_positive = node.kind == "aten::__is__"
        same = builtins.is_same(self.heap, a, b)
        condition = same if is_positive else negate(same)
        if isinstance(condition, Scalar):
            self.absent[condition, is_positive] = b if a is None else a
        return condition

    def narrow_type(self, node: Node, value: Value) -> Value:
        may_be_none = node.outputs[0].type.kind() in ("OptionalType", "UnionType", "NoneType")
        return value if may_be_none else builtins.content_of(self.heap, value)

    def is_instance(self, node: Node, value: Value) -> Value:
        content = opened(self.heap, value)
        if isinstance(content, Option):
            if_none, otherwise = (fits_any(node, x) for x in (None, content.item))
            is_none = lists.is_none(content)
            return flow.branch(is_none, lambda: if_none, lambda: otherwise)
        return fits_any(node, self.heap.freeze(value))

    def truth_value(self, node: Node, value: Value) -> Value:
        operand = self.heap.freeze(value)
        if not isinstance(operand, Tensor | Scalar | bool) or kind_of(operand) is not bool:
            raise Refused(
                "in Python this `and` or `or` gives one of its operands, but in TorchScript a "
                "bool; write `a if a else b`, or bool() around it"
            )
        return as_kind(bool, operand)

    def implicit_int(self, node: Node, value: Value) -> Value:
        x = self.heap.read(value)
        if kind_of(x) is float:
            raise Refused(
                "TorchScript takes this tensor of floats for an int; convert it with float(), or "
                "use a function of tensors, such as torch.maximum"
            )
        return as_kind(int, x)

    def enter(self, node: Node, manager: Value) -> None:
        if not node.inputs[0].type.annotation_str.endswith(".no_grad"):
            raise Refused("of the context managers, Baton has only torch.no_grad()")

    def raise_exception(self, node: Node, message: str, kind: str | None = None) -> None:
        raise Raises(f"{kind.rpartition('.')[2]}: {message}" if kind else message)


def fits_any(node: Node, value: Value) -> bool:
    return any(fits(value, type_) for type_ in node.detail)


def fits(value: Value, type_: Any) -> bool:
    """Whether a plain value, or a general type, is of a TorchScript type."""
    kind = type_.kind()
    if kind in ("OptionalType", "UnionType"):
        return any(fits(value, each) for each in type_.containedTypes())
    if isinstance(value, list | RunList | ListType):
        items = value if isinstance(value, list) else [value.item]
        is_list = kind == "ListType" and all(fits(x, type_.getElementType()) for x in items)
        return is_list or kind == "AnyListType"
    if isinstance(value, tuple):
        parts = type_.elements() if kind == "TupleType" else None
        is_tuple = parts is not None and len(parts) == len(value) and all(map(fits, value, parts))
        return is_tuple or kind == "AnyTupleType"
    kinds = {bool: "Bool", int: "Int", float: "Float", str: "String", dict: "Dict"}
    kinds |= {Tensor: "Tensor", TensorType: "Tensor", type(None): "None"}
    python_type = value.kind if isinstance(value, Scalar | NumberType) else type(value)
    return kind in (f"{kinds.get(python_type)}Type", "AnyType")


def refuse_max_norm(max_norm: Value) -> None:
    if max_norm is not None:
        raise Refused(
            "Baton's embedding does not support the argument `max_norm`, which changes the weights "
            "in place; scale them with torch.renorm before importing the module"
        )


SPECIAL: dict[str, str | Callable[..., Value]] = {
    "prim::Constant": "constant",
    "prim::GetAttr": "attribute",
    "prim::SetAttr": "set_attribute",
    "prim::ModuleContainerIndex": "submodule",
    CALL: "call_method",
    "prim::TupleConstruct": "make_tuple",
    "prim::ListConstruct": "make_list",
    "prim::DictConstruct": "make_dictionary",
    "prim::CreateObject": "make_dictionary",
    "prim::TupleUnpack": "unpack",
    "prim::ListUnpack": "unpack",
    "prim::tolist": "to_list",
    "prim::unchecked_cast": "narrow_type",
    "aten::__is__": "is_same",
    "aten::__isnot__": "is_same",
    "prim::isinstance": "is_instance",
    "prim::RaiseException": "raise_exception",
    "prim::Uninitialized": lambda _: NOTHING,
    "prim::EnumName": lambda _, member: member.name,
    "prim::EnumValue": lambda _, member: member.value,
    "prim::Print": lambda *_: None,
    AS_IT_IS: lambda _, value: value,
    "aten::IntImplicit": "implicit_int",
    TRUTH_VALUE: "truth_value",
    CALL_SITE: lambda _: None,
    MAX_NORM: lambda _, max_norm: refuse_max_norm(max_norm),
    "prim::Enter": "enter",
    "prim::Exit": "enter",
}
