"""Arithmetic, comparisons and mathematical functions, of tensors and of Python's numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from baton._torch.aten.reduce import reduction
from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate, convert, negate
from baton._torch.promotion import Promotion
from baton._torch.sizes import constant
from baton._torch.table import arithmetic_row, layer_row, row
from baton._torch.values import (
    Number,
    Operand,
    Scalar,
    Tensor,
    Value,
    arithmetic,
    as_float,
    as_number,
    cast,
    compare,
    float_dtype,
    is_float,
    kind_of,
    op,
    result_dtype,
    unary,
    where,
)

Unary = Callable[[Tensor], Tensor]

float_row = partial(row, promotion=Promotion.FLOAT)
factor_row = partial(row, promotion=Promotion.FACTOR)


def combine(name: str, a: Value, b: Value) -> Value:
    """Relay's binary operator. Numbers give a number, and so do sizes that a trace has wrapped."""
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return calculate(name, a, b)
    left, right = (x.number if isinstance(x, Tensor) else x for x in (a, b))
    if left is not None and right is not None and {kind_of(left), kind_of(right)} == {int}:
        return wrapped(calculate(name, left, right))
    return arithmetic(name, a, b)


@row("prim::NumToTensor")
def wrapped(number: Number) -> Tensor:
    dtype = "float64" if kind_of(number) is float else result_dtype(number)
    return Tensor(cast(number, dtype).text, dtype, (), number)


def scaled(x: Operand, alpha: Number) -> Value:
    return x if alpha == 1 else combine("multiply", x, alpha)


def plus(name: str, a: Operand, b: Operand, factor: Number) -> Value:
    """Adds or subtracts a multiple of `b`. The factor does not change the result's type."""
    if factor == 1:
        return combine(name, a, b)
    dtype = result_dtype(a, b)
    return arithmetic(name, a, arithmetic("multiply", b, factor, dtype), dtype)


