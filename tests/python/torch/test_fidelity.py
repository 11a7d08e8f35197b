"""A model means what the Python code means now, on any arguments, or else it is refused."""

import functools
import importlib.util
import itertools
import tempfile
import tomllib
import types
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import baton
import torch
from baton import _torch_version
from comparing import Comparing, line_of, rows
from torch import Tensor, nn
from torch.jit._script import script

X = torch.tensor([1.0, -2.0, 4.0])
SETTINGS = types.ModuleType("settings")


class Fidelity(Comparing):
    def module_from(self, text):
        """Each has the same name, as when a notebook's cell is run again."""
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "cell.py"
        path.write_text(f"import enum, typing, torch\n{text}\n")
        spec = importlib.util.spec_from_file_location("cell", path)
        module = importlib.util.module_from_spec(spec)
        self.enterContext(mock.patch.dict("sys.modules", cell=module))
        spec.loader.exec_module(module)
        return module

    def unchecked_agrees(self, source, example, *others):
        model = baton.from_torch(source, example, check=False)
        for arguments in (example, *others):
            self.assert_same(model(*arguments), source(*arguments))


class Scaler:
    def __init__(self, by: float):
        self.by = by

    def apply(self, x: Tensor) -> Tensor:
        return x * self.by * SETTINGS.scale


def scaled(x: Tensor) -> Tensor:
    return x * SETTINGS.scale


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.function = scaled

    def forward(self, x):
        return scaled(x), self.function(x), Scaler(2.0).apply(x), x + SETTINGS.scale


class NeverStale(Fidelity):
    def test_a_setting_that_has_changed(self):
        SETTINGS.scale = 7.0
        users_own = script(Scaled())
        for SETTINGS.scale in (1.0, 2.0, 3.0):
            self.unchecked_agrees(nn.Sequential(Scaled()), (X,))
            self.unchecked_agrees(scaled, (X,))
        self.assert_same(baton.from_torch(users_own, X)(X)[0], X * 7)

    def test_definitions_that_have_changed(self):
        text = """
class Mode(enum.Enum):
    FAST = {n}
class Pair(typing.NamedTuple):
    field_{n}: torch.Tensor
class Box:
    def __init__(self, x: torch.Tensor):
        self.x = x * {n}
def helper(x):
    return x + {n}
def f(x):
    for _ in range(int(x[0])):
        x = helper(x)
    return Pair(Box(x).x + Mode.FAST.value)
"""
        for n in (2, 3):
            cell = self.module_from(text.format(n=n))
            self.unchecked_agrees(cell.f, (X,))
        cell.helper = scaled
        SETTINGS.scale = 5.0
        self.unchecked_agrees(cell.f, (X,))

    def test_classes_that_the_user_has_scripted_still_fit(self):
        class Pair(NamedTuple):
            x: Tensor

        SETTINGS.scale = 2.0
        script(Scaler)

        @script
        def use(scaler: Scaler, x: Tensor):
            return scaler.apply(x)

        def function(x, n: int):
            for _ in range(n):
                x = use(Scaler(3.0), x)
            return Pair(x)

        self.agrees(function, (X, 1), (X, 2))


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments) * 2

    return wrapper


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        wrapper.name = function.__name__
        return function(*arguments, **keywords)

    return wrapper


class Repeat(nn.Module):
    def forward(self, x, n: int):
        for _ in range(n):
            x = x.sin()
        return x


