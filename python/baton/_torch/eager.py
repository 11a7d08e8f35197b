"""Runs the user's code in PyTorch, and leaves no mark on the module, the examples or the state of
the random number generators."""

from __future__ import annotations

import copy
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

# What surrounds a run. It is given the copy of the module that runs.
Observer = Callable[[Any], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Eager:
    """A call of a function, an exported program, a module (`is_call`), or its method `name`."""

    source: Any
    name: str
    is_call: bool
    examples: Sequence[Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def given(self, examples: Sequence[Any]) -> Eager:
        return replace(self, examples=examples)

    def run(self, observer: Observer = nullcontext) -> Any:
        examples, keywords = pytree.tree_map(as_own_tensor, (self.examples, self.keywords))
        with random_state_kept(), plain_pytorch(self.source):
            source = copy_of(self.source)
            is_method = isinstance(source, torch.nn.Module) and not self.is_call
            target = getattr(source, self.name) if is_method else source
            with observer(source):
                return target(*examples, **keywords)


def as_own_tensor(example: Any) -> Any:
    """A copy. torch.export would also take one tensor that is given twice for one argument."""
    if isinstance(example, torch.Tensor):
        return example.detach().clone(memory_format=torch.contiguous_format)
    return torch.tensor(example) if hasattr(example, "__dlpack__") else example


@contextmanager
def random_state_kept() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        yield


@contextmanager
def plain_pytorch(source: Any) -> Iterator[None]:
    """Without PyTorch's compilers, and without the fast path of nn.TransformerEncoder, which gives
    other values at padded positions. A scripted one leaves that path only for gradients."""
    parts = source.modules() if isinstance(source, torch.jit.ScriptModule) else []
    needs_grad = any(getattr(part, "original_name", "") == "TransformerEncoder" for part in parts)
    attention = torch.backends.mha
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.set_grad_enabled(needs_grad))
        stack.enter_context(torch.jit.optimized_execution(False))
        stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:  # which takes seconds to import
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def copy_of(source: Any) -> Any:
    """A module's copy shares only what cannot be copied, such as a lock or an open file."""
    if isinstance(source, ExportedProgram):
        return source.module()  # one that writes to its state has been refused
    if not isinstance(source, torch.nn.Module):
        return source
    try:
        return copy.deepcopy(source)
    except Exception:
        modules = {id(module): module for module in source.modules()}
        values = [value for module in modules.values() for value in vars(module).values()]
        shared = {id(value): value for value in values if not can_copy(value, modules)}
        return copy.deepcopy(source, shared)


def can_copy(value: Any, skipped: Mapping[int, Any]) -> bool:
    try:
        copy.deepcopy(value, dict(skipped))
    except Exception:
        return False
    return True
