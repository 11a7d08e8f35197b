"""A module in bfloat16 is imported in float32, with its weights still stored in 16 bits."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree


def is_bfloat16(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16


def holds_bfloat16(module: object) -> bool:
    return isinstance(module, torch.nn.Module) and any(map(is_bfloat16, module.parameters()))


def widened(value: Any) -> Any:
    return value.float() if is_bfloat16(value) else value


def in_float32(value: Any) -> Any:
    """A copy of a module, or of examples."""
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value)._apply(widened)
    return pytree.tree_map(widened, value)


def wider_weights(arrays: Mapping[str, NDArray[Any]]) -> list[str]:
    """The names of those that bfloat16 would round, or that are not finite."""
    return [
        name
        for name, array in arrays.items()
        if array.dtype != np.float32
        or (array.view(np.uint32) & 0xFFFF).any()
        or not np.isfinite(array).all()
    ]
