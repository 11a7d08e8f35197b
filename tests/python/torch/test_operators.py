"""Each row of the ATen table against PyTorch: its values, its types, and what shares its memory."""

import re
import unittest

import baton
import torch
from comparing import Comparing, scripted
from expressions import FAMILIES, OPERANDS


def function_of(expression, body="return {}"):
    """The function, and its arguments."""
    words = set(re.findall(r"(?<![.\w'\"])[a-z]\b(?!=)", expression))
    used = {name: value for name, value in OPERANDS.items() if name in words}
    parameters = ", ".join(f"{name}: {type(value).__name__}" for name, value in used.items())
    clones = "".join(f"{k} = {k}.clone()\n" for k, v in used.items() if torch.is_tensor(v))
    text = body.format(expression.replace("aten.", "torch.ops.aten."), clones=clones)
    return scripted(parameters, text), tuple(used.values())


def all_axes(arguments):
    return {n: range(x.dim()) for n, x in enumerate(arguments) if torch.is_tensor(x)}


class Operators(Comparing):
    def test_values(self):
        for expression in (each for family in FAMILIES.values() for each in family):
            with self.subTest(expression):
                function, arguments = function_of(expression)
                self.agrees(function, arguments)
                self.agrees(function, arguments, dynamic=all_axes(arguments))

    def test_writes_on_either_side_are_followed_or_refused(self):
        followed = 0
        for expression in (each for family in FAMILIES.values() for each in family):
            function, arguments = function_of(expression)
            first = function.schema.arguments[0].name if arguments else None
            if not torch.is_tensor(function(*arguments)) or not torch.is_tensor(
                OPERANDS.get(first)
            ):
                continue
            for body in (
                f"{{clones}}z = {{}}\n{first}.fill_(1)\nreturn z",
                f"{{clones}}z = {{}}\nz.copy_(torch.arange(z.numel()).view_as(z))\nreturn {first}, z",
            ):
                with self.subTest(expression, body=body):
                    try:
                        self.agrees(*function_of(expression, body))
                        followed += 1
                    except baton.Error as error:
                        self.assertIn("share memory", error.message)
        self.assertGreater(followed, 400)


if __name__ == "__main__":
    unittest.main()
