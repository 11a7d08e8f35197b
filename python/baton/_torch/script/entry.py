"""From what a user passes to `from_torch` to the functions of a program."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import partial
from typing import Any

import numpy as np
import torch

# PyTorch 2.16 no longer has this under `torch.jit`.
from torch.jit._serialization import load

from baton._errors import ArgumentError, Error
from baton._layout import named_tuple
from baton._torch.emitter import Emitter, Place, Problem
from baton._torch.numbers import calculate
from baton._torch.program import Program
from baton._torch.script.compiling import compiled
from baton._torch.script.evaluate import Evaluator
from baton._torch.script.graphs import Body, field_names, read_graph
from baton._torch.script.heap import Owner, Stale, Undecided
from baton._torch.script.modules import Instance, Outside
from baton._torch.script.wrappers import refuse_skipped_calls
from baton._torch.sizes import unknown
from baton._torch.types import (
    NOTHING,
    Group,
    Mismatch,
    NumberType,
    OptionType,
    TensorType,
    Type,
    general,
    leaves,
    parts_like,
    parts_of,
    rebuild,
)
from baton._torch.values import Scalar, Tensor, Value, dtype_of, require

Axes = Mapping[int | str, Iterable[int]]
NUMBERS = {"BoolType": bool, "IntType": int, "FloatType": float}


class Freedom(IntEnum):
    """How far a call's arguments may differ from the examples. The first that works is taken."""

    ANY = auto()
    SAME_STRUCTURE = auto()  # an optional argument must be given, and a list keeps its length
    SAME_INTEGERS = auto()  # also, ints and bools keep their values


@dataclass(frozen=True)
class Method:
    """One function to make."""

    relay_name: str
    name: str
    examples: Sequence[Any]
    dynamic: Axes
    is_call: bool = False  # it is `module(...)`, which runs hooks and `__call__` around `forward`

    def axes_by_name(self, names: Sequence[str]) -> dict[str, list[int]]:
        """`names` are those of the arguments."""
        examples = dict(zip(names, self.examples, strict=False))
        found: dict[str, list[int]] = {}
        for key, axes in self.dynamic.items():
            name = names[key] if isinstance(key, int) and 0 <= key < len(examples) else str(key)
            if name not in examples:
                raise ArgumentError(f"`dynamic` names the argument {key!r}, which has no example")
            found[name] = [axes] if isinstance(axes, int) else list(axes)
            ranks = [leaf.ndim for leaf in leaves(examples[name]) if hasattr(leaf, "ndim")]
            for axis in found[name]:
                if not isinstance(axis, int) or not any(-rank <= axis < rank for rank in ranks):
                    raise ArgumentError(f"`dynamic` names axis {axis!r}, which `{name}` lacks")
        return found


def translate(scripted: Any, methods: Sequence[Method], source: Any, may_skip: bool) -> Program:
    """`source` is what the user gave: the same, or the Python code that was compiled to it."""
    is_module = isinstance(scripted, torch.jit.ScriptModule)
    program = Program(may_skip)
    state = (
        {**dict(scripted.named_parameters()), **dict(scripted.named_buffers())} if is_module else {}
    )
    outside = Outside(program, state, source, is_python=scripted is not source)
    for method in methods:
        function = method_of(scripted._c, method) if is_module else scripted
        entry = Entry(outside, method, function, scripted._c if is_module else None)
        entry.define()
    return program


@contextmanager
def pytorchs_errors(doing: str, cure: str = "") -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*torch\.jit\..* deprecated")
        try:
            yield
        except Exception as error:
            reason = str(error).strip()
            message = f"PyTorch cannot {doing}: {reason.partition(chr(10))[0].rstrip(': ')}"
            report = f"error: PyTorch cannot {doing}:\n{reason}\n{cure}"
            raise Error(message, report=report) from error


def load_scripted(path: str | os.PathLike[str]) -> Any:
    with pytorchs_errors(f"load {os.fspath(path)} as TorchScript"):
        return load(path, map_location="cpu")


