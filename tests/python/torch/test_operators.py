"""Each row of the ATen table against PyTorch: its values, its types, and what shares its memory."""

import importlib
import re
import runpy
from unittest import mock

import baton
import torch
from baton._torch import table
from comparing import Comparing, scripted
from expressions import EXPORTED, FAMILIES, OPERANDS


def function_of(expression, body="return {}"):
    """The function, and its arguments."""
    words = set(re.findall(r"(?<![.\w'\"])[a-z]\b(?!=)", expression))
    used = {name: value for name, value in OPERANDS.items() if name in words}
    parameters = ", ".join(f"{name}: {type(value).__name__}" for name, value in used.items())
    clones = "".join(f"{k} = {k}.clone()\n" for k, v in used.items() if torch.is_tensor(v))
    text = body.format(expression.replace("aten.", "torch.ops.aten."), clones=clones)
    return scripted(parameters, text), tuple(used.values())


def rows_of(family):
    with mock.patch.dict(table.ROWS, clear=True):
        runpy.run_path(importlib.import_module(f"baton._torch.aten.{family}").__file__)
        return list(table.ROWS)


def all_axes(arguments):
    return {n: range(x.dim()) for n, x in enumerate(arguments) if torch.is_tensor(x)}


class Exported(torch.nn.Module):
    def forward(self, a, b, p, t, v):
        return eval(", ".join(EXPORTED), {"aten": torch.ops.aten, "torch": torch}, locals())


class Operators(Comparing):
    maxDiff = None

    def test_each_row_has_pytorchs_values(self):
        with mock.patch.object(table, "find", wraps=table.find) as find:
            for expression in (each for family in FAMILIES.values() for each in family):
                with self.subTest(expression):
                    function, arguments = function_of(expression)
                    self.agrees(function, arguments)
                    self.agrees(function, arguments, dynamic=all_axes(arguments))
            tensors = tuple(OPERANDS[name] for name in "abptv")
            model = baton.from_torch(torch.export.export(Exported(), tensors))
            self.assert_same(model(*tensors), Exported()(*tensors))
        reached = {id(table.find(*call.args)) for call in find.call_args_list}
        names = (name for family in FAMILIES for name in rows_of(family))
        self.assertEqual([name for name in names if id(table.ROWS[name]) not in reached], [])

    def test_writes_on_either_side_are_followed_or_refused(self):
        followed = 0
        for expression in (each for family in FAMILIES.values() for each in family):
            function, arguments = function_of(expression)
            first = function.schema.arguments[0].name if arguments else None
            if not torch.is_tensor(function(*arguments)) or not torch.is_tensor(
                OPERANDS.get(first)
            ):
                continue
            for write in (f"{first}.fill_(1)", "z.copy_(torch.arange(z.numel()).view_as(z))"):
                body = f"{{clones}}z = {{}}\n{write}\nreturn {first}, z"
                with self.subTest(expression, body=body):
                    try:
                        self.agrees(*function_of(expression, body))
                        followed += 1
                    except baton.Error as error:
                        self.assertIn("share memory", error.message)
        self.assertGreater(followed, 400)