class PythonsMeaning(Fidelity):
    def function_of(self, body):
        lines = "".join(f"\n    {line}" for line in body.split("; "))
        # The first line cannot be traced, so these are all translated from TorchScript.
        start = "\n    x = x.clone() if x[0] < 9 else -x"
        return self.module_from(f"def f(x, k: int, flag: bool):{start}{lines}").f

    def test_expressions(self):
        cases = list(itertools.product([X, X * 0], [1, 0, -5], [True, False]))
        for body in (
            "return x * (k or 3), k and 3, k or k + 1 or 7, float(k) or 0.5",
            "xs = [2, k]; return xs.pop() or 5, len(xs)",
            "return bool(flag or x.any()), bool(k > 0 and x.all()), not (k and flag)",
            "done = flag or (x > 0).any(); return int(done)",
            "y = float(k); y %= 1.5; k %= 3; flag |= k > 1; return k, y, flag",
            "view = x[:2]; x %= 3; x **= 2; return view",
            "m = x > 0; view = m[:2]; m |= x < -1; m ^= flag; m &= True; return view",
            "y = x.long(); y[1:] <<= 1; y[y > 0] ^= 1; y >>= 1; return y",
            "m = x > 0; return m | True, m & flag, m * flag, m | int(flag), x[m ^ True]",
            "return torch.full((2,), True), torch.where(x > 0, flag, False)",
        ):
            with self.subTest(body):
                self.unchecked_agrees(self.function_of(body), *cases)

    def test_augmented_assignment_changes_what_other_names_see(self):
        cases = list(itertools.product([X], [3, 0, -5], [True]))
        for body in (
            "xs = [x]; ys = xs; xs *= 2; return torch.stack(ys)",
            "xs = [1, k]; ys = xs; xs *= k; return len(ys), sum(ys)",
            "xs = [x]; xs *= 2; xs[0] += 1; return xs[1], x",
            "xs = [[k]]; ys = xs[0]; xs[0] *= 2; return len(ys)",
            "d = {'a': [k]}; ys = d['a']; d['a'] *= 2; d['a'] += [1]; return len(ys)",
            "d = {'a': x}; d['a'] += 1; d['a'] *= k; d['a'] -= 2; d['a'] /= 4; return x",
            "d = {'a': k}; d['a'] += 2; d['a'] *= k; d['a'] %= 4; return d['a']",
            "xs = [1, 2, k]; xs[-1] += xs.pop(); return xs[0], xs[1]",
            "at = [0, 1, 2]; x[at.pop()] %= 3; x[at.pop() :] += 1; return x, len(at)",
            "x[slice(1, 2)] += k; x[[int(flag), 2]] *= 3; x[torch.arange(2), None] -= 1; return x",
            "at = [0, 1]; xs = [k, 7]; xs[at.pop()] %= 4; xs[at.pop()] += 1; return xs[0], xs[1]",
        ):
            with self.subTest(body):
                self.unchecked_agrees(self.function_of(body), *cases)

    def test_what_torchscript_would_misread_is_refused(self):
        for body, words in (
            ("return x / (x.sum() or 1.0)", "gives one of its operands"),
            ("return x * (flag and k)", "gives one of its operands"),
            ("return x * (k > 0 and k or 3)", "gives one of its operands"),
            ("return x * max(x[0], x[1])", "takes this tensor of floats for an int"),
        ):
            with self.subTest(body):
                self.assertEqual(self.refuses(self.function_of(body), (X, 1, True), words).line, 4)

    def test_code_around_forward_runs(self):
        class OwnCall(nn.Tanh):
            def __call__(self, x):
                return super().__call__(x).clamp(max=0.9999)

        class Decorated(nn.Module):
            @doubled
            def forward(self, x):
                return x + 1

        hooked = nn.Tanh()
        hooked.register_forward_hook(lambda module, inputs, y: y * 3)
        normed = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
        for module in (OwnCall(), Decorated(), hooked, normed):
            for source in (module, nn.Sequential(module), module.forward):
                self.unchecked_agrees(source, (X,), (X * 9,))
        with nn.modules.module.register_module_forward_hook(lambda module, inputs, y: y + 1):
            self.unchecked_agrees(nn.Tanh(), (X,))

    def test_wrappers_that_only_delegate_keep_their_loops(self):
        class Typed(Repeat):
            def __call__(self, *arguments, **keywords):
                return super().__call__(*arguments, **keywords)

        class Logged(Repeat):
            forward = logged(torch.no_grad()(Repeat.forward))

        class Doubled(Repeat):
            forward = doubled(Repeat.forward)

        for module in (Typed(), Logged()):
            self.agrees(module, (X, 1), (X, 5))
        self.refuses(Doubled(), (X, 1), "skips a decorator of Repeat.forward", "n == 1")


