"""The values of translation, and element-wise arithmetic on them with PyTorch's type promotion.

A constant is a plain Python value: a number, None, a string, or a tuple, list or dictionary of
values. A value "of the run", which exists only when the model runs, is one of the classes here: the
Relay text that computes it, and what is known of it. All are immutable.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from baton._torch.emitter import Raises, Refused, current, quote, tuple_text
from baton._torch.sizes import Shape, Size, Unknown, broadcast, unknown

# Any of the above. ATen's schemas, not Python's types, say which an operator gets.
Value = Any

# A scalar type's number in TorchScript is its place here.
DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
BOOL_NUMBER = 11
# Complex tensors, which pairs.py describes.
PART_DTYPES = {"complex64": "float32", "complex128": "float64"}
AS_REAL = "use torch.view_as_real"
SUFFIXES = {"int32": "", "float32": "f"}
NUMBER_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "logical_and": "&&", "logical_or": "||"},
}


@dataclass(frozen=True)
class Scalar:
    """A Python bool, int or float of the run, with what is known of an int."""

    text: str
    kind: type
    size: Unknown | None = None  # it is this size
    below: Size | None = None  # it is less than this size, and not negative
    previous: Scalar | None = None  # it is this plus one

    def __bool__(self) -> bool:
        raise Refused("this argument must be a constant, but is known only when the model runs")


Number = bool | int | float | Scalar


@dataclass(frozen=True)
class Tensor:
    """The operators promote as PyTorch's do; `==` compares descriptions, not elements."""

    text: str
    dtype: str
    shape: Shape
    # The one element, where a trace has wrapped a size in a tensor to calculate with it.
    number: Number | None = None
    from_bools: bool = False  # `torch.tensor` made it from a list of bools
    # How it was made, which lets aten/subscripts.py join the steps of a read or a write.
    part: Part | None = field(default=None, compare=False, repr=False)
    permuted: Permuted | None = field(default=None, compare=False, repr=False)
    edit: Edit | None = field(default=None, compare=False, repr=False)
    is_written: bool = field(default=False, compare=False)  # the script changes it in place

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __add__(self, other: Operand) -> Tensor:
        return arithmetic("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return arithmetic("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return arithmetic("subtract", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return arithmetic("subtract", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return arithmetic("multiply", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return arithmetic("multiply", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return arithmetic("divide", self, other, float_dtype(result_dtype(self, other)))

    def __rtruediv__(self, other: Operand) -> Tensor:
        return arithmetic("divide", other, self, float_dtype(result_dtype(self, other)))

    def __neg__(self) -> Tensor:
        return unary("negative", self)

    def __lt__(self, other: Operand) -> Tensor:
        return compare("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return compare("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return compare("greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return compare("greater_equal", self, other)

    def __and__(self, other: Operand) -> Tensor:
        return arithmetic("logical_and", self, other, "bool")

    def __or__(self, other: Operand) -> Tensor:
        return arithmetic("logical_or", self, other, "bool")

    def __invert__(self) -> Tensor:
        return unary("logical_not", cast(self, "bool"))


Operand = Tensor | Number


# One for each axis: an int, a Scalar, a slice of those, or a tensor of indices. At most one of the
# tensors has a rank above 0.
Subscripts = tuple[Value, ...]


@dataclass(frozen=True)
class Part:
    """`whole[subscripts]`."""

    whole: Tensor
    subscripts: Subscripts


@dataclass(frozen=True)
class Permuted:
    """`source.permute(axes)`."""

    source: Tensor
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Edit:
    """A tensor with a value in place of a part of it, or added to that."""

    part: Part
    value: Tensor
    adds: bool


@dataclass(frozen=True)
class Cut:
    """How a tensor was cut into a list of pieces."""

    axis: int
    count: int | Scalar
    size: int | Scalar | None  # of each piece but the last; None if the pieces lack the axis


@dataclass(frozen=True)
class RunList:
    """A list whose length only the run knows. `item` is a type of types.py."""

    text: str
    item: Any
    # The tensor whose slices the items are, if that is known. Reading it makes no list.
    stacked: Tensor | None = None
    cut: Cut | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Option:
    """None or a value, as the run decides. `item` is a type of types.py."""

    text: str
    item: Any


def dtype_of(dtype: torch.dtype | int | str | None, default: str | None = None) -> str:
    """Relay's name for PyTorch's element type, which TorchScript gives as a number."""
    if dtype is None:
        return default or dtype_of(torch.get_default_dtype())
    if isinstance(dtype, Scalar):
        raise Refused("an element type must be a constant")
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, int) and 0 <= dtype < len(DTYPES):
        return DTYPES[dtype]
    if dtype == BOOL_NUMBER or name in (*DTYPES, "bool"):
        return "bool" if dtype == BOOL_NUMBER else name
    name = f"number {name}" if isinstance(dtype, int) else name
    raise Refused(f"Baton lacks the element type {name}; convert with .float()")


def kind_of(value: Operand) -> type:
    """bool, int or float."""
    if isinstance(value, Tensor):
        return bool if value.dtype == "bool" else float if is_float(value.dtype) else int
    if isinstance(value, Scalar):
        return value.kind
    if type(value) not in NUMBER_DTYPES:
        raise Refused(f"a tensor or a real number is needed here, not {type(value).__name__}")
    return type(value)


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


def float_dtype(dtype: str) -> str:
    return dtype if is_float(dtype) else dtype_of(None)


def result_dtype(*operands: Operand) -> str:
    """Scalar tensors count only if their kind is above the others', and numbers after them."""

    def example(operand: Operand) -> Any:
        if isinstance(operand, Tensor):
            return torch.empty((0,) if operand.rank else (), dtype=getattr(torch, operand.dtype))
        return kind_of(operand)(1)

    def weight(operand: Operand) -> int:
        return min(operand.rank, 1) if isinstance(operand, Tensor) else -1

    first, *others = sorted(operands, key=weight, reverse=True)
    result = example(first)
    for operand in others or [first]:
        shape = getattr(result, "shape", ())
        result = torch.empty(shape, dtype=torch.result_type(result, example(operand)))
    return dtype_of(result.dtype)


def literal(number: bool | int | float, dtype: str) -> str:
    if dtype == "bool":
        return str(bool(number))
    suffix = SUFFIXES.get(dtype, dtype[0] + str(np.dtype(dtype).itemsize * 8))
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return str(np.dtype(dtype).type(number)).removesuffix(".0") + suffix
    if not math.isfinite(number):
        raise Raises(f"{number} cannot be converted to {dtype}")
    return f"{np.array(int(number) % 2**64, 'uint64').astype(dtype)}{suffix}"


def type_text(dtype: str, shape: Sequence[Size | None]) -> str:
    if dtype in PART_DTYPES:
        return tuple_text([type_text(PART_DTYPES[dtype], shape)] * 2)
    sizes = ", ".join(str(size) if isinstance(size, int) else "?" for size in shape)
    return f"Tensor[({sizes}), {dtype}]" if shape else dtype


def attribute_text(value: object) -> str:
    if isinstance(value, Scalar | Tensor | Unknown | RunList | Option):
        raise Refused("this argument must be a constant, but is known only when the model runs")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(attribute_text, value))}]"
    if isinstance(value, float):
        return literal(value, "float64")
    return quote(value) if isinstance(value, str) else str(value)


def operand_text(operand: Value) -> str:
    """Of a value of the run, a sequence of them, a bool or an int. A string is Relay text."""
    if isinstance(operand, list | tuple):
        return tuple_text(map(operand_text, operand))
    if isinstance(operand, Tensor) and operand.dtype in PART_DTYPES:
        raise Refused(f"Baton cannot do this with a complex tensor; {AS_REAL}")
    return str(operand if isinstance(operand, str | int) else operand.text)


def call_text(name: str, *operands: Value, **attributes: object) -> str:
    """None leaves an attribute out."""
    texts = list(map(operand_text, operands))
    texts += [f"{key}={attribute_text(v)}" for key, v in attributes.items() if v is not None]
    return f"{name}({', '.join(texts)})"


def op(
    name: str, operands: Sequence[Value], dtype: str, shape: Sequence[Size], /, **attributes: object
) -> Tensor:
    """Emits a Relay operator whose result has this element type and shape."""
    # The checker cannot see the sizes inside an operand.
    tells_more = name.startswith("dyn.") and any(isinstance(size, int) for size in shape)
    annotation = type_text(dtype, shape) if tells_more else None
    text = current().let(call_text(name, *operands, **attributes), annotation)
    return Tensor(text, dtype, tuple(shape))


def op_tuple(name: str, operands: Sequence[Value], dtype: str, *shapes: Shape) -> list[Tensor]:
    """Emits a call that gives a tuple of tensors of these shapes."""
    texts = current().let_fields(call_text(name, *operands), len(shapes))
    return [Tensor(text, dtype, shape) for text, shape in zip(texts, shapes, strict=True)]


def cast(value: Operand, dtype: str) -> Tensor:
    """Also makes a number a tensor of rank 0."""
    if isinstance(value, Scalar):
        value = Tensor(value.text, NUMBER_DTYPES[value.kind], ())
    if not isinstance(value, Tensor):
        kind_of(value)
        return Tensor(literal(value, dtype), dtype, ())
    if is_float(value.dtype) and dtype in ("uint8", "int8", "int16"):
        value = cast(value, "int64")  # PyTorch wraps around, where Relay would saturate
    return value if value.dtype == dtype else op("cast", [value], dtype, value.shape, dtype=dtype)


def as_float(value: Tensor) -> Tensor:
    return cast(value, float_dtype(value.dtype))


def unary(name: str, value: Tensor, **attributes: object) -> Tensor:
    return op(name, [value], value.dtype, value.shape, **attributes)


def binary(name: str, a: Tensor, b: Tensor, dtype: str) -> Tensor:
    shape = broadcast(a.shape, b.shape)
    if name not in INFIX:
        return op(name, [a, b], dtype, shape)
    return Tensor(current().let(f"{a.text} {INFIX[name]} {b.text}", is_infix=True), dtype, shape)


def arithmetic(name: str, a: Operand, b: Operand, dtype: str | None = None) -> Tensor:
    """Calculates in `dtype`, which by default is the promoted type."""
    dtype = dtype or result_dtype(a, b)
    return binary(name, cast(a, dtype), cast(b, dtype), dtype)


def compare(name: str, a: Operand, b: Operand) -> Tensor:
    dtype = result_dtype(a, b)
    return binary(name, cast(a, dtype), cast(b, dtype), "bool")


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    dtype = result_dtype(a, b)
    operands = [cast(condition, "bool"), cast(a, dtype), cast(b, dtype)]
    return op("where", operands, dtype, broadcast(*(operand.shape for operand in operands)))


def as_number(value: Tensor) -> Value:
    """Of a tensor of rank 0."""
    if value.number is not None:
        return value.number
    kind = kind_of(value)
    return Scalar(cast(value, NUMBER_DTYPES[kind]).text, kind)


def size_of(value: Tensor, axis: int) -> int | Scalar:
    size = value.shape[axis]
    if isinstance(size, int):
        return size
    text = f"{value.text}.0" if value.dtype in PART_DTYPES else value.text
    return Scalar(current().let(f'shape_of({text}, dtype="int64")[{axis}]'), int, size)


def sizes_of(value: Tensor) -> list[int | Scalar]:
    return [size_of(value, axis) for axis in range(value.rank)]


def as_size(number: int | Scalar) -> Size:
    return number if isinstance(number, int) else number.size or unknown()


def vector(numbers: Sequence[Number], dtype: str = "int64") -> Tensor:
    """Of at least one number."""
    texts = ", ".join(cast(number, dtype).text for number in numbers)
    return Tensor(current().let(f"[{texts}]"), dtype, (len(numbers),))


def require(condition: Operand, message: str) -> None:
    """Makes it a fault of the run if the condition, a bool of rank 0, does not hold."""
    if isinstance(condition, Scalar | Tensor):
        current().effect(call_text("assert", condition, message=message))
    elif not condition:
        raise Raises(message)