def as_scripted(source: Any, methods: Sequence[Method]) -> Any:
    names = [method.name for method in methods]
    if isinstance(source, torch.jit.ScriptModule):
        return source
    is_module = isinstance(source, torch.nn.Module)
    if not is_module and names != ["forward"]:
        raise ArgumentError("only a module has methods to give examples for")
    if isinstance(source, torch.jit.ScriptFunction):
        return source
    if not is_module and not inspect.isfunction(source):
        kinds = "a module, a function, a file's path or an ExportedProgram"
        raise ArgumentError(f"from_torch takes {kinds}, not a {type(source).__name__}")
    extra = [name for name in names if name != "forward"]
    for name in extra:
        if not inspect.ismethod(getattr(source, name, None)):
            raise ArgumentError(f"{type(source).__name__} has no method `{name}`")
    with pytorchs_errors("script this"):
        if is_module:
            refuse_skipped_calls(source, any(method.is_call for method in methods))
        return compiled(source, extra)


def method_of(module: Any, method: Method) -> Any:
    name = method.name
    if method.is_call and (module._get_forward_hooks() or module._get_forward_pre_hooks()):
        raise ArgumentError("the module has forward hooks; call it from a module that has none")
    # The first overload of nn.LSTM and its like is the one for tensors.
    for candidate in (name, f"{name}__0"):
        if module._has_method(candidate):
            return module._get_method(candidate)
    raise ArgumentError(f"the module has no method `{name}`; it has {module._method_names()}")


class Entry:
    """A method or function with its examples."""

    def __init__(self, outside: Outside, method: Method, function: Any, module: Any) -> None:
        self.outside, self.method, self.module = outside, method, module
        self.graph: Body = read_graph(function.graph, outside.is_python)
        self.arguments = function.schema.arguments[module is not None :]
        names = [argument.name for argument in self.arguments]
        least = sum(not argument.has_default_value() for argument in self.arguments)
        if not least <= len(method.examples) <= len(names):
            wanted = f"`{method.name}` takes ({', '.join(names)})"
            raise ArgumentError(f"{wanted}, but there are {len(method.examples)} examples")
        self.examples = dict(zip(names, method.examples, strict=False))
        self.axes = method.axes_by_name(names)

    def parameters(self, is_general: bool) -> dict[str, Type]:
        types = {}
        for argument in self.arguments[: len(self.examples)]:
            example = self.examples[argument.name]
            if not isinstance(example, str):
                reader = ExampleReader(argument.name, self.axes.get(argument.name, []), is_general)
                types[argument.name] = reader.type_of_argument(example, argument.type)
        return types

    def define(self) -> None:
        types = {freedom: self.parameters(freedom is Freedom.ANY) for freedom in Freedom}
        if types[Freedom.ANY] == types[Freedom.SAME_STRUCTURE]:
            del types[Freedom.ANY]
        if not any(map(is_integer, leaves(types[Freedom.SAME_INTEGERS]))):
            del types[Freedom.SAME_INTEGERS]
        defaults = {
            argument.name: argument.default_value
            for argument in self.arguments
            if argument.name in types[Freedom.SAME_STRUCTURE] and argument.has_default_value()
        }
        program, name, place = self.outside.program, self.method.relay_name, self.first_place()
        for freedom, parameters in types.items():
            try:
                return program.define(
                    name, parameters, self.body(parameters, freedom), place, defaults
                )
            except Error as error:
                if program.has_skipped:
                    raise Undecided from None
                # Fixing an int might unroll a loop and so hide an ambiguous write. A .clone() is
                # the better cure for that, so it is reported.
                if freedom == max(types) or isinstance(error.__context__, Stale):
                    raise

    def first_place(self) -> Place | None:
        return next((node.place for node in self.graph.nodes if node.place), None)

    def body(self, parameters: Iterable[str], freedom: Freedom) -> Callable[..., Value]:
        def translate_body(*values: Value) -> Value:
            evaluator = Evaluator(self.outside)
            given = dict(zip(parameters, values, strict=True))
            arguments = [] if self.module is None else [Instance(self.module, "")]
            for argument in self.arguments:
                value = given.get(argument.name, NOTHING)
                if value is NOTHING:
                    constant = self.examples.get(argument.name, argument.default_value)
                    value = self.outside.constant(constant)
                elif isinstance(value, Tensor):
                    pairs = zip(value.shape, self.examples[argument.name].shape, strict=True)
                    shape = (n if isinstance(size, int) else unknown(n) for size, n in pairs)
                    value = Tensor(value.text, value.dtype, tuple(shape))
                elif freedom is Freedom.SAME_INTEGERS:
                    value = pinned(argument.name, value, self.examples[argument.name])
                arguments.append(evaluator.heap.owned(value, Owner.CALLER))
            results = evaluator.call(self.graph, arguments)
            self.outside.program.note_writes(evaluator.attributes.overwritten())
            return evaluator.heap.freeze(results[0] if len(results) == 1 else tuple(results))

        return translate_body


