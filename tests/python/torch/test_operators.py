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


def rows_of_families():
    return [name for family in FAMILIES for name in rows_of(family)]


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
        names = rows_of_families()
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

    def test_an_argument_that_a_row_lacks_is_refused_unless_it_has_its_default(self):
        self.refuses(*function_of("torch.diff(v, append=v)"), "diff", "`append`")
        self.refuses(*function_of("torch.searchsorted(v, a, sorter=v.argsort())"), "`sorter`")
        self.agrees(*function_of("torch.diff(v, append=None)"))

    def test_max_norm_is_refused(self):
        tokens = (torch.tensor([[1, 2], [3, 0]]),)
        for layer in (torch.nn.Embedding, torch.nn.EmbeddingBag):
            self.agrees(layer(5, 4), tokens)
            # No row is so long, so only the argument itself can show that it matters.
            self.refuses(layer(5, 4, max_norm=100.0), tokens, "`max_norm`")

    def test_a_list_of_bools_is_not_taken_for_indices(self):
        for expression in (
            "a[[True, False, True]]",
            "t[:, [y, y, False]]",
            "v[[x > n for x in range(4)]]",
        ):
            self.refuses(*function_of(expression), "list of bools")
        write = "{clones}{} = 0\nreturn a"
        self.refuses(*function_of("a[[True, False, True]]", write), "list of bools")
        self.agrees(*function_of("a[torch.tensor([True, False, y])]"))

    def test_the_default_dtype_counts(self):
        self.addCleanup(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)
        for expression in (
            "j / 3, j.exp(), j * r",
            "torch.tensor([r]), torch.tensor(r), torch.ones(n)",
        ):
            self.agrees(*function_of(expression))
