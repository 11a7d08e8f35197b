"""The comparison with PyTorch on the example: it finds wrong imports, and passes right ones."""

import random
import threading
from unittest import mock

import baton
import numpy as np
import torch
from baton._torch import table
from comparing import Comparing, line_of, rows
from torch import Tensor, nn
from torch.jit._script import script


class TwoFaced(nn.Module):
    """Its script differs from its Python code in one element."""

    def __init__(self, error):
        super().__init__()
        self.error = error

    def forward(self, x: Tensor):
        y = x.clone()
        if torch.jit.is_scripting():
            y[1, 2] += self.error
        return y


class Outer(nn.Module):
    def __init__(self, error):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.blocks = nn.ModuleList([nn.Sequential(nn.Tanh(), TwoFaced(error))])

    def forward(self, x: Tensor):
        return {"input": x, "output": self.blocks[0](self.first(x))}


class Chaotic(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, width) * 3 / width**0.5)

    def forward(self, h: Tensor):
        states: list[Tensor] = []
        for _ in range(300):
            h = torch.tanh(self.weight @ h)
            states.append(h)
        return torch.stack(states), torch.stack(states).argmax(1), h[h > 0]


class Finds(Comparing):
    def test_the_element_and_the_submodule(self):
        error = self.refuses(
            Outer(0.002), rows(4), "check=False", "`blocks.0.1`, of class TwoFaced"
        )
        self.assertRegex(error.message, r"result\['output'\]\[1, 2\] is .* \(1 of 12 elements")
        self.assertEqual((error.file, error.line), (__file__, line_of(TwoFaced, "def forward")))
        baton.from_torch(Outer(0.002), rows(4), check=False)

    def test_a_wrong_operator_on_every_route(self):
        module, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), rows(4)
        forms = module, script(module), torch.export.export(module, x), lambda x: module(x)
        with mock.patch.dict(table.ROWS, tanh=table.ROWS["sin"]):
            for form in forms:
                self.refuses(form, x, "differs from PyTorch")
            self.refuses(module.half(), x[0].half(), "differs from PyTorch")

    def test_types_shapes_nans_and_faults(self):
        def retyped(x):
            return x.double() if torch.jit.is_scripting() else x

        def longer(x):
            return [x, x] if torch.jit.is_scripting() else [x]

        def invalid(x):
            return x * float("nan") if torch.jit.is_scripting() else x

        def fails(x):
            return x[int(x[0, 0] * 0) + 9] if torch.jit.is_scripting() else x

        self.refuses(retyped, rows(2), "float64 of shape (2, 3), but in PyTorch float32")
        self.refuses(longer, rows(2), "has 2 tensors")
        self.refuses(invalid, rows(2), "result[0, 0] is nan")
        self.assertEqual(self.refuses(fails, rows(2), "model fails").line, line_of(fails, "return"))

    def test_an_early_error_in_a_chaotic_recurrence(self):
        class Wrong(Chaotic):
            def __init__(self):
                super().__init__()
                self.inner, self.start = Chaotic(), TwoFaced(0.1)

            def forward(self, h: Tensor):
                return self.inner(self.start(h).flatten())

        self.refuses(Wrong(), torch.randn(8, 4), "result[0][0, ", "`start`")


class Passes(Comparing):
    def differs_and_passes(self, source, *example):
        """The case is one that a fixed tolerance would refuse."""
        model = baton.from_torch(source, example)
        self.assertRaises(AssertionError, self.assert_same, model(*example), source(*example))

    def test_chaos(self):
        self.differs_and_passes(Chaotic(), torch.randn(32))
        layer = nn.RNN(1, 32)
        layer.weight_hh_l0 *= 6
        self.differs_and_passes(layer, torch.zeros(400, 1))

    def test_cancellation(self):
        def function(x, w):
            y = x @ w
            return y - y.mean()

        self.differs_and_passes(function, 1e4 + torch.randn(8, 300), torch.ones(300, 2))

    def test_half_precision(self):
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        module = nn.TransformerEncoder(layer, 4).eval().half()
        self.differs_and_passes(module, torch.randn(2, 9, 32).half())

    def test_ties_and_uninitialised_memory(self):
        def function(x):
            return x.topk(20)[1], x.argsort(descending=True), torch.empty(1000)

        self.differs_and_passes(function, torch.zeros(300))

    def test_random_outputs_are_passed_over_and_others_are_not(self):
        def noisy(x):
            return x, (x if torch.jit.is_scripting() else torch.rand_like(x))

        def wrong(x):
            return noisy(x)[1], (x if torch.jit.is_scripting() else -x)

        self.differs_and_passes(noisy, *rows(4))
        self.refuses(wrong, rows(4), "result[1][0, 0]")

    def test_an_example_that_pytorch_rejects(self):
        module, tokens = nn.Embedding(5, 2), torch.tensor([1, 4])
        self.assert_same(baton.from_torch(module, tokens + 9)(tokens), module(tokens))

    def test_examples_in_any_form_and_a_target_for_another_machine(self):
        def function(x, by: float, n: int, sizes: list[int], pair: tuple[int, int], how: str):
            return x.view(sizes) * by + n + pair[0] if how == "add" else x

        example = np.ones(4, "float32"), np.float32(2), np.int32(1), (2, 2), [1, 2], "add"
        model = baton.from_torch(function, example)
        self.assert_same(model(example[0], 2, 1, [2, 2], (1, 2)), torch.full((2, 2), 4.0))
        for triple in ("aarch64-linux-gnu", "x86_64-linux-gnu"):
            options = {"target": f"llvm -mtriple={triple}", "jit": "always"}
            self.assertIn("main", baton.from_torch(nn.Linear(3, 3), rows(2), **options))

    def test_nothing_of_the_users_changes(self):
        class Untidy(nn.Module):
            def __init__(self):
                super().__init__()
                self.lock, self.derived = threading.Lock(), None
                self.register_buffer("calls", torch.zeros(()))

            def forward(self, x: Tensor):
                if not torch.jit.is_scripting():
                    self.meddle(x)
                return x * 1

            @torch.jit.unused
            def meddle(self, x: Tensor):
                self.calls += 1
                x += torch.rand(()) + random.random() + np.random.rand()

        def state():
            generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]
            return generators, x.tolist(), module.calls.item(), torch.is_grad_enabled()

        module, (x,) = Untidy(), rows(2)
        with torch.enable_grad():
            module.derived = torch.ones(2, requires_grad=True) * 2  # deepcopy refuses this
            before = state()
            baton.from_torch(module, x)
            self.assertEqual(state(), before)
