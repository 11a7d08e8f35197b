"""Checks each function of a model on its example, and says where a difference begins."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from baton._errors import Error
from baton._function import Function
from baton._model import Model
from baton._torch.check.compare import Difference, difference
from baton._torch.eager import Eager, as_own_tensor
from baton._torch.emitter import Place
from baton._torch.export.places import LIBRARY
from baton._torch.script.entry import Method
from baton._torch.table import error_at, report

# Imports a module, without checking it.
Importer = Callable[[Any, list[Method]], Model]
HINT = "note: check=False imports it without this comparison"


def check_method(source: Any, method: Method, model: Model, importer: Importer) -> None:
    eager = Eager(source, method.name, method.is_call, method.examples)
    if isinstance(source, ExportedProgram) and source.example_inputs:
        eager = Eager(source, method.name, True, *source.example_inputs)
    found = compared(eager, model[method.relay_name])
    if found is None:
        return
    what = "the model" if method.relay_name == "main" else f"`{method.name}`"
    message = f"on the example, {what} differs from PyTorch: {found.text}"
    if fault := found.fault:
        text = f"error: {message}\n{fault}\n{HINT}"
        raise Error(message, fault.file, fault.line, fault.column, text) from fault
    place, notes, path = definition_of(eager), [], []
    while part := first_differing_part(eager, importer):
        name, eager, found = part
        path.append(name)
        place = definition_of(eager) or place
        where = f"`{'.'.join(path)}`, of class {type(eager.source).__name__}"
        notes = [report(place, f"note: it begins in {where}, where {found.text}")]
    raise error_at(place, message, [*notes, HINT])


def compared(eager: Eager, function: Function) -> Difference | None:
    def run_model(timeout: float) -> Any:
        # A string is a constant of the model, and no parameter.
        examples = [each for each in eager.examples if not isinstance(each, str)]
        examples += [each for name, each in eager.keywords.items() if name in function.parameters]
        return function(*map(as_argument, examples), timeout=timeout)

    return difference(eager, run_model)


def as_argument(example: Any) -> Any:
    """A model takes a tuple for a dataclass, or another class that torch.export takes apart."""
    if isinstance(example, np.generic):
        return example.item()
    if isinstance(example, Mapping):
        return {key: as_argument(part) for key, part in example.items()}
    if isinstance(example, list):
        return list(map(as_argument, example))
    if isinstance(example, tuple):
        return tuple(map(as_argument, example))
    node = pytree.SUPPORTED_NODES.get(type(example))
    return as_argument(tuple(node.flatten_fn(example)[0])) if node else example


def definition_of(eager: Eager) -> Place | None:
    """The first line of the user's function, if there is one."""
    is_module = isinstance(eager.source, torch.nn.Module)
    function = getattr(eager.source, eager.name, None) if is_module else eager.source
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if code is None or LIBRARY.search(code.co_filename):
        return None
    path, line = code.co_filename, code.co_firstlineno
    return Place(path, line, linecache.getline(path, line))


def first_differing_part(eager: Eager, importer: Importer) -> tuple[str, Eager, Difference] | None:
    """Imports each submodule by itself, and compares it on the arguments of its first call."""
    if not isinstance(eager.source, torch.nn.Module):
        return None
    calls: dict[str, tuple[Any, ...]] = {}
    with suppress(Exception):  # a scripted module takes no hooks
        eager.run(partial(recording, calls))
    for name, examples in calls.items():
        part = Eager(eager.source.get_submodule(name), "forward", True, examples)
        with suppress(Error):
            model = importer(part.source, [Method("main", "forward", examples, {}, is_call=True)])
            if found := compared(part, model["main"]):
                return name, part, found
    return None


@contextmanager
def recording(calls: dict[str, tuple[Any, ...]], root: torch.nn.Module) -> Iterator[None]:
    """Notes the first call of each submodule that `root`, a copy, calls itself."""
    depth = 0

    def enter(name: str, module: Any, arguments: Any, keywords: Any) -> None:
        nonlocal depth
        depth += 1
        if depth == 1 and name not in calls:
            bound = inspect.signature(module.forward).bind(*arguments, **keywords)
            if keywords:
                bound.apply_defaults()
            calls[name] = pytree.tree_map(as_own_tensor, bound.args)

    def leave(*_: Any) -> None:
        nonlocal depth
        depth -= 1

    for name, module in root.named_modules():
        if module is not root and not isinstance(module, torch.jit.ScriptModule):
            module.register_forward_pre_hook(partial(enter, name), prepend=True, with_kwargs=True)
            module.register_forward_hook(leave)
    yield
