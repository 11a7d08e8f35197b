"""Has PyTorch trace a model so that the sizes that are to vary stay free, from 0 upward."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch.export import ExportedProgram, _patches
from torch.export.exported_program import _convert_guards_to_code, _get_shape_env
from torch.fx.experimental import _config as shape_config

from baton._torch.emitter import Place
from baton._torch.export.places import LIBRARY

aten = torch.ops.aten


def max_pool1d(*arguments: Any, **keywords: Any) -> Any:
    return aten.max_pool1d_with_indices(*arguments, **keywords)[0]


# PyTorch finds the shapes that these give by running forms of them that fix the length.
FOR_ANY_LENGTH = {
    aten.lstm.input: _patches.lstm_while_loop_impl,
    aten.gru.input: _patches.gru_while_loop_impl,
    aten.max_pool1d.default: max_pool1d,
}


@contextmanager
def lengths_kept_free() -> Iterator[None]:
    with ExitStack() as stack:
        for operator, form in FOR_ANY_LENGTH.items():
            stack.callback(operator._dispatch_cache.clear)
            stack.enter_context(_patches._register_rnn_while_loop_decomposition(operator, form))
            operator._dispatch_cache.clear()
        yield


def export(module: torch.nn.Module, examples: Sequence[Any], shapes: Any) -> ExportedProgram:
    # Without this setting, PyTorch would assume and never check that no size is 0 or 1.
    with shape_config.patch(backed_size_oblivious=True), lengths_kept_free(), torch.no_grad():
        warnings.filterwarnings("ignore", ".*assigned during export")
        return torch.export.export(module, tuple(examples), dynamic_shapes=shapes)


def guards_of(exported: ExportedProgram) -> dict[str, Place | None]:
    """What `export` has just assumed of the sizes, with the user's line that asked, if one did."""
    environment, guards = _get_shape_env(exported.graph_module), {}
    for guard in environment.guards if environment else []:
        frame = guard.sloc.framework_loc
        is_users = hasattr(frame, "filename") and not LIBRARY.search(frame.filename)
        if is_users or not excludes_only_0_and_1(guard.expr):
            with patch.object(environment, "guards", [guard]):
                for text in _convert_guards_to_code(exported.graph_module):
                    guards[text] = (
                        Place(frame.filename, frame.lineno, frame.line) if is_users else None
                    )
    return guards


def excludes_only_0_and_1(condition: Any) -> bool:
    """PyTorch's own code asks that to choose between a view and a copy, which are alike here."""
    larger = {n: sympy.Dummy(integer=True, positive=True) + 1 for n in condition.free_symbols}
    return condition.xreplace(larger) is sympy.true
