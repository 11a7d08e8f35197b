"""Loading, calling, describing, saving and pickling models."""

import contextlib
import copy
import gc
import io
import json
import pickle
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path

import baton
import numpy as np
from baton._layout import Fields, Items, Maybe, Signature
from numpy.testing import assert_allclose, assert_array_equal

NETWORK = """
def @encode(%x: Tensor[(?, 2), float32], %w: Tensor[(3, 2), float32]) { tanh(nn.dense(%x, %w)) }
def @total(%h: Tensor[(?, 3), float32]) { sum(%h) }
def @main(%x: Tensor[(?, 2), float32], %w: Tensor[(3, 2), float32], %scale: float32) {
  @total(tanh(nn.dense(%x, %w))) * %scale
}
"""
X = np.linspace(-1, 1, 8, dtype="float32").reshape(4, 2)
W = np.linspace(0, 1, 6, dtype="float32").reshape(3, 2)


class ModelTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model = baton.parse(NETWORK, params={"w": W})

    def check(self, model):
        for x in (X, X[:1]):
            assert_allclose(model.encode(x), np.tanh(x @ W.T), rtol=1e-5)
            assert_allclose(model(x, 2), np.tanh(x @ W.T).sum() * 2, rtol=1e-4)


class Calls(ModelTest):
    def test_by_position_and_by_name(self):
        self.check(self.model)
        self.assertEqual(self.model(scale=2, x=X), self.model(X, 2))
        self.assertEqual(self.model["main"](X, scale=2), self.model(X, 2))

    def test_print_goes_to_standard_error(self):
        model = baton.parse('def @main(%n: int32) { print(%n + 1, label="next"); %n }')
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            self.assertEqual(model(2), 2)
        self.assertEqual(errors.getvalue(), "next: 3\n")

    def test_wrong_arguments(self):
        for args, kwargs, message in [
            ((X,), {}, "@main got no argument for `scale`; it takes (x, scale)"),
            ((X, 1, 2), {}, "got 3 arguments"),
            ((X, 1), {"x": X}, "got `x` twice"),
            ((X,), {"scales": 1}, "has no parameter `scales`"),
            ((X, 1), {"timeout": 0}, "more than 0 seconds"),
            ((X, 1), {"max_memory": -1}, "at least 1 byte"),
        ]:
            with self.subTest(message), self.assertRaises(TypeError) as caught:
                self.model(*args, **kwargs)
            self.assertIn(message, caught.exception.message)

    def test_any_name_can_be_a_parameter_or_a_function(self):
        model = baton.parse(
            'def @save(%self: int32, %timeout: int32, %"é 1": int32) { %self - %timeout * %"é 1" }'
        )
        self.assertEqual(model["save"](self=9, timeout=2, **{"é 1": 3}), 3)
        self.assertEqual(model["save"](9, 2, 3, timeout=60), 3)

    def test_a_missing_function(self):
        self.assertFalse(hasattr(self.model, "decode"))
        with self.assertRaisesRegex(baton.Error, "decode"):
            self.model["decode"]
        with self.assertRaisesRegex(baton.Error, "main"):
            baton.parse("def @one() { 1 }\ndef @two() { 2 }")()

    def test_a_function_outlives_its_model(self):
        encode = self.model.encode
        del self.model
        gc.collect()
        assert_allclose(encode(X), np.tanh(X @ W.T), rtol=1e-5)


