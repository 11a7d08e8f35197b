"""The route from torch.export: control flow, sizes, pytrees, places, and what it refuses."""

import math
import tempfile
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import baton
import torch
import torch.nn.functional as F
from comparing import Comparing, line_of
from torch import nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.switch import switch
from torch.export import Dim, export

State = namedtuple("State", ["h", "c"])


@dataclass
class Result:
    total: torch.Tensor
    rows: list


torch.export.register_dataclass(Result)


class Calls(nn.Module):
    """`forward` is the function, which gets the module first."""

    def __init__(self, function):
        super().__init__()
        self.function, self.layer, self.scale = function, nn.Linear(4, 4), torch.rand(4)
        self.register_buffer("shift", torch.rand(4), persistent=False)

    def forward(self, *tensors):
        return self.function(self, *tensors)


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, order):
        def step(h, row):
            h = torch.tanh(self.layer(h) + row)
            return h, h.index_select(0, order)

        return scan(step, torch.zeros(4), x)


def rows(n):
    return (torch.randn(n, 4),)


class ControlFlow(Comparing):
    def follows(self, function, reference, lengths=(0, 1, 2, 23)):
        """PyTorch compiles such a function for each call, so a plain one is compared with."""
        module = Calls(function)
        model = baton.from_torch(module, rows(5), dynamic={0: [0]})
        for length in lengths:
            self.assert_same(model(*(x := rows(length))), reference(module, *x))
        return model

    def test_cond_in_a_while_loop(self):
        def function(m, x):
            def step(t, h):
                row = x.select(0, t)
                return t + 1, torch.cond(
                    row.sum() > 0, lambda: m.layer(h + row), lambda: h * m.scale
                )

            return while_loop(lambda t, h: t < x.size(0), step, (0, m.shift.clone()))

        def reference(m, x):
            h = m.shift
            for row in x:
                h = m.layer(h + row) if row.sum() > 0 else h * m.scale
            return len(x), h

        self.follows(function, reference)

    def test_a_loop_that_the_data_ends(self):
        def function(m, x):
            start = torch.tensor(0), x * 100
            return while_loop(lambda n, y: y.abs().sum() > 1, lambda n, y: (n + 1, y / 2), start)

        def reference(m, x):
            n, y = 0, x * 100
            while y.abs().sum() > 1:
                n, y = n + 1, y / 2
            return n, y

        self.follows(function, reference)

    def test_branches_of_different_sizes(self):
        def function(m, x):
            y = torch.cond(x.size(0) > 3, lambda x: x[1::2] + 1, lambda x: torch.cat([x, x]), (x,))
            return y, switch(x.size(0) - 1, [torch.sin, torch.cos, torch.exp], (x,))

        def reference(m, x):
            chosen = [torch.sin, torch.sin, torch.cos, torch.exp][min(len(x), 3)]
            return x[1::2] + 1 if len(x) > 3 else torch.cat([x, x]), chosen(x)

        self.follows(function, reference)

    def test_scan_of_pytrees_backwards(self):
        def function(m, x):
            def step(state, row):
                h = state["h"] + m.layer(row[0])
                return {"h": h}, (h * 2, row[1].sum())

            return scan(step, {"h": torch.zeros(4)}, (x, x + 1), reverse=True)

        def reference(m, x):
            sums = m.layer(x).flip(0).cumsum(0).flip(0)
            return {"h": m.layer(x).sum(0)}, (sums * 2, (x + 1).sum(1))

        self.follows(function, reference)

    def test_map_and_associative_scan(self):
        def function(m, x):
            sums = associative_scan(torch.add, x, 0, combine_mode="pointwise")
            return map_rows(lambda row, y: y @ row, x, x + 1), sums

        self.follows(function, lambda m, x: (x @ (x + 1).T, x.cumsum(0)), (1, 2, 23))

    def test_a_scan_becomes_one_native_loop_and_keeps_its_lines(self):
        module, order = Recurrence(), torch.tensor([3, 0])
        exported = export(module, (*rows(5), order), dynamic_shapes=({0: Dim("n")}, None))
        model = baton.from_torch(exported, jit="always")
        self.assert_same(model(*(x := rows(50)), order), exported.module()(*x, order))
        profile = str(model.profile(*x, order))
        self.assertRegex(profile, r"test_export\.py:\d+: loop: (49|50) of 5\d iterations")
        with self.assertRaises(baton.Error) as caught:
            model(*x, order + 2)
        place = caught.exception.file, caught.exception.line
        self.assertEqual(place, (__file__, line_of(Recurrence, "index_select")))
        self.assertIn("return h, h.index_select(0, order)", str(caught.exception))


