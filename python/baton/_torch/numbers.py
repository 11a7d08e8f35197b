"""Python's arithmetic on bools, ints and floats: at once if they are known, or else in the run."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from baton._torch.emitter import Raises
from baton._torch.sizes import Size, Unknown, product, quotient
from baton._torch.values import (
    NUMBER_DTYPES,
    Number,
    Scalar,
    Value,
    as_number,
    binary,
    cast,
    kind_of,
)

# By Relay's names.
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
OPERATIONS: dict[str, Callable[[Any, Any], Any]] = COMPARISONS | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "floor_mod": operator.mod,
    "power": operator.pow,
    "minimum": min,
    "maximum": max,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
}
# With this on the right, an operation on ints or bools gives its left operand.
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1}


def calculate(name: str, a: Number, b: Number) -> Value:
    """`name` is a key of OPERATIONS."""
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        try:
            return OPERATIONS[name](a, b)
        except (ArithmeticError, ValueError) as error:
            raise Raises(str(error)) from None
    if name in ("add", "multiply", "logical_and", "logical_or") and not isinstance(a, Scalar):
        a, b = b, a
    if name.startswith("logical") and not isinstance(b, Scalar):
        return a if bool(b) == (name == "logical_and") else bool(b)
    kinds = {kind_of(a), kind_of(b)}
    if kinds == {int} and NEUTRAL.get(name) == b:
        return a
    if kinds == {int} and name in COMPARISONS and are_equal(a, b):
        return OPERATIONS[name](0, 0)
    size = size_of_result(name, a, b) if kinds == {int} else None
    if isinstance(size, int):
        return size
    kind = float if float in kinds or name == "divide" else int if int in kinds else bool
    dtype = NUMBER_DTYPES[kind]
    result = binary(name, cast(a, dtype), cast(b, dtype), "bool" if name in COMPARISONS else dtype)
    number = as_number(result)
    assert isinstance(number, Scalar)
    is_next = name == "add" and kinds == {int} and b == 1
    return replace(number, size=size, previous=a if is_next and isinstance(a, Scalar) else None)


def are_equal(a: Number, b: Number) -> bool:
    """Whether they are known to be equal before the model runs."""
    are_sizes = isinstance(a, Scalar) and isinstance(b, Scalar) and a.size and a.size == b.size
    return a == b or bool(are_sizes)


def size_of_result(name: str, a: Number, b: Number) -> Size | None:
    """Keeps track of products and exact quotients of sizes."""
    left, right = (n.size if isinstance(n, Scalar) else int(n) if n >= 0 else None for n in (a, b))
    if left is None or right is None:
        return None
    if name == "multiply":
        return product([left, right])
    return quotient(left, right) if name == "floor_divide" and isinstance(left, Unknown) else None


def convert(number: Number, kind: type) -> Value:
    """bool(number), int(number) or float(number)."""
    if isinstance(number, Scalar):
        return number if number.kind is kind else as_number(cast(number, NUMBER_DTYPES[kind]))
    try:
        return kind(number)
    except (OverflowError, ValueError) as error:
        raise Raises(str(error)) from None


def negate(condition: Number) -> Value:
    return as_number(~cast(condition, "bool")) if isinstance(condition, Scalar) else not condition
