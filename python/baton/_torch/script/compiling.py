"""Has TorchScript compile a module or function as its Python code is now.

TorchScript keeps what it has compiled, with the helpers and the globals' values of that time. It
finds a function again by identity, a module by its class, and any other class by name.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any
from unittest.mock import patch

import torch
from torch import _jit_internal

# PyTorch 2.16 no longer has `script` under `torch.jit`.
from torch.jit import _recursive, _script, _state
from torch.jit import annotations as script_annotations

from baton._torch.script.semantics import with_pythons_semantics
from baton._torch.script.wrappers import is_users

# A compilation changes TorchScript's globals while it lasts.
LOCK = threading.RLock()
COMPILATIONS = count(1)
QUALIFIED_NAME: Callable[..., str] = _jit_internal._qualified_name


def compiled(source: Any, extra_methods: Sequence[str]) -> Any:
    def attempt(*caches: MutableMapping[Any, Any]) -> Any:
        with LOCK, afresh(caches), with_pythons_semantics():
            return with_methods(source, extra_methods) if extra_methods else _script.script(source)

    if not any(map(is_users, _state._script_classes)):
        return attempt(_state._jit_caching_layer, _state._script_classes)
    with suppress(RuntimeError):
        return attempt(_state._jit_caching_layer, _state._script_classes)
    # Code that the user has scripted takes only the classes that it was compiled with.
    return attempt(_state._jit_caching_layer)


def with_methods(module: torch.nn.Module, names: Sequence[str]) -> Any:
    """Scripts methods that need not be marked with `torch.jit.export`."""

    def stubs(part: torch.nn.Module) -> list[Any]:
        usual = _recursive.infer_methods_to_compile(part)
        known = {stub.def_.name().name for stub in usual}
        more = [name for name in names if name not in known and part is module]
        return [*usual, *(_recursive.make_stub_from_method(module, name) for name in more)]

    return _recursive.create_script_module(module, stubs, share_types=False)


@contextmanager
def afresh(caches: Sequence[MutableMapping[Any, Any]]) -> Iterator[None]:
    name_of = partial(unique_name, next(COMPILATIONS))
    with ExitStack() as stack:
        for cache in caches:
            stack.callback(restore, cache, take_users(cache))
        for holder in (_jit_internal, _script, script_annotations):
            stack.enter_context(patch.object(holder, "_qualified_name", name_of))
        store = _recursive.ConcreteTypeStore()
        stack.enter_context(patch.object(_recursive, "concrete_type_store", store))
        yield


def take_users(cache: MutableMapping[Any, Any]) -> dict[Any, Any]:
    """PyTorch's own functions and classes stay, since they do not change."""
    return {key: cache.pop(key) for key in list(cache) if is_users(key)}


def restore(cache: MutableMapping[Any, Any], earlier: dict[Any, Any]) -> None:
    take_users(cache)
    cache.update(earlier)


def unique_name(compilation: int, thing: Any, mangle_name: bool = True) -> str:
    """A name under which TorchScript knows no other class."""
    name = QUALIFIED_NAME(thing, mangle_name)
    if not inspect.isclass(thing) or not is_users(thing):
        return name
    if hasattr(thing, "__torch_script_interface__"):
        return name
    if thing in _state._script_classes:
        return str(_state._script_classes[thing].qualified_name())
    module, _, last = name.rpartition(".")
    return f"{module}.import_{compilation}.{last}"
