"""Rewrites the user's syntax trees, before TorchScript reads them, where it would misread them.

Python      TorchScript's reading            rewritten to
k or 3      bool(k) or bool(3)               k if k else 3
k %= 3      C's remainder, with k's sign     k = k % 3
m |= y      a new tensor, unseen by views    m = m.bitwise_or_(y)
d[k] += y   d[k] = d[k] + y, if d is a dict  t = d[k]; t += y; d[k] = t
m | True    m | 1, which is no mask          m | True, with graphs.py
p[0][i] = y dead code, if p is a tuple       written(p); p[0][i] = y
"""

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from unittest.mock import patch

import torch
from torch import _jit_internal
from torch._sources import parse_def
from torch.jit import frontend

from baton._torch.script.wrappers import is_users, refuse_skipped_decorators

IN_PLACE: dict[type, str] = {
    ast.Mod: "remainder_",
    ast.Pow: "pow_",
    ast.BitAnd: "bitwise_and_",
    ast.BitOr: "bitwise_or_",
    ast.BitXor: "bitwise_xor_",
    ast.LShift: "bitwise_left_shift_",
    ast.RShift: "bitwise_right_shift_",
}
# TorchScript decides these as it compiles, and so must find them as they were written.
STATIC_TESTS = ("isinstance", "hasattr", "is_scripting")
# The functions whose result may take its element type from an argument such as True.
TYPED_BY_A_NUMBER = ("full", "where", "scalar_tensor")
CHANGING_METHODS = {"append", "extend", "insert", "pop", "reverse", "clear", "update"}
CHANGING_METHODS |= {name for name in dir(torch.Tensor) if name[0] != "_" and name[-1] == "_"}


# TorchScript reads its annotations, and so this file must not postpone them.
def baton_truth_value(value: Any) -> bool:
    """Marks an operand of `and` or `or`, which the evaluator refuses unless it is a truth value.

    It also hides a literal from TorchScript's constant folding, which would turn it into an int.
    """
    return bool(value)


def baton_written(value: Any) -> None:
    """Marks what the next statement changes.

    TorchScript drops a write that it takes to be unseen, and loses track of tensors in tuples and
    in variables that swap. It keeps every write to what Python may have seen.
    """


# What rewritten code refers to, by names that no Python variable can have.
TRUTH, WRITTEN, TENSOR, OPERAND = "?", "!", "#", "$"
NAMES = {TRUTH: _jit_internal.ignore(baton_truth_value), TENSOR: torch.Tensor}
NAMES |= {WRITTEN: _jit_internal.ignore(baton_written)}
NAMES |= {f"{TENSOR}{name}": getattr(torch.ops.aten, name) for name in IN_PLACE.values()}


@contextmanager
def with_pythons_semantics() -> Iterator[None]:
    usual_resolver = _jit_internal.createResolutionCallbackFromEnv

    def resolver(scope: Any) -> Callable[[str], Any]:
        usual = usual_resolver(scope)
        return lambda name: NAMES[name] if name in NAMES else usual(name)

    with (
        patch.object(frontend, "parse_def", parse),
        patch.object(_jit_internal, "createResolutionCallbackFromEnv", resolver),
    ):
        yield


def parse(function: Any) -> Any:
    refuse_skipped_decorators(function)
    parsed = parse_def(function)
    if is_users(function):
        Rewriter(inspect.unwrap(function).__globals__).visit(parsed.ast)
    return parsed


def name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(name(function), list(arguments), [])


def is_tensor(node: ast.expr) -> ast.Call:
    """TorchScript compiles only the side of this test that applies."""
    return call("isinstance", node, name(TENSOR))


def is_truth_value(node: ast.expr) -> bool:
    """Whether its syntax shows that it is a bool, or a tensor of them."""
    match node:
        case ast.Compare() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
            return True
        case ast.BoolOp(_, operands):
            return all(map(is_truth_value, operands))
        case ast.Call(ast.Name(function) | ast.Attribute(_, function)):
            return function in STATIC_TESTS
    return False


def as_truth_value(node: ast.expr) -> ast.expr:
    return node if is_truth_value(node) else call(TRUTH, node)