@arithmetic_row("add")
def add(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return plus("add", a, b, scaled(scale, alpha))


@arithmetic_row("sub", "subtract")
def subtract(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return plus("subtract", a, b, scaled(scale, alpha))


@arithmetic_row("rsub")
def subtract_from(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return subtract(b, a, scale, alpha=alpha)


@factor_row("div", "divide", "true_divide")
def divide(a: Value, b: Value, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(a, b)
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return calculate("divide", a, b)
    if rounding_mode is None:
        return a / b
    if is_size(a) and is_size(b):
        return floor_divide(a, b)
    quotient = arithmetic("divide", a, b)
    return unary("trunc", quotient) if is_float(quotient.dtype) else quotient


def is_size(x: Value) -> bool:
    number = x.number if isinstance(x, Tensor) else x
    return bool(number.size) if isinstance(number, Scalar) else type(number) is int and number >= 0


@factor_row("floor_divide", "floordiv")
def floor_divide(a: Value, b: Value) -> Value:
    if float not in (kind_of(a), kind_of(b)) or Tensor not in (type(a), type(b)):
        return combine("floor_divide", a, b)
    # As in Python, 1 // 0.1 is 9: the remainder is exact, where the quotient would round up to 10.
    rest = arithmetic("mod", a, b)
    steps_down = ((rest < 0) & compare("greater", b, 0)) | ((rest > 0) & compare("less", b, 0))
    exact = unary("round", (a - rest) / b) - cast(steps_down, rest.dtype)
    exact = where(compare("equal", exact, 0), a / b * 0, exact)  # with the quotient's sign
    return where(compare("equal", b, 0), a / b, exact)


@arithmetic_row("pow")
def power(a: Value, b: Value) -> Value:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return calculate("power", convert(a, float), b)
    if isinstance(b, int | float) and b in (0.5, 2, 3):
        a = cast(a, result_dtype(a, b))
        return unary("sqrt", a) if b == 0.5 else a * a if b == 2 else a * a * a
    if isinstance(b, int) and b < 0 and kind_of(a) is not float:
        raise Raises("integers to negative integer powers are not allowed")
    return arithmetic("power", a, b)


factor_row("mul", "multiply")(partial(combine, "multiply"))
row("remainder")(partial(combine, "floor_mod"))
row("maximum", "max.other")(partial(combine, "maximum"))
row("minimum", "min.other")(partial(combine, "minimum"))
row("__lshift__", "bitwise_left_shift")(partial(combine, "left_shift"))
row("__rshift__", "bitwise_right_shift")(partial(combine, "right_shift"))


def extreme(name: str, *operands: Value) -> Value:
    """Python's max or min, of two numbers or of a list."""
    numbers = operands[0] if len(operands) == 1 else operands
    if not isinstance(numbers, list | tuple):
        raise Refused(f"the {name} of a list needs its length to be known before the model runs")
    if not numbers:
        raise Raises(f"an empty list has no {name}")
    return reduce(partial(calculate, name), numbers)


row("prim::max")(partial(extreme, "maximum"))
row("prim::min")(partial(extreme, "minimum"))


def comparison(name: str, a: Value, b: Value) -> Value:
    return compare(name, a, b) if Tensor in (type(a), type(b)) else calculate(name, a, b)


for short, long in {"lt": "less", "le": "less_equal", "ne": "not_equal"}.items():
    row(short, long)(partial(comparison, long))
for short, long in {"gt": "greater", "ge": "greater_equal"}.items():
    row(short, long)(partial(comparison, long))
row("eq")(partial(comparison, "equal"))


def bitwise(word: str, a: Value, b: Value) -> Value:
    if kind_of(a) is not bool or kind_of(b) is not bool:
        return combine(f"bitwise_{word}", a, b)
    return comparison("not_equal", a, b) if word == "xor" else combine(f"logical_{word}", a, b)


def logical(word: str, a: Tensor, b: Tensor) -> Tensor:
    return arithmetic(f"logical_{word}", a, b, "bool")


for word in ("and", "or", "xor"):
    row(f"__{word}__", f"bitwise_{word}")(partial(bitwise, word))
    row(f"logical_{word}")(partial(logical, word))
row("logical_not")(Tensor.__invert__)
row("__not__")(negate)


@row("bitwise_not")
def bitwise_not(x: Tensor) -> Tensor:
    return ~x if x.dtype == "bool" else unary("bitwise_not", x)


@row("neg", "negative")
def negative(x: Value) -> Value:
    return -x if not isinstance(x, Scalar) else as_number(-wrapped(x))


@row("abs", "absolute", "prim::abs")
def absolute(x: Value) -> Value:
    if isinstance(x, Scalar):
        return as_number(unary("abs", wrapped(x)))
    return unary("abs", x) if isinstance(x, Tensor) else abs(x)


def real_function(on_tensor: Unary, on_number: Callable[[float], Value] | None, x: Value) -> Value:
    if isinstance(x, Tensor):
        return on_tensor(as_float(x))
    if on_number is not None and not isinstance(x, Scalar):
        try:
            return on_number(x)
        except (ValueError, OverflowError):
            pass  # TorchScript gives NaN or infinity, as the run will
    return as_number(on_tensor(cast(x, "float64")))


log1p, expm1 = partial(unary, "log1p"), partial(unary, "expm1")


def is_nan(x: Tensor) -> Tensor:
    return op("isnan", [x], "bool", x.shape)


def is_negative(x: Tensor) -> Tensor:
    """As -0.0 is too."""
    return (x < 0) | (1 / x < 0)


FUNCTIONS: dict[str, Unary] = {
    **{name: partial(unary, name) for name in ("exp", "log", "sqrt", "rsqrt", "erf", "sigmoid")},
    **{name: partial(unary, name) for name in ("log1p", "expm1", "log2", "log10", "erfc")},
    **{
        f"{arc}{name}{hyperbolic}": partial(unary, f"{arc}{name}{hyperbolic}")
        for arc in ("", "a")
        for name in ("sin", "cos", "tan")
        for hyperbolic in ("", "h")
    },
    "fabs": partial(unary, "abs"),
    **{
        f"arc{name}": partial(unary, f"a{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "special_expit": partial(unary, "sigmoid"),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "sinc": lambda x: where(compare("equal", x, 0), 1, unary("sin", x * math.pi) / (x * math.pi)),
    "isposinf": lambda x: compare("equal", x, math.inf),
    "isneginf": lambda x: compare("equal", x, -math.inf),
    "signbit": is_negative,
    "exp2": lambda x: arithmetic("power", 2, x),
    "reciprocal": lambda x: 1 / x,
    "frac": lambda x: x - unary("trunc", x),
    "isnan": is_nan,
    "isinf": lambda x: compare("equal", unary("abs", x), math.inf),
    "isfinite": lambda x: unary("abs", x) < math.inf,
}
for word, function in FUNCTIONS.items():
    float_row(word)(partial(real_function, function, getattr(math, word, None)))


def round_to_even(x: Tensor) -> Tensor:
    """Relay's `round` takes halves away from zero."""
    is_half = compare("equal", unary("abs", x - unary("trunc", x)), 0.5)
    return where(is_half, unary("round", x * 0.5) * 2, unary("round", x))


@layer_row("round")
def round_(x: Value, *, decimals: int = 0) -> Value:
    if not isinstance(x, Tensor):
        return real_function(round_to_even, lambda number: float(round(number)), x)
    if not is_float(x.dtype):
        return x
    scale = 10.0 ** abs(constant(decimals, "the number of decimals"))
    if decimals < 0:
        return round_to_even(x / scale) * scale
    return round_to_even(x * scale) / scale if decimals else round_to_even(x)


def whole(name: str, x: Value) -> Value:
    if isinstance(x, Tensor):
        return unary(name, x) if is_float(x.dtype) else x
    return convert(real_function(partial(unary, name), getattr(math, name), x), int)


for word in ("floor", "ceil", "trunc"):
    row(word)(partial(whole, word))


@row("sign", "sgn")
def sign(x: Tensor) -> Tensor:
    return x if x.dtype == "bool" else cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


@row("square")
def square(x: Tensor) -> Value:
    return power(x, 2)


@row("clamp", "clip")
def clamp(x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    dtype = result_dtype(x, *(bound for bound in (low, high) if bound is not None))
    x = cast(x, dtype)
    for name, bound in (("maximum", low), ("minimum", high)):
        x = x if bound is None else arithmetic(name, x, within_range(bound, dtype), dtype)
    return x


def within_range(bound: Operand, dtype: str) -> Value:
    """A bound that is beyond the range of an integer type does not wrap around."""
    if isinstance(bound, Tensor) or is_float(dtype) or dtype in ("bool", "int64"):
        return bound
    limits = np.iinfo(dtype)
    return calculate("minimum", calculate("maximum", bound, limits.min), limits.max)


row("clamp_min")(lambda x, low: clamp(x, low))
row("clamp_max")(lambda x, high: clamp(x, None, high))
row("where")(where)


@arithmetic_row("lerp")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Measures from the nearer end, so that both ends are exact."""
    gap, weight = end - start, cast(weight, start.dtype)
    return where(unary("abs", weight) < 0.5, start + gap * weight, end - gap * (1 - weight))


@arithmetic_row("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Number = 1) -> Value:
    return add(x, a * b, value)


@arithmetic_row("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Number = 1) -> Value:
    return add(x, a / b, value)


def real_binary(name: str, a: Value, b: Value) -> Value:
    if Tensor in (type(a), type(b)):
        return arithmetic(name, a, b)
    return as_number(arithmetic(name, a, b, "float64"))


float_row("atan2", "arctan2")(partial(real_binary, "atan2"))
float_row("hypot")(partial(real_binary, "hypot"))
row("fmod")(partial(real_binary, "mod"))


@row("copysign")
def copysign(x: Tensor, sign: Operand) -> Tensor:
    dtype = float_dtype(result_dtype(x, sign))
    size = unary("abs", cast(x, dtype))
    return where(is_negative(cast(sign, dtype)), -size, size)


@row("heaviside")
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return where(compare("equal", x, 0), at_zero, x > 0)


@float_row("xlogy")
def xlogy(x: Operand, y: Operand) -> Tensor:
    dtype = float_dtype(result_dtype(x, y))
    x, y = cast(x, dtype), cast(y, dtype)
    return where(compare("equal", x, 0) & ~is_nan(y), 0, x * unary("log", y))


def ignoring_nan(name: str, a: Tensor, b: Tensor) -> Tensor:
    a_is_nan, b_is_nan = compare("not_equal", a, a), compare("not_equal", b, b)
    return where(a_is_nan, b, where(b_is_nan, a, arithmetic(name, a, b)))


row("fmax")(partial(ignoring_nan, "maximum"))
row("fmin")(partial(ignoring_nan, "minimum"))
row("divmod")(lambda a, b: (floor_divide(a, b), combine("floor_mod", a, b)))


@float_row("logaddexp")
def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = where(compare("equal", a, b), 0, -unary("abs", a - b))
    return arithmetic("maximum", a, b) + log1p(unary("exp", gap))


@float_row("logit")
def logit(x: Tensor, eps: Number | None = None) -> Tensor:
    if eps is not None:
        low = cast(eps, x.dtype)
        x = where(low < 0, x, where(x < low, low, where(x > 1 - low, 1 - low, x)))
    return unary("log", x / (1 - x))


@row("nan_to_num")
def nan_to_num(x: Tensor, nan: Value, posinf: Value, neginf: Value) -> Tensor:
    if not is_float(x.dtype):
        return x
    largest = float(np.finfo(x.dtype).max)
    x = where(compare("equal", x, math.inf), largest if posinf is None else posinf, x)
    x = where(compare("equal", x, -math.inf), -largest if neginf is None else neginf, x)
    return where(is_nan(x), 0 if nan is None else nan, x)


@row("isclose")
def isclose(a: Tensor, b: Tensor, rtol: Number, atol: Number, equal_nan: Number) -> Tensor:
    are_equal, a, b = compare("equal", a, b), as_float(a), as_float(b)
    gap = unary("abs", a - b)
    close = are_equal | ((gap < math.inf) & (gap <= unary("abs", b) * rtol + atol))
    return close if equal_nan is False else close | (is_nan(a) & is_nan(b) & equal_nan)


@row("allclose")
def allclose(a: Tensor, b: Tensor, *tolerances: Number) -> Value:
    return as_number(reduction("all", isclose(a, b, *tolerances)))
