"""Python's side of values: constructors, and whatever is not yet an array that C can read."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Data:
    """A value of a data type: `Data("Leaf", x)`, `Data("Node", left, right)`."""

    __module__ = "baton"
    __slots__ = __match_args__ = ("constructor", "fields")

    def __init__(self, constructor: str, /, *fields: Any) -> None:
        self.constructor = constructor
        self.fields = fields

    def __repr__(self) -> str:
        return f"Data({', '.join(map(repr, (self.constructor, *self.fields)))})"

    def __eq__(self, other: object) -> bool:
        return same(self, other) if isinstance(other, Data) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.constructor, *self.fields)


def same(first: Any, second: Any) -> bool:
    """Whether two values are equal, with arrays compared whole."""
    pairs = [(first, second)]
    while pairs:
        a, b = pairs.pop()
        if isinstance(a, Data) and isinstance(b, Data):
            if a.constructor != b.constructor:
                return False
            pairs.append((a.fields, b.fields))
        elif isinstance(a, tuple | list) and isinstance(b, tuple | list):
            if len(a) != len(b):
                return False
            pairs.extend(zip(a, b, strict=True))
        elif isinstance(a, Data) or isinstance(b, Data) or not np.array_equal(a, b):
            return False
    return True


class Misfit(Exception):
    """Says what a value is, and perhaps the cure. The caller adds the parameter and its type."""


NUMBERS = (int, float, list, tuple)
NUMPY = (np.ndarray, np.generic)


def plain_bounds() -> dict[tuple[type, object], tuple[float, float]]:
    """By a number's class and an element type, the values that need no closer look."""
    bounds: dict[tuple[type, object], tuple[float, float]] = {(bool, np.dtype(bool)): (0, 1)}
    for code in "bhilBHIL":
        bounds[int, np.dtype(code)] = np.iinfo(code).min, np.iinfo(code).max
    for code in "efd":
        most = float(np.finfo(code).max)
        bounds[int, np.dtype(code)] = bounds[float, np.dtype(code)] = -most, most
    return bounds


BOUNDS = plain_bounds()


def as_array(value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """An array of `dtype` in the machine's byte order. None stands for a type parameter.

    What has an element type of its own is never converted, since that would hide both a copy
    and a loss of precision. Python's numbers take the parameter's type if they fit.
    """
    bounds = BOUNDS.get((type(value), dtype))
    if bounds and bounds[0] <= value <= bounds[1]:
        return np.array(value, dtype)
    if isinstance(value, NUMBERS) and not isinstance(value, NUMPY):
        return from_numbers(value, dtype)
    array = view_as_array(value)
    if array.dtype is dtype and array.flags.c_contiguous:
        return array
    native = array.dtype.newbyteorder("=")
    if native.kind not in "biuf" or native.itemsize > 8:
        raise Misfit(f"holds {array.dtype.name}")
    if dtype is not None and native != dtype:
        cure = f".to(torch.{dtype})" if is_torch(value) else f'.astype("{dtype}")'
        raise Misfit(f"is {native} of shape {array.shape}", f"convert it with {cure}")
    # A stride that is no whole number of elements, as in a field of records, has no DLPack form.
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.astype(native, copy=not whole)


def is_torch(value: Any) -> bool:
    return hasattr(value, "requires_grad") and hasattr(value, "numpy")


def view_as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, NUMPY):
        if hasattr(value, "mask"):
            raise Misfit("is a masked array", "fill it with .filled(value)")
        return np.asarray(value)
    try:
        if is_torch(value):
            # DLPack refuses a tensor that requires a gradient, and misreads a negated view.
            return np.asarray(value.numpy(force=True))
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Misfit(f"is a {type(value).__name__} that cannot be read ({error})") from error
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError):
        raise Misfit("is None" if value is None else f"is a {type(value).__name__}") from None


# The kinds of element that each kind can stand for.
WIDENS_TO = {"b": "biuf", "i": "iuf", "u": "iuf", "f": "f"}
# The types that Relay gives its own literals.
LITERALS = {"b": np.bool_, "i": np.int32, "u": np.int32, "f": np.float32}


def from_numbers(value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """A number, or nested lists of them."""
    try:
        given = np.array(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Misfit(f"is a {type(value).__name__} that makes no array ({error})") from None
    if dtype is not None and given.dtype == dtype:
        return given
    kind = given.dtype.kind
    if kind in "fO" and given.size and (dtype is None or kind == "O" or dtype.kind != "f"):
        # numpy has no one type for all integers, and falls back on floats or objects.
        exact = np.array(value, object)
        if all(isinstance(item, int) for item in exact.flat):
            given, kind = exact, "i"
    if kind not in WIDENS_TO:
        raise Misfit("holds other things than numbers")
    if dtype is None:
        dtype = np.dtype(LITERALS[kind])
    if not given.size:
        return given.astype(dtype)
    if dtype.kind not in WIDENS_TO[kind]:
        raise Misfit(f"holds {given.dtype}" if given.ndim else f"is {value!r}")
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        ends = (given.min(), given.max()) if given.ndim else (value,)
        for end in ends:
            if not limits.min <= int(end) <= limits.max:
                raise Misfit(f"holds {end}, which does not fit {dtype}")
        return given.astype(dtype)
    try:
        with np.errstate(over="raise"):
            return given.astype(dtype)
    except (FloatingPointError, OverflowError):
        raise Misfit(f"holds a number that does not fit {dtype}") from None