class Sizes(Comparing):
    def test_arithmetic(self):
        def function(m, x):
            n = x.size(0)
            whole = n * 3 // 2 - n % 3, -n, torch.sym_max(n, 4), torch.sym_min(n, 4), n**2
            real = x / torch.sym_sqrt(n), x * (n / 3), math.floor(n / 3), math.ceil(n * 0.3)
            return whole, real, round(n / 2), n > 3, torch.arange(2 * n + 1), x.reshape(2 * n, 2)

        self.agrees_at_lengths(Calls(function), rows)

    def test_sizes_that_depend_on_the_data(self):
        def function(m, x):
            count = (x > 0).sum().item()
            return x[x > 0].exp(), torch.ones(count), x.nonzero(), x * x.max().item()

        self.agrees_at_lengths(Calls(function), rows)

    def test_a_dimension_that_varies_is_not_squeezed(self):
        example = (torch.randn(5, 1),)
        exported = export(
            Calls(lambda m, x: x.squeeze(0).squeeze()), example, dynamic_shapes=(({0: Dim("n")},),)
        )
        model = baton.from_torch(exported, small_sizes=True)
        self.assertEqual(model(torch.ones(3, 1)).shape, (3,))
        self.assertRaisesRegex(baton.Error, "squeeze would drop", model, torch.ones(1, 1))

    def test_the_limits_and_relations_of_dimensions_are_checked(self):
        class Three(nn.Module):
            def forward(self, x, y, z):
                return x.sum() + y.sum() + z.sum()

        def ones(*sizes):
            return tuple(map(torch.ones, sizes))

        n = Dim("n", min=3, max=9)
        shapes = {0: 2 * n + 1}, {0: n}, {0: n}
        model = baton.from_torch(export(Three(), ones(9, 4, 4), dynamic_shapes=shapes))
        self.assertEqual(model(*ones(7, 3, 3)), 13)
        for sizes, words in {
            (5, 2, 2): "size 0 of `y` must be at least 3",
            (21, 10, 10): "size 0 of `y` must be at most 9",
            (9, 4, 5): "`z` must be size 0 of `y`|assumed z.size.* == y.size",
            (8, 4, 4): "size 0 of `x` must be|assumed .*x.size",
        }.items():
            with self.assertRaisesRegex(baton.Error, words):
                model(*ones(*sizes))

    def test_a_branch_that_tracing_took_is_checked(self):
        for function, wrong in (
            (lambda m, x: x + 1 if x.size(0) % 2 else x, 4),
            (lambda m, x: x + 1 if x.size(0) > 3 else x, 3),
            (lambda m, x: x + 1 if x.size(0) > 1 else x, 1),
            (lambda m, x: x + 1 if x.size(0) else x.new_ones(1, 4), 0),
        ):
            module = Calls(function)
            model = baton.from_torch(export(module, rows(5), dynamic_shapes=(({0: Dim.AUTO},),)))
            self.assert_same(model(*(x := rows(7))), module(*x))
            self.assertRaisesRegex(baton.Error, "torch.export assumed", model, *rows(wrong))

    def test_sizes_0_and_1_are_taken_only_if_the_user_vouches_for_them(self):
        module, n = Calls(lambda m, x: x.sum(0)), Dim("n", min=1)
        for size, small in (n, 1), (n + 1, 2):
            exported = export(module, rows(5), dynamic_shapes=(({0: size},),))
            x = rows(small)
            self.assertRaisesRegex(baton.Error, "small_sizes=True", baton.from_torch(exported), *x)
            self.assert_same(baton.from_torch(exported, small_sizes=True)(*x), module(*x))

    def test_a_python_loop_over_a_size_that_varies_is_refused(self):
        self.refuses(lambda x: sum(row for row in x), rows(5), "cannot export", dynamic={0: [0]})

    def test_stock_recurrent_layers(self):
        module = Calls(lambda m, x: m.gru(m.lstm(x)[0].relu_()))
        module.lstm, module.gru = nn.LSTM(4, 3, bidirectional=True), nn.GRU(6, 2)
        self.agrees_at_lengths(module, lambda n: (torch.randn(n, 3, 4),))


