"""The PyTorch frontend. See docs/pytorch.md.

Each route evaluates PyTorch's graph on the values of values.py. The rows of table.py emit Relay
text for its operators, and flow.py for its branches and loops.
"""

from __future__ import annotations

import inspect
import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import torch
from torch.export import ExportedProgram

from baton._errors import ArgumentError, Error
from baton._model import Model, Options
from baton._torch import aten  # noqa: F401 (it fills the table)
from baton._torch.bfloat16 import holds_bfloat16, in_float32
from baton._torch.check.entry import check_method
from baton._torch.export.entry import load_exported, translate_by_export, translate_exported
from baton._torch.program import Program
from baton._torch.script.entry import Method, as_scripted, load_scripted, translate
from baton._torch.script.heap import Undecided

NAME = "<from_torch>"


def from_torch(
    module: Any,
    example_inputs: Any = (),
    dynamic: Mapping[Any, Any] | None = None,
    *,
    check: bool = True,
    small_sizes: bool = False,
    **options: Unpack[Options],
) -> Model:
    """Imports a module or function, with its loops and branches. Its weights are copied.

    `module` may be plain, scripted or traced, or the path of a file that `torch.jit.save` wrote.
    It may also be an ExportedProgram or the path of a .pt2 file, which need no other argument.
    `example_inputs` is a tuple of arguments, which give the element types and sizes. `dynamic` maps
    an argument's index or name to the axes whose sizes vary. For several methods, each of the two
    is a mapping from a method's name to that.

    With `check`, a copy of the module runs on the example, and a result that differs is an error.
    `small_sizes` vouches that an exported program also holds where a size that varies is 0 or 1.
    The options are those of `load`.
    """
    if inspect.ismethod(module) and isinstance(module.__self__, torch.nn.Module):
        methods = [Method("main", module.__name__, as_tuple(example_inputs), dynamic or {})]
        module = module.__self__
    else:
        methods = methods_of(example_inputs, dynamic or {})
    if isinstance(module, str | os.PathLike):
        module = (load_exported if os.fspath(module).endswith(".pt2") else load_scripted)(module)

    has_bfloat16 = holds_bfloat16(module)
    if has_bfloat16:
        module = in_float32(module)
        methods = [replace(each, examples=in_float32(each.examples)) for each in methods]
    exact: Options = {**options, "weights": None, "keep": None}

    def model_of(source: Any, methods: list[Method], options: Options = exact) -> Model:
        """A loop whose first iteration changes a type leaves values of either type. If the code
        after it cannot take both, a second attempt makes a run of no iterations a fault."""
        narrows = has_bfloat16 and options is not exact and not options.get("weights")
        with suppress(Undecided):
            program = program_of(source, methods, small_sizes, may_skip=True)
            try:
                return program.build(NAME, narrows, **options)
            except Error:
                if not program.has_skipped:
                    raise
        return program_of(source, methods, small_sizes, may_skip=False).build(
            NAME, narrows, **options
        )

    # It is the import that is checked, and not what smaller weights do to the results.
    is_exact = not has_bfloat16 and not options.get("weights") and not options.get("keep")
    if check:
        model = model_of(module, methods)
        # A target may be another machine's CPU, which a pickle leaves behind.
        runnable = pickle.loads(pickle.dumps(model)) if options.get("target") else model
        for method in methods:
            check_method(module, method, runnable, model_of)
    return model if check and is_exact else model_of(module, methods, options)


def program_of(source: Any, methods: list[Method], small_sizes: bool, may_skip: bool) -> Program:
    """TorchScript comes first, since it keeps Python's own loops and branches."""
    if isinstance(source, ExportedProgram):
        return translate_exported(source, methods, small_sizes)
    try:
        scripted = as_scripted(source, methods)
    except Error as error:
        if isinstance(error, ArgumentError):
            raise
        return translate_by_export(source, methods, error)
    return translate(scripted, methods, source, may_skip)


def as_tuple(examples: Any) -> tuple[Any, ...]:
    return tuple(examples) if type(examples) in (tuple, list) else (examples,)


def methods_of(examples: Any, dynamic: Mapping[Any, Any]) -> list[Method]:
    if not isinstance(dynamic, Mapping):
        raise ArgumentError("`dynamic` maps an argument's index to its axes, as {0: [0]} does")
    if not isinstance(examples, Mapping):
        return [Method("main", "forward", as_tuple(examples), dynamic, is_call=True)]
    if not examples:
        raise ArgumentError("there is an example for no method")
    for name, axes in dynamic.items():
        if name not in examples or not isinstance(axes, Mapping):
            raise ArgumentError(
                f"with several methods, `dynamic` maps their names to the arguments' axes, as "
                f"{{{next(iter(examples))!r}: {{0: [0]}}}} does"
            )
    return [
        Method("main", name, as_tuple(each), dynamic.get(name, {}), is_call=True)
        if name == "forward"
        else Method(name, name, as_tuple(each), dynamic.get(name, {}))
        for name, each in examples.items()
    ]
