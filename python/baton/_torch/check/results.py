"""Lines up two results of a call, and measures how far apart they are."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

# By the bytes of a float, the relative difference that needs no explanation.
TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-8}


@dataclasses.dataclass(frozen=True)
class Output:
    """A tensor or a number in a result."""

    path: str
    array: NDArray[Any]
    is_number: bool  # one of Python's, whose type is not compared

    def fits(self, other: Output) -> bool:
        is_same_type = self.is_number or self.array.dtype == other.array.dtype
        return is_same_type and self.array.shape == other.array.shape

    def type_text(self) -> str:
        return f"{self.array.dtype} of shape {self.array.shape}"

    def distances(self, other: Output) -> NDArray[Any]:
        """For each element. A NaN is equal to a NaN, and infinitely far from all else."""
        a, b = self.array, other.array
        with np.errstate(all="ignore"):
            apart = np.abs(a.astype(np.float64) - b.astype(np.float64))
        if a.dtype.kind != "f" and b.dtype.kind != "f":
            apart = np.maximum(apart, 1)  # large integers may round to the same float
        is_same = (a == b) | ((a != a) & (b != b))
        return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))

    def errors(self, other: Output) -> NDArray[Any]:
        """The distances, with 0 for those that are within the tolerance."""
        distances = self.distances(other)
        if self.array.dtype.kind != "f" or not self.array.size:
            return distances
        # A Python float has often been a float32.
        tolerance = TOLERANCES[4 if self.is_number else self.array.itemsize]
        sizes = np.abs(np.nan_to_num(self.array.astype(np.float64), posinf=0, neginf=0))
        allowed = tolerance * sizes + tolerance * (np.median(sizes) / 10 + 0.01)
        return np.where(distances <= allowed, 0, distances)


def outputs_of(value: Any, path: str = "result") -> Iterator[Output]:
    """In the same order for PyTorch's result and for Baton's, which has plainer containers."""
    if isinstance(value, torch.Tensor):
        yield Output(path, value.numpy(force=True), False)
    elif isinstance(value, np.ndarray):
        yield Output(path, value, False)
    elif isinstance(value, bool | int | float | np.generic):
        # An int beyond 64 bits would make an array of objects.
        is_huge = isinstance(value, int) and abs(value) >= 2**63
        yield Output(path, np.array(np.inf if is_huge else value), True)
    elif value is not None:
        for step, part in parts_of(value):
            yield from outputs_of(part, path + step)


def parts_of(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", value[key]) for key in sorted(value, key=str)]
    if hasattr(value, "_fields"):
        return [(f".{name}", getattr(value, name)) for name in value._fields]
    if isinstance(value, tuple | list):
        return [(f"[{index}]", part) for index, part in enumerate(value)]
    if type(value) in pytree.SUPPORTED_NODES:
        return parts_of(pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)[0])
    # Baton gives an object as a dictionary. This raises for what is no such object, as a dtype.
    return [(f".{name}", part) for name, part in sorted(vars(value).items())]