def unfolded(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        marker = ast.copy_location(name(TRUTH), node)
        return ast.copy_location(ast.Call(marker, [node], []), node)
    return node


def placed(new: ast.AST, old: ast.expr | ast.stmt) -> ast.AST:
    """TorchScript takes a name to cover as much source as it is long, so new ones start a line."""
    for node in ast.walk(new):
        if not hasattr(node, "lineno"):
            vars(node).update(lineno=old.lineno, col_offset=0)
    return new


def changed_by(statement: ast.AST) -> list[ast.expr]:
    """The expressions whose values the statement may change in place."""
    changed: list[ast.expr] = [statement.target] if isinstance(statement, ast.AugAssign) else []
    for target in statement.targets if isinstance(statement, ast.Assign) else ():
        parts = getattr(target, "elts", [target])
        changed += [part for part in parts if isinstance(part, ast.Subscript)]
    match statement:
        case ast.Expr(ast.Call() as outer) | ast.Assign(_, ast.Call() as outer):
            changed += [each.value for each in outer.keywords if each.arg == "out"]
            if isinstance(outer.func, ast.Attribute) and outer.func.attr in CHANGING_METHODS:
                changed.append(outer)
    return changed


class Rewriter(ast.NodeTransformer):
    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope  # the function's globals
        self.conditions: set[ast.AST] = set()  # the expressions of which only the truth counts
        self.numbers = count()  # of new variables

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test):
                self.conditions.add(test)
            case ast.UnaryOp(ast.Not(), test) | ast.Call(ast.Name("bool"), [test]):
                self.conditions.add(test)
            case ast.BoolOp(_, operands) if node in self.conditions:
                self.conditions.update(operands)
        roots = [root for each in changed_by(node) if (root := self.root_of(each))]
        rewritten = super().visit(node)
        if not roots or not isinstance(node, ast.stmt):
            return rewritten
        marks = [placed(ast.Expr(call(WRITTEN, name(root))), node) for root in roots]
        return marks + (rewritten if isinstance(rewritten, list) else [rewritten])

    def root_of(self, node: ast.expr) -> str | None:
        """The variable of which it is a part or a view. Writes to attributes are kept anyway."""
        match node:
            case ast.Call(ast.Attribute(ast.Name(module)), [first, *_]) if inspect.ismodule(
                self.scope.get(module)
            ):
                return self.root_of(first)
            case ast.Call(ast.Attribute(whole)) | ast.Subscript(whole) | ast.Attribute(whole):
                return self.root_of(whole)
            case ast.Name(variable) if variable != "self":
                return None if inspect.ismodule(self.scope.get(variable)) else variable
        return None

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if node in self.conditions:
            return node
        if any(map(is_truth_value, node.values)):
            return placed(ast.BoolOp(node.op, list(map(as_truth_value, node.values))), node)
        *others, result = node.values
        for operand in reversed(others):
            result = chosen(node.op, operand, result)
        return placed(result, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        node.left, node.right = unfolded(node.left), unfolded(node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in TYPED_BY_A_NUMBER:
            node.args = list(map(unfolded, node.args))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        self.generic_visit(node)
        node.value = unfolded(node.value)
        target = node.target
        steps: list[ast.stmt] = []
        if isinstance(target, ast.Subscript):
            target.value = self.variable_for(target.value, steps)
            target.slice = self.without_calls(target.slice, steps)
        elif isinstance(target, ast.Attribute):
            target.value = self.without_calls(target.value, steps)

        if type(node.op) in IN_PLACE:
            value = ast.IfExp(
                is_tensor(target),
                call(TENSOR + IN_PLACE[type(node.op)], target, node.value),
                ast.BinOp(target, node.op, node.value),
            )
            steps.append(ast.Assign([target], value))
        elif isinstance(target, ast.Subscript):
            on_item: list[ast.stmt] = []
            item = self.variable_for(target, on_item)
            on_item += [ast.AugAssign(item, node.op, node.value), ast.Assign([target], item)]
            steps.append(ast.If(is_tensor(target.value), [node], on_item))
        else:
            steps.append(node)
        return [placed(step, node) for step in steps]

    def variable_for(self, node: ast.expr, steps: list[ast.stmt]) -> ast.Name:
        """A new variable, whose assignment is added to `steps`."""
        variable = name(f"{OPERAND}{next(self.numbers)}")
        steps.append(ast.Assign([variable], node))
        return variable

    def without_calls(self, node: ast.expr, steps: list[ast.stmt]) -> ast.expr:
        """Moves the calls in a target to `steps`, so that they run once though it is repeated."""
        match node:
            case ast.Tuple(parts):
                node.elts = [self.without_calls(part, steps) for part in parts]
            case ast.Slice(lower, upper, step):
                bounds = (n and self.without_calls(n, steps) for n in (lower, upper, step))
                node.lower, node.upper, node.step = bounds
            case _ if any(isinstance(part, ast.Call) for part in ast.walk(node)):
                return self.variable_for(node, steps)
        return node


def chosen(operator: ast.boolop, left: ast.expr, right: ast.expr) -> ast.expr:
    """One of the operands if the left is a number, and otherwise a bool.

    TorchScript compiles only the side of an `isinstance` that applies. It has no `:=`, so a
    comprehension of one item names the left operand, which is then evaluated once.
    """
    first = name(OPERAND)
    sides = (first, right) if isinstance(operator, ast.Or) else (right, first)
    value = ast.IfExp(
        call("isinstance", first, ast.Tuple([name("int"), name("float")], ast.Load())),
        ast.IfExp(first, *sides),
        ast.BoolOp(operator, [call(TRUTH, first), call(TRUTH, right)]),
    )
    once = ast.comprehension(first, ast.List([left], ast.Load()), [], 0)
    return ast.Subscript(ast.ListComp(value, [once]), ast.Constant(0), ast.Load())
