"""The element type that a row calculates in, which is settled here before the row is called.

A row may take several steps where PyTorch has one kernel. Its operands are therefore promoted
first, and float16 is widened to float32 and rounded once, at the end:

    addcmul(x, a, b)  ->  cast(cast(x, float32) + cast(a, float32) * cast(b, float32), float16)
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial

from baton._torch.types import leaves, map_leaves
from baton._torch.values import (
    Number,
    Tensor,
    Value,
    cast,
    dtype_of,
    float_dtype,
    is_float,
    result_dtype,
)

Arguments = dict[str, Value]  # by their names in the schema
# A number in one of these is an operand. In any other, as in `alpha`, it keeps its precision.
OPERAND_NAMES = ("self", "other")


class Promotion(Enum):
    # The row moves, picks or compares elements, or is a single Relay operator.
    NONE = auto()
    # The result has the type of the first operand, or the one that `dtype` names.
    FIRST = auto()
    # As FIRST, but the results after the first are statistics, which stay in float32.
    STATISTICS = auto()
    # Every operand is converted to their common type.
    COMMON = auto()
    # As COMMON, but integers are converted to the default dtype.
    FLOAT = auto()
    # As COMMON for floats, but a factor or divisor of rank 0 is not rounded to float16.
    FACTOR = auto()


def promoted_call(
    promotion: Promotion, call: Callable[[Arguments], Value], arguments: Arguments
) -> Value:
    if promotion is Promotion.NONE or not any(isinstance(x, Tensor) for x in leaves(arguments)):
        return call(arguments)
    if promotion in (Promotion.FIRST, Promotion.STATISTICS):
        dtype, arguments = like_first(arguments)
    else:
        dtype, arguments = in_common(promotion, arguments)
    if dtype != "float16":
        return call(arguments)
    result = call(map_leaves(widened, arguments))
    # PyTorch also leaves the statistics in float32 if a layer's weights are.
    is_mixed = any(isinstance(x, Tensor) and x.dtype == "float32" for x in leaves(arguments))
    if promotion is Promotion.STATISTICS or (is_mixed and isinstance(result, tuple)):
        return rounded(result[0]), *result[1:]
    return map_leaves(rounded, result)


def like_first(arguments: Arguments) -> tuple[str, Arguments]:
    first = next(x for x in leaves(arguments) if isinstance(x, Tensor))
    if arguments.get("dtype") is None:
        return first.dtype, arguments
    dtype = dtype_of(arguments["dtype"])
    wide = "float32" if dtype == "float16" else dtype
    return dtype, arguments | {"self": cast(first, dtype), "dtype": wide}


def in_common(promotion: Promotion, arguments: Arguments) -> tuple[str, Arguments]:
    operands = {
        name: x
        for name, x in arguments.items()
        if isinstance(x, Tensor) or (name in OPERAND_NAMES and isinstance(x, Number))
    }
    dtype = result_dtype(*operands.values())
    dtype = float_dtype(dtype) if promotion is Promotion.FLOAT else dtype
    if promotion is Promotion.FACTOR and not is_float(dtype):
        return dtype, arguments

    def converted(name: str, x: Value) -> Value:
        if dtype != "float16":
            return cast(x, dtype) if isinstance(x, Tensor) else x
        is_factor = promotion is Promotion.FACTOR and name == "other" and not getattr(x, "rank", 0)
        return cast(x, "float32" if is_factor else dtype)

    return dtype, arguments | {name: converted(name, x) for name, x in operands.items()}


def retyped(old: str, new: str, x: Value) -> Value:
    return cast(x, new) if isinstance(x, Tensor) and x.dtype == old else x


widened = partial(retyped, "float16", "float32")
rounded = partial(retyped, "float32", "float16")
