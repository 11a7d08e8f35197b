"""Arithmetic, comparisons and mathematical functions, of tensors and of Python's numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from baton._torch.aten.reduce import reduction
from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate, convert, negate
from baton._torch.sizes import constant
from baton._torch.table import row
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


@row("add")
def add(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return combine("add", a, scaled(scaled(b, scale), alpha))


@row("sub", "subtract")
def subtract(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return combine("subtract", a, scaled(scaled(b, scale), alpha))


@row("rsub")
def subtract_from(a: Operand, b: Operand, scale: Number = 1, *, alpha: Number = 1) -> Value:
    return subtract(b, a, scale, alpha=alpha)


@row("div", "divide", "true_divide")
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


@row("floor_divide", "floordiv")
def floor_divide(a: Value, b: Value) -> Value:
    if float not in (kind_of(a), kind_of(b)) or Tensor not in (type(a), type(b)):
        return combine("floor_divide", a, b)
    # As in Python, 1 // 0.1 is 9: the remainder is exact, where the quotient would round up to 10.
    rest = arithmetic("floor_mod", a, b)
    exact = unary("round", (a - rest) / b)
    return where(compare("equal", b, 0), a / b, exact)


@row("pow")
def power(a: Value, b: Value) -> Value:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return calculate("power", convert(a, float), b)
    if isinstance(b, int | float) and b in (0.5, 2, 3):
        a = cast(a, result_dtype(a, b))
        return unary("sqrt", a) if b == 0.5 else a * a if b == 2 else a * a * a
    if isinstance(b, int) and b < 0 and kind_of(a) is not float:
        raise Raises("integers to negative integer powers are not allowed")
    return arithmetic("power", a, b)


@row("fmod")
def fmod(a: Value, b: Value) -> Value:
    if Tensor in (type(a), type(b)):
        return arithmetic("mod", a, b)
    return as_number(arithmetic("mod", a, b, "float64"))


row("mul", "multiply")(partial(combine, "multiply"))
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


def log1p(x: Tensor) -> Tensor:
    """The quotient undoes the rounding of 1 + x."""
    near = x + 1
    exact = unary("log", near) * (x / (near - 1))
    return where(compare("equal", near, 1) | compare("equal", x, math.inf), x, exact)


def expm1(x: Tensor) -> Tensor:
    half = unary("tanh", x * 0.5)
    return where(unary("abs", x) < 0.5, 2 * half / (1 - half), unary("exp", x) - 1)


def is_nan(x: Tensor) -> Tensor:
    return op("isnan", [x], "bool", x.shape)


def is_negative(x: Tensor) -> Tensor:
    """As -0.0 is too."""
    return (x < 0) | (1 / x < 0)


FUNCTIONS: dict[str, Unary] = {
    **{name: partial(unary, name) for name in ("exp", "log", "sqrt", "rsqrt", "erf", "sigmoid")},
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
    "log1p": log1p,
    "expm1": expm1,
    "log2": lambda x: unary("log", x) / math.log(2),
    "log10": lambda x: unary("log", x) / math.log(10),
    "exp2": lambda x: arithmetic("power", 2, x),
    "erfc": lambda x: 1 - unary("erf", x),
    "reciprocal": lambda x: 1 / x,
    "frac": lambda x: x - unary("trunc", x),
    "isnan": is_nan,
    "isinf": lambda x: compare("equal", unary("abs", x), math.inf),
    "isfinite": lambda x: unary("abs", x) < math.inf,
}
for word, function in FUNCTIONS.items():
    row(word)(partial(real_function, function, getattr(math, word, None)))


def round_to_even(x: Tensor) -> Tensor:
    """Relay's `round` takes halves away from zero."""
    is_half = compare("equal", unary("abs", x - unary("trunc", x)), 0.5)
    return where(is_half, unary("round", x * 0.5) * 2, unary("round", x))


@row("round")
def round_(x: Value, *, decimals: int = 0) -> Value:
    if not isinstance(x, Tensor):
        return real_function(round_to_even, lambda number: float(round(number)), x)
    if not is_float(x.dtype):
        return x
    scale = 10.0 ** constant(decimals, "the number of decimals")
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
    x = x if low is None else arithmetic("maximum", x, low)
    return x if high is None else arithmetic("minimum", x, high)


row("clamp_min")(lambda x, low: clamp(x, low))
row("clamp_max")(lambda x, high: clamp(x, None, high))
row("where")(where)


@row("lerp")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return start + (end - start) * weight


@row("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Number = 1) -> Value:
    return add(x, a * b, value)


@row("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Number = 1) -> Value:
    return add(x, a / b, value)


@row("atan2", "arctan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    dtype = float_dtype(result_dtype(y, x))
    y, x = cast(y, dtype), cast(x, dtype)
    angle = where(compare("equal", y, 0), y, unary("atan", y / x))
    half_turn = where(is_negative(y), cast(-math.pi, dtype), math.pi)
    return where(is_negative(x), angle + half_turn, angle)


@row("copysign")
def copysign(x: Tensor, sign: Operand) -> Tensor:
    dtype = float_dtype(result_dtype(x, sign))
    size = unary("abs", cast(x, dtype))
    return where(is_negative(cast(sign, dtype)), -size, size)


@row("heaviside")
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return where(compare("equal", x, 0), at_zero, x > 0)


@row("xlogy")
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


@row("hypot")
def hypot(a: Tensor, b: Tensor) -> Tensor:
    wide_a, wide_b = cast(a, "float64"), cast(b, "float64")
    return cast(unary("sqrt", wide_a * wide_a + wide_b * wide_b), result_dtype(a, b))


@row("logaddexp")
def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = where(compare("equal", a, b), 0, -unary("abs", a - b))
    return arithmetic("maximum", a, b) + log1p(unary("exp", gap))


@row("logit")
def logit(x: Tensor, eps: Number | None = None) -> Tensor:
    x = as_float(x) if eps is None else clamp(as_float(x), eps, calculate("subtract", 1, eps))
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
    a, b = as_float(a), as_float(b)
    gap = unary("abs", a - b)
    close = compare("equal", a, b) | ((gap < math.inf) & (gap <= unary("abs", b) * rtol + atol))
    return close if equal_nan is False else close | (is_nan(a) & is_nan(b) & equal_nan)


@row("allclose")
def allclose(a: Tensor, b: Tensor, *tolerances: Number) -> Value:
    return as_number(reduction("all", isclose(a, b, *tolerances)))