class Tracing(Fidelity):
    """TorchScript compiles no lambda, nor a function that takes `*more`."""

    def test_a_frozen_loop_or_branch_is_refused_with_torchscripts_reason(self):
        def loops(x, n, *more):
            for _ in range(n):
                x = x.sin()
            return x

        error = self.refuses(loops, (X, 2), "variable number of arguments", "n == 2")
        self.assertIn("variable number of arguments", error.message)
        self.assertIn(f"{__file__}:{line_of(loops, 'range')}: note", str(error))
        layers = nn.ModuleList([nn.Tanh(), nn.ReLU()])
        for function, argument in (
            (lambda x, n: x if n > 2 else -x, 3),
            (lambda x, n: nn.Sequential(*layers[:n])(x), 1),
            (lambda x, flag: x if flag else -x, True),
            (lambda x, heat: x / heat if 2 * heat > 0 else x, 0.5),
            (lambda x, _: x + 1 if x.size(0) % 2 else x, None),
            (lambda x, _: x + 1 if x.size(0) > 3 else x, None),
            (lambda x, _: sum(piece.sum() for piece in x.split(3)), None),
        ):
            with self.subTest(line=function.__code__.co_firstlineno):
                self.refuses(function, (*rows(5), argument), "would freeze", dynamic={0: [0]})

    def test_both_sides_of_a_test_for_size_0_or_1_are_traced(self):
        layer = nn.Linear(3, 3)

        def function(x, mask, *more):
            y = layer(x) * mask[..., None]
            y = y.cumsum(1) if x.size(1) > 1 else -y
            return {"y": y + 1 if mask.size(0) == 1 else y.flatten(0, 1)[None], "n": x.size(0)}

        sizes = (4, 5), (1, 5), (4, 1), (1, 1), (2, 2)
        examples = [(torch.randn(*each, 3), torch.rand(each)) for each in sizes]
        self.agrees(function, *examples, dynamic={0: [0, 1], 1: [0, 1]})
        self.agrees_at_lengths(lambda x: x.amax(0) if x.size(0) else x.new_ones(3), rows, (0, 1))
        self.agrees_at_lengths(lambda x: x.sum(0) / max(x.size(0), 1), rows, (0, 1))

    def test_a_test_that_pytorch_has_made_before_is_seen(self):
        def function(x, *more):
            return x.t().reshape(-1) + (1 if x.size(0) == 1 else 2)

        self.agrees_at_lengths(function, rows)

    def test_what_freezes_nothing_is_traced(self):
        def function(x, n, scale, *more):
            assert scale > 0
            if x.size(0) > 9:
                raise ValueError("too long")
            for _ in range(x.size(1)):
                x = x * scale + n
            return x

        model = self.agrees(function, (*rows(5), 2, 0.5), (*rows(1), -3, 0.5), dynamic={0: [0]})
        self.assertRaisesRegex(baton.Error, "assumed x.size", model, *rows(10), 2, 0.5)
        self.assertRaisesRegex(baton.Error, "`scale` was exported as", model, *rows(5), 2, 0.7)

    def test_a_write_to_a_list_or_dictionary_among_the_arguments_is_refused(self):
        self.refuses(lambda xs: xs.append(xs[0] + 1) or xs[1], ([X],), "changes its input `xs`")
        self.refuses(lambda d: d.pop("a") + 1, ({"a": X},), "changes its input `d`")


class Versions(Fidelity):
    def test_the_package_states_them(self):
        settings = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
        extras = settings["project"]["optional-dependencies"]
        self.assertEqual(extras["torch"], [_torch_version.REQUIREMENT])

    def test_others_get_a_message(self):
        for version in ("2.4.1+cpu", "3.0.0a0+git"):
            patched = mock.patch.object(torch, "__version__", version)
            with patched, self.assertRaises(ImportError) as caught:
                baton.from_torch(scaled, X)
            self.assertIn(f"{_torch_version.REQUIREMENT}, but this is torch", str(caught.exception))
