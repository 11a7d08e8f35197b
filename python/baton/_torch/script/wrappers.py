"""Finds the code that Python runs around a function and that TorchScript would skip, so that
it must be traced: decorators, a module's own `__call__`, some hooks, and parametrizations."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any, NoReturn

import torch
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrize

Function = Callable[..., Any]


def is_users(thing: Any) -> bool:
    """Whether a function or class is defined outside PyTorch and Python's built-ins."""
    return str(thing.__module__).partition(".")[0] not in ("torch", "builtins", "typing")


def has_own_call(module: torch.nn.Module) -> bool:
    return type(module).__call__ is not torch.nn.Module.__call__


def refuse_skipped_calls(root: torch.nn.Module, is_called: bool) -> None:
    """`is_called` says that `root(...)` is imported, and not only some of its methods."""
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        raise RuntimeError("TorchScript skips the forward hooks that are registered globally")
    if is_called and (root._forward_hooks or root._forward_pre_hooks):
        raise RuntimeError("TorchScript skips the forward hooks of the outermost module")
    for module in root.modules():
        if parametrize.is_parametrized(module):
            raise RuntimeError(
                f"TorchScript cannot run the parametrizations of {module._get_name()}"
            )
        is_skipped = (is_called or module is not root) and has_own_call(module)
        if is_skipped and not only_delegates(partial(module_around, module), module.forward):
            raise RuntimeError(
                f"TorchScript skips {type(module).__name__}.__call__; move its code to forward"
            )


def refuse_skipped_decorators(function: Any) -> None:
    """TorchScript reads the source of the function that `functools.wraps` points to."""
    function = getattr(function, "__func__", function)
    while hasattr(function, "__wrapped__") and is_users(function):
        if not only_delegates(partial(decorator_around, function), function):
            raise RuntimeError(
                f"TorchScript skips a decorator of {function.__qualname__}; "
                "move its code into the function"
            )
        function = function.__wrapped__


def module_around(module: torch.nn.Module, inner: Function) -> Function:
    stand_in: Function = copy.copy(module)
    vars(stand_in).update(forward=inner, _call_impl=inner)
    return stand_in


def decorator_around(wrapper: Any, inner: Function) -> Function:
    cells = wrapper.__closure__
    closure = [CellType(inner) if c.cell_contents is wrapper.__wrapped__ else c for c in cells]
    return FunctionType(
        wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, tuple(closure)
    )


class Opaque:
    """A value that can only be passed on."""

    def refuse(self, *_: object) -> NoReturn:
        raise TypeError("the value is used")

    __getattribute__ = __bool__ = __eq__ = __hash__ = refuse


def only_delegates(around: Callable[[Function], Function], function: Function) -> bool:
    """Whether a wrapper passes on the arguments and the result untouched, as one that logs does.

    `around` gives the wrapper with another function in place of this one.
    """
    result, calls = Opaque(), []

    def inner(*arguments: Any, **keywords: Any) -> Opaque:
        passed = [*map(id, arguments), *map(id, keywords.values())]
        calls.append((passed, torch.is_autocast_enabled("cpu")))
        return result

    try:
        given = [Opaque() for _ in inspect.signature(function).parameters]
        return around(inner)(*given) is result and calls == [([*map(id, given)], False)]
    except Exception:
        return False
