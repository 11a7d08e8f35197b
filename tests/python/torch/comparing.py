"""What the tests of the TorchScript route share: comparing a model's results with PyTorch's."""

import inspect
import linecache
import textwrap
import unittest
import warnings

import baton
import numpy as np
import torch

warnings.filterwarnings("ignore", r".*torch\.jit\..* deprecated")
torch.set_num_threads(1)


def scripted(parameters, body):
    """A TorchScript function from its text, which spares PyTorch the search for its source."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return torch.jit.CompilationUnit(f"def f({parameters}):\n{body}\n").f


def in_a_file(parameters, body):
    """A Python function from its text, whose source PyTorch can find."""
    text = f"def f({parameters}):\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
    path, scope = f"generated_{hash(text):x}.py", {"torch": torch, "__name__": __name__}
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    exec(compile(text, path, "exec"), scope)
    return scope["f"]


def rows(length):
    return (torch.randn(length, 3),)


def line_of(owner, words):
    lines, first = inspect.getsourcelines(owner)
    return first + next(index for index, line in enumerate(lines) if words in line)


def copied(value):
    if isinstance(value, torch.Tensor):
        return value.clone()
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    return value


class Comparing(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.enterContext(torch.no_grad())
        self.enterContext(torch.jit.optimized_execution(False))
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("ignore", r".*torch\.jit\..* deprecated")

    def assert_same(self, got, wanted):
        if isinstance(wanted, dict):
            self.assertEqual(list(got), list(wanted))
            got, wanted = list(got.values()), list(wanted.values())
        if isinstance(wanted, tuple | list):
            self.assertIsInstance(got, tuple | list)
            self.assertEqual(len(got), len(wanted))
            for pair in zip(got, wanted, strict=True):
                self.assert_same(*pair)
        elif wanted is None:
            self.assertIsNone(got)
        else:
            wanted = wanted.numpy() if isinstance(wanted, torch.Tensor) else np.array(wanted)
            close = {"rtol": 2e-4, "atol": 2e-5} if wanted.dtype.kind == "f" else {"rtol": 0}
            np.testing.assert_allclose(np.asarray(got), wanted, strict=True, **close)

    def agrees(self, source, example, *others, dynamic=None):
        """Imports it once, compares it on the example and the others, and returns the model."""
        if isinstance(source, torch.nn.Module):
            source.eval()
        model = baton.from_torch(source, example, dynamic=dynamic)
        for arguments in (example, *others):
            self.assert_same(model(*arguments), source(*copied(arguments)))
        return model

    def agrees_at_lengths(self, source, inputs, lengths=(1, 2, 23), axis=0):
        others = [inputs(length) for length in lengths]
        return self.agrees(source, inputs(5), *others, dynamic={0: [axis]})

    def refuses(self, source, example, *words, dynamic=None):
        with self.assertRaises(baton.Error) as caught:
            baton.from_torch(source, example, dynamic=dynamic)
        for word in words:
            self.assertIn(word, str(caught.exception))
        return caught.exception
