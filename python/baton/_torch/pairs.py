"""Complex tensors. Each is a Relay tuple of its real and imaginary parts.

Only the functions in `ON_COMPLEX` take one apart. An operator that has none there is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from baton._torch.emitter import Raises, current
from baton._torch.types import TensorType, leaves
from baton._torch.values import PART_DTYPES, RunList, Tensor, Value

Function = TypeVar("Function", bound=Callable[..., Any])

# By the name of an operator. Each takes the operator's row, and then the row's arguments.
ON_COMPLEX: dict[str, Callable[..., Value]] = {}


def on_complex(*names: str) -> Callable[[Function], Function]:
    def declare(translate: Function) -> Function:
        ON_COMPLEX.update(dict.fromkeys(names, translate))
        return translate

    return declare


def is_complex(value: Value) -> bool:
    """Also of a list of complex tensors."""
    value = value.item if isinstance(value, RunList) else value
    return isinstance(value, Tensor | TensorType) and value.dtype in PART_DTYPES


def holds_complex(value: Value) -> bool:
    return any(map(is_complex, leaves(value)))


def pair(real: Tensor, imaginary: Tensor) -> Tensor:
    """The parts have one shape and one element type."""
    for dtype, part_dtype in PART_DTYPES.items():
        if real.dtype == imaginary.dtype == part_dtype:
            return Tensor(current().let(f"({real.text}, {imaginary.text})"), dtype, real.shape)
    raise Raises(f"a complex tensor is two of float32 or of float64, not {real.dtype}")


def part_of(value: Value, field: int) -> Value:
    """Of a complex tensor, or of each in a list."""
    if isinstance(value, RunList):
        text = current().let(f"@map(fn (%pair) {{ %pair.{field} }}, {value.text})")
        return RunList(text, replace(value.item, dtype=PART_DTYPES[value.item.dtype]))
    return Tensor(current().let(f"{value.text}.{field}"), PART_DTYPES[value.dtype], value.shape)