def is_integer(value: Value) -> bool:
    return isinstance(value, Scalar | NumberType) and value.kind is not float


def pinned(name: str, value: Value, example: Any) -> Value:
    """Puts the example's ints and bools in place of the run's, and checks that they are equal."""
    if isinstance(value, Group):
        parts = map(partial(pinned, name), parts_of(value), parts_like(value, example))
        return rebuild(value, parts)
    if not is_integer(value):
        return value
    number = value.kind(example)
    message = f"`{name}` must be as in the example, {number}, since the translation depends on it"
    require(calculate("equal", value, number), message)
    return number


@dataclass(frozen=True)
class ExampleReader:
    """Finds an argument's type from its example, and from what TorchScript declares."""

    name: str
    axes: Sequence[int]
    is_general: bool

    def type_of_argument(self, example: Any, declared: Any) -> Type:
        with Emitter().active():
            try:
                return self.type_of(example, declared)
            except Problem as problem:
                raise ArgumentError(f"the example for `{self.name}`: {problem.message}") from None

    def type_of(self, example: Any, declared: Any) -> Type:
        kind = declared.kind()
        if example is None and kind in ("OptionalType", "UnionType", "NoneType", "AnyType"):
            return OptionType(NOTHING)
        if kind == "OptionalType":
            content = self.type_of(example, declared.getElementType())
            return OptionType(content) if self.is_general else content
        if kind in NUMBERS and isinstance(example, bool | int | float | np.number | np.bool_):
            return NumberType(NUMBERS[kind])
        if kind in ("TensorType", "UnionType", "AnyType") and hasattr(example, "__dlpack__"):
            return self.tensor_type(example)
        if kind in ("NumberType", "UnionType", "AnyType") and type(example) in NUMBERS.values():
            return NumberType(type(example))
        if kind == "DictType" and isinstance(example, Mapping):
            return {key: self.type_of(v, declared.getValueType()) for key, v in example.items()}
        if kind == "ListType" and isinstance(example, list | tuple):
            return self.list_type([self.type_of(v, declared.getElementType()) for v in example])
        parts = declared.elements() if kind == "TupleType" else None
        if parts is not None and isinstance(example, list | tuple) and len(example) == len(parts):
            fields, named = tuple(map(self.type_of, example, parts)), field_names(declared)
            return named_tuple(*named, fields) if named else fields
        hint = "; without an annotation it is a Tensor" if kind == "TensorType" else ""
        found = f"a {type(example).__name__} in place of {declared.annotation_str}"
        raise ArgumentError(f"the example for `{self.name}` has {found}{hint}")

    def tensor_type(self, example: Any) -> TensorType:
        varying = {
            axis % example.ndim for axis in self.axes if -example.ndim <= axis < example.ndim
        }
        shape = tuple(None if axis in varying else n for axis, n in enumerate(example.shape))
        return TensorType(dtype_of(str(example.dtype)), shape)

    def list_type(self, items: list[Type]) -> Type:
        if self.is_general:
            with suppress(Mismatch):
                return general(items)
        return items