class Loading(ModelTest):
    def test_options(self):
        (self.folder / "réseau.relay").write_text(NETWORK)
        np.savez(self.folder / "w.npz", w=W)
        for options in [
            {"executor": "interp"},
            {"jit": "always", "threads": 2, "target": "llvm"},
            {"threads": None},
        ]:
            with self.subTest(**options):
                path = self.folder / "réseau.relay"
                self.check(baton.load(path, params=self.folder / "w.npz", **options))
        with np.load(self.folder / "w.npz") as mapping:
            self.check(baton.parse(NETWORK, params=mapping))

    def test_weights_are_copied(self):
        weights = W.copy()
        model = baton.parse(NETWORK, params={"w": weights})
        weights[:] = 0
        self.check(model)

    def test_binding_leaves_the_model_as_it_was(self):
        self.assertEqual(self.model.bind({"scale": 2})(X), self.model(X, 2))

    def test_mistakes(self):
        for options, message in [
            ({"thread": 1}, "no option `thread`"),
            ({"threads": "many"}, "many"),
            ({"jit": "sometimes"}, "sometimes"),
            ({"params": {"v": W}}, "no function has a parameter `v`"),
            ({"params": {"w": W.astype("float64")}}, r"`w` is float64.*astype"),
            ({"params": {"w": W.T}}, r"\(2, 3\)"),
            ({"params": self.folder / "none.npz"}, "none.npz"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(baton.Error, message):
                baton.parse(NETWORK, **options)
        with self.assertRaisesRegex(baton.Error, "none.relay"):
            baton.load(self.folder / "none.relay")

    def test_errors_have_a_place_and_pickle(self):
        with self.assertRaises(baton.Error) as checking:
            baton.parse("def @main() {\n  1 + 2f\n}", name="sum.relay")
        with self.assertRaises(baton.Error) as running:
            baton.parse("def @main(%n: int32) {\n  1 / %n\n}", name="sum.relay")(0)
        for caught, words in [(checking, "int32 and float32"), (running, "zero")]:
            for error in (caught.exception, pickle.loads(pickle.dumps(caught.exception))):
                self.assertEqual((error.file, error.line, error.column), ("sum.relay", 2, 5))
                self.assertIn(words, error.message)
                self.assertRegex(str(error), r"^sum.relay:2:5: error: .*\n +2 \|   1 ")


class Describing(ModelTest):
    def test_functions_and_types(self):
        self.assertEqual(self.model.functions, ("encode", "total", "main"))
        self.assertIn("total", self.model)
        self.assertIn("total", dir(self.model))
        self.assertEqual(
            repr(self.model.encode),
            "@encode(%x: Tensor[(?, 2), float32]) -> Tensor[(?, 3), float32]",
        )

    def test_text_reads_back(self):
        self.check(baton.parse(self.model.relay, params={"w": W}))

    def test_operators(self):
        self.assertEqual(self.model.ops(), {"nn.dense": 2, "tanh": 2, "multiply": 1, "sum": 1})

    def test_warnings(self):
        self.assertEqual(self.model.warnings, "")
        model = baton.parse("def @main(%x: Option[int32]) { match (%x) { _ => 1, None => 2 } }")
        self.assertIn("warning", model.warnings)

    def test_profile(self):
        self.assertIn("nn.dense", self.model.profile(X, scale=2))
        self.assertIn("nn.dense", str(json.loads(self.model.encode.profile(X, format="json"))))
        with self.assertRaisesRegex(baton.ArgumentError, "table, json, trace"):
            self.model.profile(X, 2, format="csv")


class Saving(ModelTest):
    def test_each_format_loads_and_pickles(self):
        for name in ("model.relay", "model.bvm", "model.so"):
            with self.subTest(name):
                self.model.save(self.folder / name, inputs=(X, 2))
                loaded = baton.load(self.folder / name)
                self.check(loaded)
                (self.folder / name).unlink()
                self.check(pickle.loads(pickle.dumps(loaded)))

    def test_functions_that_pass_a_weight_on_or_reuse_its_name(self):
        model = baton.parse(
            """def @scale(%x: float32, %w: float32) { %x * %w }
               def @count(%w: int32) { %w + 1 }
               def @main(%x: float32, %w: float32) { (@scale(%x, %w + 1f), @count(1)) }""",
            params={"w": 3},
        )
        for name in ("model.relay", "model.bvm", "model.so"):
            with self.subTest(name):
                model.save(self.folder / name)
                loaded = baton.load(self.folder / name)
                self.assertEqual(loaded(2), (8, 2))
                self.assertEqual(loaded.scale(2), 6)
                self.assertEqual(baton.parse(loaded.relay)(2), (8, 2))
        self.assertEqual(pickle.loads(pickle.dumps(model))(2), (8, 2))

    def test_a_stripped_file_runs_and_has_its_text(self):
        self.model.save(self.folder / "model.bvm", strip=True)
        loaded = baton.load(self.folder / "model.bvm")
        self.check(loaded)
        loaded.save(self.folder / "model.relay")
        self.check(baton.load(self.folder / "model.relay"))

    def test_chosen_functions(self):
        self.model.save(self.folder / "model.so", inputs={"total": (np.ones((2, 3), "float32"),)})
        self.assertEqual(baton.load(self.folder / "model.so").total([[1, 2, 3]]), 6)

    def test_a_failure_leaves_no_file(self):
        for name, inputs in [("model.txt", None), ("model.so", (X,)), ("no/model.bvm", None)]:
            with self.subTest(name), self.assertRaises(baton.Error):
                self.model.save(self.folder / name, inputs=inputs)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_pickles_keep_every_function(self):
        again = pickle.loads(pickle.dumps(self.model))
        self.check(again)
        self.assertEqual(again.total([[1, 2, 3]]), 6)
        self.assertEqual(pickle.loads(pickle.dumps(self.model.total))([[1, 2, 3]]), 6)
        self.check(copy.deepcopy(self.model))

    def test_pickles_of_generic_programs(self):
        model = baton.parse(
            """def @twice[A](%f: fn (A) -> A, %x: A) -> A { %f(%f(%x)) }
               def @main(%n: int32) { @twice(fn (%k: int32) { %k * 3 }, %n) }""",
            executor="interp",
        )
        self.assertEqual(pickle.loads(pickle.dumps(model))(2), 18)

    def test_pickles_hold_weights_once_and_no_cpu(self):
        weights = np.random.default_rng(0).random(100_000, "float32")
        text = "".join(f"def @{f}(%w: Tensor[(100000), float32]) {{ %w }}\n" for f in "fg")
        model = baton.parse(text, params={"w": weights}, target="llvm -mcpu=native")
        pickled = pickle.dumps(model)
        self.assertLess(len(pickled), weights.nbytes * 1.1)
        self.assertNotIn(b"-mcpu", pickled)
        assert_array_equal(pickle.loads(pickled).g(), weights)


class Signatures(unittest.TestCase):
    def setUp(self):
        state = Fields(keys=("h", "c"), name="State")
        signature = Signature(
            arguments={"batch": Fields(keys=("a", "b")), "state": Maybe(state)},
            result=Fields(
                (Items(Fields(keys=("a", "b"))), Maybe(state), None), ("all", "state", 7)
            ),
            defaults={"n": 5},
        )
        model = baton.parse(
            """def @main(%batch: (int32, int32), %state: Option[(int32, int32)], %n: int32) {
                 (Cons(%batch, Nil), %state, %n)
               }"""
        )
        self.model = pickle.loads(pickle.dumps(model._with_signatures({"main": signature})))

    def test_dictionaries_and_defaults(self):
        got = self.model({"b": 2, "a": 1})
        self.assertEqual(got, {"all": [{"a": 1, "b": 2}], "state": None, 7: 5})

    def test_named_tuples(self):
        got = self.model({"a": 1, "b": 2}, namedtuple("Mine", "h c")(3, 4), 0)["state"]
        for state in (got, pickle.loads(pickle.dumps(got))):
            self.assertEqual((type(state).__name__, state.h, state.c), ("State", 3, 4))

    def test_wrong_keys(self):
        with self.assertRaisesRegex(baton.ArgumentError, r"batch.* \['a'\], not \['a', 'b'\]"):
            self.model({"a": 1})
