"""From what a user passes to `from_torch` to exported programs, and from those to functions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from types import FunctionType, MethodType
from typing import Any
from unittest.mock import patch

import torch
from torch.export import Dim, ExportedProgram
from torch.nn.modules import module as every_module
from torch.utils import _pytree as pytree

from baton._errors import ArgumentError, Error
from baton._torch.eager import Eager, as_own_tensor, random_state_kept
from baton._torch.export.freezing import Frozen, SmallSize, frozen_by_guards, frozen_by_numbers
from baton._torch.export.function import Function, refusal_of_change
from baton._torch.export.tracing import export, recorded_guards, scans_kept_whole
from baton._torch.program import Program
from baton._torch.script.entry import Method, pytorchs_errors
from baton._torch.script.wrappers import is_users
from baton._torch.table import report

# What a wrapper calls the module in it.
CHILD = "module"
# Enough for four sizes that may each be 1.
MOST_TRACES = 16
BOOKKEEPING = frozenset(vars(torch.nn.Module()))
NO_HOOKS: Mapping[str, Any] = {"_global_forward_hooks": {}, "_global_forward_pre_hooks": {}}


def global_hooks(hooks: Mapping[str, Any]) -> Any:
    """Sets PyTorch's global hooks, which must see the user's modules but not our wrappers."""
    return patch.multiple(every_module, **hooks)


def load_exported(path: str | os.PathLike[str]) -> ExportedProgram:
    with pytorchs_errors(f"load {os.fspath(path)}"), open(path, "rb") as file:
        return torch.export.load(file)


def translate_exported(
    source: ExportedProgram, methods: Sequence[Method], small_sizes: bool
) -> Program:
    """The program has its own types, so examples are not needed."""
    if [method.name for method in methods] != ["forward"] or methods[0].dynamic:
        raise ArgumentError(
            "an exported program is one function, and `dynamic_shapes` has said which sizes vary"
        )
    program = Program()
    Function(program, source, dict.fromkeys(source._guards_code), small_sizes).define("main")
    return program


def translate_by_export(source: Any, methods: Sequence[Method], scripts_error: Error) -> Program:
    """For a plain module or function that TorchScript cannot compile."""
    program = Program()
    for method in methods:
        Tracer(program, source, method, scripts_error).function().define(method.relay_name)
    return program


class Tracer:
    """Traces a method so that the result can stand for every call, or else refuses it.

    Libraries often test whether a batch or a sequence has length 1. Each side of such a test gets
    a trace of its own.
    """

    def __init__(self, program: Program, source: Any, method: Method, scripts_error: Error) -> None:
        self.program, self.source, self.method = program, source, method
        self.scripts_error = scripts_error
        self.wrapper = Wrapper(source, method)
        self.names = self.wrapper.names_for(method.examples)
        self.count = 0

    def function(
        self, fixed: Sequence[SmallSize] = (), served: Sequence[SmallSize] = ()
    ) -> Function:
        """With some sizes `fixed`. The calls in `served` have gone to other traces."""
        examples = with_sizes(pytree.tree_map(as_own_tensor, tuple(self.method.examples)), fixed)
        exported = self.exported(examples, dynamic_shapes(self.method, self.names, fixed))
        eager = Eager(self.source, self.method.name, self.method.is_call, examples)
        found = [*frozen_by_guards(exported, self.names), *frozen_by_numbers(eager, self.names)]
        guards = {guard.text: guard.place for guard in recorded_guards(exported)}
        for frozen in found:
            if frozen.other_side is None or self.count > MOST_TRACES:
                raise self.refusal_of(frozen)
        function = Function(self.program, exported, guards, True, self.names, f"{CHILD}.")
        for frozen in found:
            if (small := frozen.other_side) and small not in served:
                try:
                    function.variants.append((small, self.function([*fixed, small], served)))
                except Error as error:
                    if small.size:  # much of PyTorch takes no empty tensor, so that is a fault
                        raise self.refusal_of(frozen) from error
                served = [*served, small]
        return function

    def exported(self, examples: Sequence[Any], shapes: tuple[Any, ...]) -> ExportedProgram:
        self.count += 1
        try:
            with (
                pytorchs_errors("export this"),
                random_state_kept(),
                global_hooks(NO_HOOKS),
                scans_kept_whole(),
            ):
                exported = export(self.wrapper, examples, (shapes,) if shapes else None)
        except Error as error:
            raise self.refusal(f"note: nor can it be traced:\n{error}") from error
        if self.wrapper.changed():
            raise Error(refusal_of_change(*self.wrapper.changed()[0]))
        return exported

    def refusal_of(self, frozen: Frozen) -> Error:
        note = "note: nor can it be traced, which would freeze a loop or branch as it is when"
        return self.refusal(report(frozen.place, f"{note} {frozen.condition}"))

    def refusal(self, note: str) -> Error:
        return Error(self.scripts_error.message, report=f"{self.scripts_error}\n{note}")


def with_sizes(examples: tuple[Any, ...], fixed: Sequence[SmallSize]) -> tuple[Any, ...]:
    flat, structure = pytree.tree_flatten(examples)
    for small in fixed:
        for leaf, axis in small.axes:
            flat[leaf] = as_own_tensor(flat[leaf].narrow(axis, 0, small.size))
    return tuple(pytree.tree_unflatten(flat, structure))


def dynamic_shapes(
    method: Method, names: Sequence[str], fixed: Sequence[SmallSize]
) -> tuple[Any, ...]:
    """An int varies too, unless the model needs its value."""
    axes, leaf_numbers = method.axes_by_name(names), count()

    def shapes_of(name: str, example: Any) -> Any:
        number = next(leaf_numbers)
        if not hasattr(example, "ndim"):
            return Dim.AUTO if type(example) is int else None
        named = [axis for axis in axes.get(name, []) if -example.ndim <= axis < example.ndim]
        known = {axis for small in fixed for leaf, axis in small.axes if leaf == number}
        return dict.fromkeys({axis % example.ndim for axis in named} - known, Dim.DYNAMIC)

    return tuple(
        pytree.tree_map(lambda leaf, name=name: shapes_of(name, leaf), example)
        for name, example in zip(names, method.examples, strict=True)
    )


class Wrapper(torch.nn.Module):
    """Makes a function or any method a module's `forward`, and watches for writes to attributes
    and to the lists and dictionaries among the arguments, which torch.export drops."""

    def __init__(self, source: Any, method: Method) -> None:
        super().__init__()
        is_module = isinstance(source, torch.nn.Module)
        self.add_module(CHILD, source if is_module else None)
        target = getattr(source, method.name) if is_module else source
        is_call = is_module and method.is_call
        self.signature = signature_of_call(source) if is_call else inspect.signature(target)
        call = source if is_call else named_forward(target)
        hooks = {name: getattr(every_module, name) for name in NO_HOOKS}
        changed: list[tuple[str, str]] = []

        def watched(*arguments: Any) -> Any:
            named = dict(zip(self.names_for(arguments), arguments, strict=True))
            before = contents(source, named)
            with global_hooks(hooks):
                result = call(*arguments)
            after = contents(source, named)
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


def signature_of_call(module: torch.nn.Module) -> inspect.Signature:
    """That of `forward`, unless the module's own `__call__` names its arguments."""
    own = inspect.signature(module.__call__)
    passes_all = any(p.kind is inspect.Parameter.VAR_POSITIONAL for p in own.parameters.values())
    return inspect.signature(module.forward) if passes_all else own


def contents(source: Any, arguments: Mapping[str, Any]) -> Mapping[tuple[str, str], list[object]]:
    """What tells whether an argument, or an attribute of a module that is not PyTorch's own, has
    been given other items."""
    modules = source.named_modules() if isinstance(source, torch.nn.Module) else []
    values = {("input", name): value for name, value in arguments.items()} | {
        ("attribute", f"{path}.{name}".lstrip(".")): value
        for path, module in modules
        for name, value in vars(module).items()
        if name not in BOOKKEEPING and is_users(type(module))
    }
    return {
        key: [
            leaf if isinstance(leaf, int | float | str) else id(leaf)
            for leaf in pytree.tree_leaves(value)
        ]
        for key, value in values.items()
    }
