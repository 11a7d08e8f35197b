"""From what a user passes to `from_torch` to exported programs, and from those to functions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from baton._errors import ArgumentError, Error
from baton._torch.export.function import Function, refusal_of_change
from baton._torch.export.tracing import export, guards_of
from baton._torch.program import Program
from baton._torch.script.entry import Method, pytorchs_errors

# What a wrapper calls the module in it.
CHILD = "module"
BOOKKEEPING = frozenset(vars(torch.nn.Module()))


def is_exported(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).endswith(".pt2")
    return isinstance(source, ExportedProgram)


def translate_exported(source: Any, methods: Sequence[Method]) -> Program:
    """The program has its own types, so examples are not needed."""
    if [method.name for method in methods] != ["forward"] or methods[0].dynamic:
        raise ArgumentError(
            "an exported program is one function, and `dynamic_shapes` has said which sizes vary"
        )
    if not isinstance(source, ExportedProgram):
        with pytorchs_errors(f"load {os.fspath(source)}"), open(source, "rb") as file:
            source = torch.export.load(file)
    program = Program()
    Function(program, source, dict.fromkeys(source._guards_code)).define("main")
    return program


def translate_by_export(source: Any, methods: Sequence[Method], scripts_error: Error) -> Program:
    """For a plain module or function that TorchScript cannot compile."""
    program = Program()
    for method in methods:
        wrapper = Wrapper(source, method.name)
        names = wrapper.names_for(method.examples)
        examples = pytree.tree_map(as_own_tensor, tuple(method.examples))
        shapes = dynamic_shapes(method, names)
        with pytorchs_errors(
            "export this", f"note: nor can TorchScript compile it:\n{scripts_error}"
        ):
            exported = export(wrapper, examples, (shapes,) if shapes else None)
        if wrapper.changed():
            raise Error(refusal_of_change("attribute", wrapper.changed()[0]))
        Function(program, exported, guards_of(exported), names, f"{CHILD}.").define(
            method.relay_name
        )
    return program


def as_own_tensor(example: Any) -> Any:
    """PyTorch would take one tensor that is given twice for one argument."""
    if isinstance(example, torch.Tensor):
        return example.detach().clone(memory_format=torch.contiguous_format)
    return torch.tensor(example) if hasattr(example, "__dlpack__") else example


def dynamic_shapes(method: Method, names: Sequence[str]) -> tuple[Any, ...]:
    """An int varies too, unless the model needs its value."""
    axes = method.axes_by_name(names)

    def shapes_of(name: str, example: Any) -> Any:
        if not hasattr(example, "ndim"):
            return Dim.AUTO if type(example) is int else None
        named = [axis for axis in axes.get(name, []) if -example.ndim <= axis < example.ndim]
        return {axis % example.ndim: Dim.DYNAMIC for axis in named}

    return tuple(
        pytree.tree_map(lambda leaf, name=name: shapes_of(name, leaf), example)
        for name, example in zip(names, method.examples, strict=True)
    )


class Wrapper(torch.nn.Module):
    """Makes a function or any method a module's `forward`, and watches for writes to attributes,
    which torch.export drops."""

    def __init__(self, source: Any, name: str) -> None:
        super().__init__()
        is_module = isinstance(source, torch.nn.Module)
        self.add_module(CHILD, source if is_module else None)
        target = getattr(source, name) if is_module else source
        self.signature = inspect.signature(target)
        call = source if is_module and name == "forward" else named_forward(target)
        changed: list[str] = []

        def watched(*arguments: Any) -> Any:
            before = attributes(source)
            result = call(*arguments)
            after = attributes(source)
            changed.extend(key for key, state in after.items() if before.get(key) != state)
            return result

        # torch.export puts a list back as it was, if that is an attribute.
        self.call, self.changed = watched, changed.copy

    def forward(self, *args: Any) -> Any:
        return self.call(*args)

    def names_for(self, examples: Sequence[Any]) -> list[str]:
        try:
            bound = self.signature.bind(*examples).arguments
        except TypeError as error:
            raise ArgumentError(f"the {len(examples)} examples do not fit: {error}") from None
        names = []
        for name, value in bound.items():
            is_many = self.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            names += [f"{name}_{index}" for index in range(len(value))] if is_many else [name]
        return names


def named_forward(target: Any) -> Callable[..., Any]:
    """torch.export records lines only in functions of that name."""
    if inspect.ismethod(target):
        return MethodType(named_forward(target.__func__), target.__self__)
    code = target.__code__.replace(co_name="forward")
    copy = FunctionType(code, target.__globals__, None, target.__defaults__, target.__closure__)
    copy.__kwdefaults__ = target.__kwdefaults__
    return copy


def attributes(source: Any) -> Mapping[str, list[object]]:
    """What tells whether each attribute of the modules that are not PyTorch's own has changed."""
    modules = source.named_modules() if isinstance(source, torch.nn.Module) else []
    return {
        f"{path}.{name}".lstrip("."): [
            leaf if isinstance(leaf, int | float | str) else id(leaf)
            for leaf in pytree.tree_leaves(value)
        ]
        for path, module in modules
        for name, value in vars(module).items()
        if name not in BOOKKEEPING and not type(module).__module__.startswith("torch.")
    }
