"""Finds how far a module's results move for reasons that make neither of them wrong.

The module runs again while the operands of each operator are moved by about a rounding error. That
shows the effect of cancellation, of a chaotic recurrence, and of a near tie before an `argmax` or a
branch. Each run also has other random numbers, and puts equal elements in another order.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from baton._torch.check.results import Output, outputs_of
from baton._torch.eager import Eager

aten = torch.ops.aten
RUNS = 12
# The relative size of the noise. Half precision is computed in float32, and rounded once.
NOISE = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-6, torch.float64: 2e-15}
# Their results have no defined value, and Baton's are zeros.
UNINITIALISED = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
# These give some of their operands' elements, or round them to whole numbers.
EXACT = {
    *(aten.clone, aten.copy_, aten.cat, aten.stack, aten.where, aten._to_copy, aten._unsafe_view),
    *(aten.index, aten.index_select, aten.gather, aten.embedding, aten.masked_fill, aten.repeat),
    *(aten.max, aten.min, aten.amax, aten.amin, aten.maximum, aten.minimum, aten.clamp, aten.relu),
    *(aten.abs, aten.neg, aten.floor, aten.ceil, aten.round, aten.trunc, aten.sign),
}


class Plain(TorchDispatchMode):
    """Counts the operators, and fills uninitialised tensors as Baton does."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        result = self.apply(operator, args, kwargs or {})
        return result.zero_() if family_of(operator) in UNINITIALISED else result

    def apply(self, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        return operator(*arguments, **keywords)


class Noisy(Plain):
    """It stops after `limit` operators, since with noise a loop may never converge."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def apply(self, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self.count > self.limit:
            raise TimeoutError
        family = family_of(operator)
        if family in (aten.sort, aten.topk) and not keywords.get("stable"):
            return with_ties_shuffled(operator, arguments, keywords)
        if family in EXACT or getattr(operator, "is_view", False):
            return operator(*arguments, **keywords)
        if family is not None and operator._schema.is_mutable:
            if torch.Tag.pointwise in operator.tags and "out" not in keywords:
                arguments[0].copy_(perturbed(arguments[0]))
            return operator(arguments[0], *pytree.tree_map(perturbed, arguments[1:]), **keywords)
        result = operator(*arguments, **keywords)
        if not any(map(is_float, pytree.tree_leaves(result))):
            return result
        return operator(*pytree.tree_map(perturbed, arguments), **keywords)


def family_of(operator: Any) -> Any:
    """None for a higher-order operator."""
    return getattr(operator, "overloadpacket", None)


def is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in NOISE


def perturbed(value: Any) -> Any:
    """Some of the noise is common to all elements, or it would average out of a long sum."""
    if not is_float(value):
        return value
    noise = torch.randn_like(value, dtype=torch.float64) + torch.randn((), dtype=torch.float64)
    return (value * (1 + NOISE[value.dtype] * noise)).to(value.dtype)


def with_ties_shuffled(operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    x, *rest = arguments
    if not x.ndim or "values" in keywords:
        return operator(*arguments, **keywords)
    names = (argument.name for argument in operator._schema.arguments)
    axis = {**dict(zip(names, arguments, strict=False)), **keywords}.get("dim", -1)
    order = torch.randperm(x.size(axis))
    values, indices = operator(x.index_select(axis, order), *rest, **keywords)
    return values, order[indices]


@contextmanager
def seeded(seed: int, mode: Plain, _: Any) -> Iterator[None]:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    with mode:
        yield


def other_results(eager: Eager, count: int) -> Iterator[list[Output] | None]:
    """Of a module that runs `count` operators. None stands for a run that failed."""
    for seed in range(RUNS):
        observer = partial(seeded, seed, Noisy(10 * count + 1000))
        try:
            yield list(outputs_of(eager.run(observer)))
        except Exception:
            yield None
