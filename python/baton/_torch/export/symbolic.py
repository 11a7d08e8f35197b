"""The arithmetic on sizes that graphs and their guards hold as Python's own functions."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

from baton._torch.aten import elementwise
from baton._torch.aten.elementwise import absolute, bitwise, extreme, negative, round_, whole
from baton._torch.emitter import Refused
from baton._torch.numbers import calculate, convert, negate
from baton._torch.values import Number, Tensor, Value, as_number, kind_of, sizes_of, where


def choose(condition: Number, a: Number, b: Number) -> Value:
    return as_number(where(condition, *map(elementwise.wrapped, (a, b))))


def rounded(x: Number, digits: int | None = None) -> Value:
    if digits is None:
        return convert(round_(x), int)
    return convert(as_number(round_(elementwise.wrapped(x), decimals=digits)), kind_of(x))


def real(name: str, x: Number) -> Value:
    return elementwise.real_function(elementwise.FUNCTIONS[name], getattr(math, name), x)


# Python's name for each binary operator, with its node in a syntax tree and Relay's name.
BINARY: dict[str, tuple[type, str]] = {
    "add": (ast.Add, "add"),
    "sub": (ast.Sub, "subtract"),
    "mul": (ast.Mult, "multiply"),
    "truediv": (ast.Div, "divide"),
    "floordiv": (ast.FloorDiv, "floor_divide"),
    "mod": (ast.Mod, "floor_mod"),
    "pow": (ast.Pow, "power"),
    "lshift": (ast.LShift, "left_shift"),
    "rshift": (ast.RShift, "right_shift"),
    "eq": (ast.Eq, "equal"),
    "ne": (ast.NotEq, "not_equal"),
    "lt": (ast.Lt, "less"),
    "le": (ast.LtE, "less_equal"),
    "gt": (ast.Gt, "greater"),
    "ge": (ast.GtE, "greater_equal"),
}

# By the name that a function has in `operator`, `math` or the built-ins, or behind torch's `sym_`.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(calculate, relays) for name, (_, relays) in BINARY.items()},
    **{name: partial(bitwise, name) for name in ("and", "or", "xor")},
    **{name: partial(whole, name) for name in ("floor", "ceil", "trunc")},
    **{name: partial(real, name) for name in elementwise.FUNCTIONS if hasattr(math, name)},
    "max": partial(extreme, "maximum"),
    "min": partial(extreme, "minimum"),
    "sum": lambda terms: reduce(partial(calculate, "add"), terms, 0),
    "int": partial(convert, kind=int),
    "float": partial(convert, kind=float),
    "not": negate,
    "neg": negative,
    "pos": lambda x: x,
    "abs": absolute,
    "round": rounded,
    "ite": choose,
}
SYNTAX: dict[type, str] = {
    **{node: name for name, (node, _) in BINARY.items()},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}


def plain_name(name: str) -> str:
    return name.strip("_").removeprefix("sym_")


def evaluate(text: str, names: Mapping[str, Value]) -> Value:
    """The value of an expression in Python, which is translated and never run."""

    def value_of(node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return names[name]
            case ast.Subscript(whole, key):
                return value_of(whole)[value_of(key)]
            case ast.Attribute(whole, field):
                return value_of(whole)._asdict()[field]
            case ast.Call(ast.Attribute(x, "size"), []) if isinstance(value_of(x), Tensor):
                return sizes_of(value_of(x))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments):
                return FUNCTIONS[plain_name(name)](*map(value_of, arguments))
            case ast.UnaryOp(sign, x):
                return FUNCTIONS[SYNTAX[type(sign)]](value_of(x))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]):
                return FUNCTIONS[SYNTAX[type(sign)]](value_of(a), value_of(b))
            case ast.BoolOp(sign, operands):
                return reduce(FUNCTIONS[SYNTAX[type(sign)]], map(value_of, operands))
            case ast.IfExp(condition, a, b):
                return choose(*map(value_of, (condition, a, b)))
        raise LookupError

    try:
        return value_of(ast.parse(text, mode="eval").body)
    except (LookupError, AttributeError, TypeError, SyntaxError):
        raise Refused(f"torch.export assumes {text}, which Baton cannot check") from None
