"""Python's values into a model and out of it."""

import array
import gc
import pickle
import sys
import unittest
import weakref

import baton
import numpy as np
from baton import Data
from numpy.testing import assert_array_equal

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()  # noqa: SIM905
TREE = "type Phrase { Word(float32), Pair(Phrase, Phrase), Blank }\n"


def identity(type_text, prefix=""):
    return baton.parse(f"{prefix}def @main(%x: {type_text}) {{ %x }}")


class Arrays(unittest.TestCase):
    def test_a_large_result_is_not_copied_and_shares_nothing(self):
        text = """def @main(%x: Tensor[(?), float32], %w: Tensor[(?), float32]) {
            let %y = %x + 1f; (%y, %y, %y[1:], %x, %w, %w[1:], %w + 1f, cumsum(%x)) }"""
        x = np.ones(100_000, "float32")
        for executor in ("vm", "interp"):
            model = baton.parse(text, params={"w": x}, executor=executor)
            results, again = model(x), model(x)
            expected = [result.copy() for result in again]
            self.assertFalse(results[0].flags.owndata or results[-1].flags.owndata)
            for number, result in enumerate(results):
                result[:] = -number
            for number, (result, *others) in enumerate(zip(results, again, model(x), strict=True)):
                assert_array_equal(result, -number)
                assert_array_equal(others, [expected[number]] * 2)
            del model
            gc.collect()
            assert_array_equal(again[0], x + 1)

    def test_every_element_type(self):
        for dtype in DTYPES:
            model = identity(f"Tensor[?, {dtype}]")
            for shape in [(), (0,), (3,), (2, 0, 4), (2, 3, 4)]:
                with self.subTest(dtype=dtype, shape=shape):
                    x = np.arange(int(np.prod(shape))).reshape(shape).astype(dtype)
                    y = model(x)
                    self.assertIs(type(y), np.ndarray)
                    assert_array_equal(y, x, strict=True)

    def test_every_layout(self):
        text = "def @main(%x: Tensor[(?, ?), float32]) { %x * 2f }"
        x = np.arange(48, dtype="float32").reshape(6, 8)
        records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
        records["value"] = x
        layouts = {
            "transposed": x.T,
            "stepped": x[1::2, ::3],
            "reversed": x[::-1, ::-1],
            "broadcast": np.broadcast_to(x[0], (5, 8)),
            "swapped": x.astype(x.dtype.newbyteorder()),
            "swapped and reversed": x.astype(x.dtype.newbyteorder())[::-1],
            "read-only": np.frombuffer(x.tobytes(), "float32").reshape(6, 8),
            "unaligned": np.frombuffer(b"." + x.tobytes(), "float32", offset=1).reshape(6, 8),
            "offset": x.ravel()[1:41].reshape(5, 8),
            "field": records["value"],
            "subclass": x.view(np.recarray),
            "empty": x[:0, ::-1],
        }
        for jit in ("never", "always"):
            model = baton.parse(text, jit=jit)
            for name, given in layouts.items():
                with self.subTest(name, jit=jit):
                    wanted = np.array(given, "float32") * 2
                    assert_array_equal(model(given), wanted, strict=True)
                    assert_array_equal(model.bind({"x": given})(), wanted, strict=True)

    def test_dlpack_and_buffers(self):
        class Foreign:
            def __dlpack__(self, **options):
                return x[::2].__dlpack__(**options)

            def __dlpack_device__(self):
                return x.__dlpack_device__()

        x = np.arange(6, dtype="float32")
        model = identity("Tensor[(?), float32]")
        assert_array_equal(model(Foreign()), [0, 2, 4])
        assert_array_equal(model(array.array("f", [1, 2])), [1, 2])
        assert_array_equal(model(memoryview(x)), x)

    def test_any_byte_but_zero_is_true(self):
        model = baton.parse('def @main(%x: Tensor[(3), bool]) { cast(%x, dtype="int32") }')
        assert_array_equal(model(np.array([0, 1, 7], "uint8").view("bool")), [0, 1, 1])

    def test_results_are_their_own(self):
        model = baton.parse(
            """def @main(%x: Tensor[(2), float32], %w: Tensor[(2), float32]) {
                 let %y = %x + %w;
                 (%x, %w, [5f, 6f], %y, %y)
               }""",
            params={"w": np.array([3, 4], "float32")},
        )
        x = np.array([1, 2], "float32")
        for _ in range(2):
            for result, wanted in zip(
                model(x), [[1, 2], [3, 4], [5, 6], [4, 6], [4, 6]], strict=True
            ):
                assert_array_equal(result, wanted)
                self.assertTrue(result.flags.owndata)
                result[:] = -1
        assert_array_equal(x, [1, 2])

    def test_nothing_is_kept(self):
        model = identity("(Tensor[(?), float32], List[Tensor[(?), float32]], int32)")
        x = np.ones(3, "float32")
        before = sys.getrefcount(x)
        result = weakref.ref(model((x, [x, x], 1))[1][0])
        with self.assertRaises(baton.ArgumentError):
            model((x, [x, x], "one"))
        gc.collect()
        self.assertEqual(sys.getrefcount(x), before)
        self.assertIsNone(result())