class Interface(Comparing):
    def test_pytrees_keywords_and_constants(self):
        class Trees(nn.Module):
            def forward(self, batch, state, count, word, *, scale, missing=None):
                total = batch["x"].sum() * scale + batch["more"][1][0] * count
                return Result(total, [state.c, state.h]), {"state": State(state.c, None), "n": 2}

        x = torch.randn(3)
        arguments = {"x": x + 1, "more": [x + 2, x + 3]}, State(x + 4, x + 5), 3, "word"
        model = baton.from_torch(export(Trees(), arguments, {"scale": x[0], "missing": None}))
        result, rest = model(*arguments[:3], scale=x[1], missing=None)
        wanted, wanted_rest = Trees()(*arguments, scale=x[1])
        self.assert_same(
            (result.total, result.rows, rest), (wanted.total, wanted.rows, wanted_rest)
        )
        self.assertIsNone(rest["state"].c)
        with self.assertRaisesRegex(baton.Error, "`count` was exported as 3"):
            model(*arguments[:2], 4, scale=x[1], missing=None)

    def test_an_int_varies_and_one_example_may_be_given_twice(self):
        x, y = torch.randn(2, 6)
        self.agrees(lambda a, b, n: (a - b)[:n], (x, x, 2), (x, y, 3))

    def test_a_saved_program(self):
        module = Calls(
            lambda m, x: torch.cond(x.sum() > 0, m.layer, lambda x: x * m.scale + m.shift, (x,))
        )
        exported = export(module, rows(5), dynamic_shapes=(({0: Dim("n")},),))
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "model.pt2"
        torch.export.save(exported, path)
        model, x = baton.from_torch(path), torch.rand(7, 4)
        self.assert_same((model(x), model(-x)), (module.layer(x), module.shift - x * module.scale))
        path.write_bytes(path.read_bytes()[:500])
        self.refuses(path, (), "cannot load")

    def test_tied_weights_and_methods_share_a_parameter(self):
        class Tied(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed, self.head = nn.Embedding(5, 4), nn.Linear(4, 5, bias=False)
                self.head.weight = self.embed.weight

            def forward(self, *tokens):
                return self.head(self.embed(tokens[0]) + torch.tensor([1.0, 2, 3, 4]))

            def score(self, x):
                return self.head(x * torch.tensor([4.0, 3, 2, 1]))

        module, tokens, (x,) = Tied(), torch.tensor([1, 4]), rows(2)
        model = baton.from_torch(module, {"forward": (tokens,), "score": (x,)})
        self.assert_same((model(tokens), model["score"](x)), (module(tokens), module.score(x)))
        self.assertFalse("%head.weight" in model.relay and "%embed.weight" in model.relay)


class Writes(Comparing):
    def test_writes_to_its_own_tensors_are_followed(self):
        def function(m, x):
            y = x.clone()
            view = y.t()
            y[0] = 1
            y[:, 1:].add_(2)
            y.view(-1)[::3] *= 2
            y.diagonal().zero_()
            with torch.enable_grad():
                y[y > 2.5] = -1.0
            return y, view, torch.add(x, x, out=torch.empty_like(x))

        self.agrees(Calls(function), rows(5))

    def test_writes_that_would_outlast_the_call_are_refused(self):
        def counts(m, x):
            m.calls = getattr(m, "calls", 0) + 1
            return x * m.calls

        def keeps(m, x):
            m.scale = x[0]
            return x + 1

        for function, words in (
            (lambda m, x: x[1].relu_() + 1, "input `tensors_0`"),
            (lambda m, x: x + m.shift.add_(1), "buffer `shift`"),
            (lambda m, x: x + m.layer.bias.zero_(), "layer.bias"),
            (lambda m, x: x + m.scale.mul_(2), "scale"),
            (counts, "attribute `calls`"),
            (keeps, "attribute `scale`"),
        ):
            with self.subTest(words):
                self.refuses(Calls(function), rows(3), words)


class Operators(Comparing):
    def test_those_without_a_row_are_decomposed(self):
        def function(m, x):
            image = x.view(1, 1, 4, 4)
            losses = F.cross_entropy(x, x.argmin(1)), F.smooth_l1_loss(x, x * 2)
            declined = torch.diag_embed(x, 1), torch.diff(x, prepend=x[:, :1])
            return (
                losses,
                declined,
                F.unfold(image, 2),
                F.pixel_unshuffle(image, 2),
                torch.rot90(x),
                x.sinc(),
            )

        self.agrees(Calls(function), rows(4))

    def test_strides_are_followed_only_where_they_are_known(self):
        self.agrees(lambda x: x.as_strided((2, 3), (5, 2), 1), rows(4))
        self.refuses(lambda x: x.t().as_strided((2, 3), (5, 2)), rows(4), "contiguous")

    def test_unsupported_ones_are_listed_at_once(self):
        class Exotic(nn.Module):
            def forward(self, x):
                y = torch.linalg.pinv(x)
                y = torch.cond(y.sum() > 0, lambda: torch.lgamma(y), lambda: y.sinc())
                return torch.fft.hfft(y).abs()

        error = self.refuses(export(Exotic(), rows(4)), ())
        self.assertEqual(
            error.message, "unsupported operators: aten::fft_hfft, aten::lgamma, aten::linalg_pinv"
        )
        self.assertIn(
            f"test_export.py:{line_of(Exotic, 'linalg')}: note: aten::linalg_pinv", str(error)
        )
