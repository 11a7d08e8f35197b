"""What `from_torch` takes, what it says when it cannot, and where its models can go."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import baton
import models
import numpy as np
import torch
from comparing import Comparing, line_of, scripted
from torch import Tensor, nn
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._serialization import save
from torch.jit._trace import trace

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]


class Heads(nn.Module):
    """Calculates with sizes, which a trace records as tensors."""

    def __init__(self):
        super().__init__()
        self.rnn, self.out = nn.LSTM(3, 8), nn.Sequential(nn.Linear(4, 2), nn.GELU())
        self.scale = torch.arange(20.0)

    def forward(self, x: Tensor):
        y = self.rnn(x)[0]
        steps, batch, width = y.shape
        y = y.reshape(steps * batch, 2, width // 2) / 2.5
        y[:, 0] += self.scale[:4]
        return self.out(y).view(steps, -1), y.sum() * 3, torch.arange(steps) + 1


def steps(length):
    return (torch.randn(length, 2, 3),)


class Importing(Comparing):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Sources(Importing):
    def test_each_form_of_a_module(self):
        module = Heads().eval()
        forms = {"scripted": script(module), "traced": trace(module, steps(5))}
        for name, form in list(forms.items()):
            save(form, self.folder / f"{name}.pt")
            with torch.jit.optimized_execution(True):
                forms |= {
                    f"{name} file": self.folder / f"{name}.pt",
                    f"{name} frozen": freeze(form),
                }
        for name, form in (forms | {"plain": module, "method": module.forward}).items():
            with self.subTest(name):
                model = baton.from_torch(form, steps(5), dynamic={0: [0]})
                for (x,) in (steps(1), steps(9)):
                    self.assert_same(model(x), module(x))

    def test_each_form_of_a_function(self):
        def function(x: Tensor):
            return (x * x.size(0)).flatten(1).softmax(1)

        for form in (function, script(function), trace(function, steps(5))):
            self.agrees_at_lengths(form, steps)

    def test_a_saved_loop(self):
        module = models.BeamSearch().eval()
        save(script(module), self.folder / "beam.pt")
        model = baton.from_torch(str(self.folder / "beam.pt"), torch.tensor([2, 3]), {0: [0]})
        self.assert_same(model([4, 2, 6]), module(torch.tensor([4, 2, 6])))

    def test_weights_are_copied_and_named_as_in_the_state(self):
        module, (x,) = Heads().eval(), steps(5)
        wanted, model = module(x), baton.from_torch(module, (x,))
        for name, weight in module.state_dict().items():
            self.assertIn(f"%{name}: Tensor", model.relay)
            weight.zero_()
        self.assert_same(model(x), wanted)

    def test_awkward_names(self):
        class Named(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.randn(3))
                self.parts = nn.ModuleDict({"ä b": nn.Linear(3, 3), "0": nn.Linear(3, 3)})
                self.parts["0"].weight = self.parts["ä b"].weight

            def forward(self, weight: Tensor, v: Tensor):
                loop = weight * self.weight
                for part in self.parts.values():
                    loop = part(loop) + v
                return loop

        self.agrees(Named(), tuple(torch.randn(2, 3)))

    def test_methods_with_names_of_the_prelude(self):
        class Filter(nn.Module):
            def update(self, x: Tensor):
                rows = [row for row in x]
                rows[-1] = self.stack(x)
                return torch.stack(rows)

            def stack(self, x: Tensor):
                return x.sum(0)

        module, (x,) = Filter(), steps(5)
        model = baton.from_torch(module, {"update": x, "stack": x})
        self.assert_same((model.update(x), model.stack(x)), (module.update(x), module.stack(x)))

    def test_the_text_has_pythons_names_and_fixed_shapes(self):
        state = tuple(torch.randn(2, 2, 4))
        text = baton.from_torch(models.Layer(models.Cell, 3, 4), (*steps(5), state), {0: [0]}).relay
        for part in ("%t: int64", "%outputs: List[Tensor[(2, 4), float32]]", "let %forget"):
            self.assertIn(part, text)


class Arguments(Importing):
    def test_defaults(self):
        function = scripted(
            'x, n: int = 2, by: float = 0.5, how: str = "add", y: Optional[Tensor] = None',
            'return x[:n] + by if how == "add" and y is None else x * by',
        )
        (x,) = steps(5)
        self.assertEqual(list(self.agrees(function, (x,))["main"].parameters), ["x"])
        model = self.agrees(function, (x, 3, 1.5), (x,), (x, 4, 2.0))
        self.assert_same(model(x, by=7), function(x, by=7.0))
        self.assert_same(baton.from_torch(function, (x, 1, 1.0, "mul"))(x), x * 0.5)

    def test_optionals(self):
        function = scripted("x, y: Optional[Tensor]", "return x if y is None else x + y")
        x, y = torch.randn(2, 3)
        self.agrees(function, (x, y), (x, None))
        self.agrees(function, (x, None))
        self.agrees(
            scripted("x, y: Optional[Tensor]", "return x.clamp(y, x * 0)"), (x, y), (x, None)
        )
        self.agrees(scripted("x, y: Optional[Tensor]", "return x[0] if y is None else y"), (x, y))

    def test_lists_and_dictionaries(self):
        x, y = torch.randn(2, 4, 3)
        function = scripted("xs: List[Tensor]", "return torch.cat(xs)")
        self.agrees(function, ([x, y],), ([x[:1], y, x],), dynamic={0: [0]})
        self.agrees(scripted("xs: List[Tensor]", "return [xs[1], xs[0] + xs[1]]"), ([x, y[0]],))
        self.agrees(
            scripted("x, sizes: List[int]", "return x.view(sizes)"), (x, [2, 6]), (x, [6, 2])
        )
        function = scripted("d: Dict[str, Tensor]", 'return {"sum": d["a"] + d["b"]}')
        self.agrees(function, ({"a": x, "b": y},), ({"b": y, "a": x * 2},))

    def test_a_number_that_picks_a_dimension_is_checked(self):
        model = self.agrees(scripted("x, dim: int", "return x.sum(dim)"), (*steps(5), 1))
        with self.assertRaisesRegex(baton.Error, "`dim` must be as in the example, 1"):
            model(*steps(5), 0)

    def test_sizes_are_fixed_unless_they_are_dynamic(self):
        model = baton.from_torch(Heads().eval(), (steps(5)[0].numpy(),), dynamic={"x": [-3]})
        self.assertEqual(model["main"].parameters, {"x": "Tensor[(?, 2, 3), float32]"})

    def test_mistakes(self):
        module, (x,) = Heads().eval(), steps(5)
        for example, dynamic, words in [
            ((), None, "takes (x), but there are 0"),
            ((x, x), None, "takes (x), but there are 2"),
            ((2,), None, "without an annotation it is a Tensor"),
            ((x.bfloat16(),), None, "lacks the element type bfloat16"),
            ((x,), {1: [0]}, "argument 1, which has no example"),
            ((x,), {0: [3]}, "axis 3, which `x` lacks"),
            ((x,), [0], "maps an argument's index"),
            ({"decode": (x,)}, None, "no method `decode`"),
            ({"forward": (x,)}, {0: [0]}, "with several methods"),
        ]:
            with self.subTest(words):
                self.refuses(module, example, words, dynamic=dynamic)
        self.refuses(7, (x,), "takes a module")
        (self.folder / "junk.pt").write_bytes(b"junk")
        self.refuses(self.folder / "junk.pt", (x,), "cannot load", "junk.pt")


class Messages(Importing):
    def test_all_unsupported_operators_with_their_lines(self):
        def function(x: Tensor):
            ys = [x]
            for _ in range(x.size(0)):
                ys.append(torch.digamma(ys[-1]))
                if torch.lgamma(x).sum() > 0:
                    x[0] = torch.erfinv(torch.stack(ys)).sum()
            while torch.digamma(x).sum() > 0:
                x = nn.functional.gumbel_softmax(x)
            return x

        error = self.refuses(function, steps(5), dynamic={0: [0]})
        names = "aten::digamma, aten::erfinv, aten::exponential_, aten::lgamma"
        self.assertEqual(error.message, f"unsupported operators: {names}")
        for name, text in ("digamma", "while"), ("erfinv", "erfinv"), ("exponential_", "gumbel"):
            self.assertIn(f"{__file__}:{line_of(function, text)}: note: aten::{name}", str(error))

    def test_training_mode(self):
        for layer in (nn.Dropout(), nn.BatchNorm1d(2), nn.GRU(3, 3, 2, dropout=0.5)):
            self.refuses(layer, steps(5), "training", ".eval()")

    def test_a_fault_in_a_layer_names_the_line_that_calls_it(self):
        model = baton.from_torch(models.Translator().eval(), torch.tensor([2, 3]))
        with self.assertRaisesRegex(baton.Error, "out of range") as caught:
            model([2, 99])
        place = caught.exception.file, caught.exception.line
        self.assertEqual(place, (models.__file__, line_of(models.Translator, "self.embed(source)")))

    def test_types_that_depend_on_the_run(self):
        for result, words in [
            ("x if c else x[0]", "Tensor[(2, 3), float32]"),
            ("x if c else x.long()", "int64"),
            ('{"a": x} if c else {"b": x}', "keys"),
            ("{int(x.sum()): x}", "key must be known"),
            ("x.sum(int(c))", "a dimension must be a constant"),
        ]:
            function = scripted("x", f"c = bool(x.sum() > 0)\nreturn {result}")
            self.assertEqual(self.refuses(function, steps(5), words).line, 3)


class Elsewhere(Importing):
    def test_saved_and_pickled(self):
        module, source = models.Translator().eval(), torch.tensor([2, 5, 3])
        model = baton.from_torch(module, {"forward": source, "encode": source})
        copies = [pickle.loads(pickle.dumps(model))]
        for name in ("model.relay", "model.bvm"):
            model.save(self.folder / name)
            copies.append(baton.load(self.folder / name))
        for copy in copies:
            self.assert_same(copy(source), module(source))
            self.assert_same(copy.encode(source), module.encode(source))

    def test_a_beam_search_is_called_from_c(self):
        module, example = models.BeamSearch().eval(), (torch.tensor([2, 5, 3]), 3)
        baton.from_torch(module, example, {0: [0]}).save(self.folder / "beam.so", inputs=example)
        library, program = Path(baton.__file__).parent / "libbaton.so.0", self.folder / "search"
        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{library.parent}"]
        sources = [f"-I{ROOT / 'api'}", HERE / "beam_search.c", library]
        subprocess.run(["cc", *flags, *sources, "-o", program], check=True)
        without_llvm = os.environ | {"BATON_CODEGEN": "/nonexistent"}
        for length in (1, 3, 6, 11):
            source, width = torch.randint(2, 7, (length,)), length % 4 + 1
            command = [program, self.folder / "beam.so", *map(str, [width, *source.tolist()])]
            score, *path = subprocess.check_output(command, env=without_llvm).split()
            self.assert_same((np.array(path, "int64"), float(score)), module(source, width))

    def test_recurrent_loops_compile_whole_with_their_input_products_batched(self):
        assigning = scripted(
            "x, w",
            """
            out, h = torch.empty(2, x.size(0), 3), torch.zeros(2, 3)
            for t in range(x.size(0)):
                h = torch.tanh(h.repeat(x.size(0), 1, 1).mean(0) + x[t : t + 1].squeeze(0) @ w)
                out[:, t] = h
            return out""",
        )
        (x,), state = steps(40), tuple(torch.randn(2, 2, 4))
        for source, arguments in [
            (models.Layer(models.Cell, 3, 4), (x, state)),
            (models.BackwardLayer(models.NormalisedCell, 3, 4), (x, state)),
            (nn.GRU(3, 4), (x,)),
            (assigning, (x, torch.randn(3, 3))),
        ]:
            with self.subTest(source):
                model = baton.from_torch(source, arguments, {0: [0]}, jit="always")
                self.assert_same(model(*arguments), source(*arguments))
                profile = model.profile(*arguments)
                self.assertRegex(profile, r"whole loop: take, .* and \d+ more")
                self.assertRegex(profile, r" 1  LLVM +fused: .*nn.dense.*\(40, 2, 3\)")

    def test_the_manual(self):
        page = (ROOT / "docs/pytorch.md").read_text()
        blocks = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
        self.assertGreater(len(blocks), 2)
        (self.folder / "manual.py").write_text("\n\n".join(blocks))
        package = {"PYTHONPATH": str(Path(baton.__file__).parents[1])}
        command = [sys.executable, "manual.py"]
        subprocess.run(command, cwd=self.folder, env=os.environ | package, check=True)