class Numbers(unittest.TestCase):
    def test_they_take_the_parameters_type(self):
        for dtype, given in [
            ("float32", 0.1),
            ("float32", 3),
            ("float16", float("inf")),
            ("float64", 0.1),
            ("int8", -128),
            ("int32", True),
            ("int64", -(2**63)),
            ("uint64", 2**64 - 1),
            ("uint64", [1, 2**64 - 1]),
            ("bool", True),
            ("float32", [[1, 2.5], [3, 4]]),
            ("int32", (1, 2)),
            ("int32", []),
            ("float32", np.float32(2)),
        ]:
            with self.subTest(dtype=dtype, given=given):
                got = identity(f"Tensor[?, {dtype}]")(given)
                assert_array_equal(got, np.array(given, dtype), strict=True)

    def test_a_type_parameter_takes_what_it_is_given(self):
        model = baton.parse("def @main[A](%x: A) -> A { %x }")
        number, real, (flag, items), nothing = model((1, 2.5, (True, [np.int8(3)]), None))
        got = [value.dtype.name for value in (number, real, flag, *items)]
        self.assertEqual(got, ["int32", "float32", "bool", "int8"])
        self.assertIsNone(nothing)


class Structures(unittest.TestCase):
    def test_tuples_and_lists(self):
        model = identity("(List[(int32, float32)], (), List[List[int32]])")
        self.assertEqual(
            model([((1, 2), [3, 4]), (), [[], [5]]]), ([(1, 2.0), (3, 4.0)], (), [[], [5]])
        )

    def test_options(self):
        model = identity("Option[int32]")
        self.assertIsNone(model(None))
        self.assertIsNone(model())
        self.assertEqual(model(3), 3)
        self.assertEqual(model(Data("Some", 3)), 3)

    def test_nested_options_stay_apart(self):
        model = identity("Option[Option[int32]]")
        for value in [None, Data("Some", None), Data("Some", 3)]:
            self.assertEqual(model(value), value)

    def test_data_types(self):
        tree = Data("Pair", Data("Word", 1.5), Data("Pair", Data("Blank"), Data("Word", 2)))
        got = identity("Phrase", TREE)(tree)
        self.assertEqual(got, tree)
        self.assertNotEqual(got, Data("Pair", Data("Word", 1.5), Data("Blank")))
        self.assertEqual(pickle.loads(pickle.dumps(got)), tree)
        match got:
            case Data("Pair", (Data("Word", (number,)), _)):
                assert_array_equal(number, np.float32(1.5), strict=True)
            case _:
                self.fail(got)

    def test_data_types_with_arguments(self):
        model = baton.parse("def @main(%t: Tree[int8]) { (@size(%t), %t) }")
        tree = Data("Rose", 1, [Data("Rose", 2, []), Data("Rose", 3, [])])
        size, same = model(tree)
        self.assertEqual((size, same, same.fields[0].dtype), (3, tree, np.int8))

    def test_long_and_deep(self):
        count = 50_000
        self.assertEqual(identity("List[int32]")(list(range(count))), list(range(count)))
        deep = Data("zero")
        for _ in range(count):
            deep = Data("succ", deep)
        value, same = baton.parse("def @main(%n: nat) { (@nat_value(%n), %n) }")(deep)
        self.assertEqual(value, count)
        self.assertTrue(same == deep)


class Mistakes(unittest.TestCase):
    def test_messages(self):
        vector, x = "Tensor[(?), float32]", np.ones(2, "float32")
        for type_text, given, message in [
            (
                vector,
                np.ones(2),
                "`x` is float64 of shape (2,), but must be Tensor[(?), float32]; "
                'convert it with .astype("float32")',
            ),
            ("Tensor[(?), int32]", np.arange(2), '.astype("int32")'),
            ("int32", np.int64(1), '.astype("int32")'),
            (f"(int32, List[Option[{vector}]])", (1, [x, np.ones(2)]), "`x[1][1]` is float64"),
            (vector, x.astype("complex64"), "holds complex64"),
            (vector, np.array(["a"]), "holds str"),
            (vector, np.array([1], "datetime64[s]"), "holds datetime64"),
            (vector, np.ma.masked_array(x), ".filled("),
            (vector, "text", "is a str"),
            (vector, None, "is None"),
            (vector, [1, [2]], "makes no array"),
            (vector, [1, None], "other things than numbers"),
            ("int32", 1.0, "is 1.0, but must be int32"),
            ("int32", 2**31, "2147483648, which does not fit int32"),
            ("uint8", -1, "-1, which does not fit uint8"),
            ("int64", 2**70, "does not fit int64"),
            ("float32", 1e300, "does not fit float32"),
            ("bool", 1, "is 1, but must be bool"),
            ("(int32, int32)", (1,), "has length 1"),
            ("(int32, int32)", x, "pass a tuple"),
            ("List[float32]", x, "pass a list"),
            ("Phrase", 1.0, "pass a baton.Data"),
            ("Phrase", Data("Leaf"), "has the constructor `Leaf`"),
            ("Phrase", Data("Word"), "gives `Word` 0 fields in place of 1"),
            ("Phrase", Data("Pair", Data("Blank"), Data("Word", "a")), "`x.fields[1].fields[0]`"),
        ]:
            with self.subTest(message):
                with self.assertRaises(baton.ArgumentError) as caught:
                    identity(type_text, TREE)(given)
                self.assertIn(message, str(caught.exception))

    def test_a_wrong_shape_names_the_parameter(self):
        with self.assertRaisesRegex(baton.Error, r"x.*\(\?, 3\)") as caught:
            identity("Tensor[(?, 3), float32]")(np.ones((2, 4), "float32"))
        self.assertIn("(2, 4)", caught.exception.message)

    def test_a_list_that_holds_itself(self):
        loop = []
        loop.append(loop)
        with self.assertRaisesRegex(baton.ArgumentError, "holds itself"):
            baton.parse("def @main[A](%x: A) -> A { %x }")(loop)

    def test_functions_do_not_cross(self):
        with self.assertRaisesRegex(baton.Error, "function"):
            baton.parse("def @main(%f: fn (int32) -> int32) { %f(1) }")(abs)
        with self.assertRaisesRegex(baton.Error, "function"):
            baton.parse("def @main() { (1, fn (%x: int32) { %x }) }")()
