"""Streams."""

import unittest

import baton
import numpy as np
from numpy.testing import assert_array_equal

SUMS = """
def @main(%x: Tensor[(?), int32], %total: Tensor[(?), int32], %divisor: int32) {
  let %next = %total + %x;
  (sum(%next) / %divisor, %next)
}
"""


class Seeds(unittest.TestCase):
    TEXT = "def @main(%x: Tensor[(2), float32]) { random.normal_like(@random.seed(), %x) }"

    def test_each_push_draws_anew_and_a_reset_starts_again(self):
        model, x = baton.parse(self.TEXT, seed=4), np.zeros(2, "float32")
        calls = [model(x), model(x)]
        self.assertFalse(np.array_equal(*calls))
        stream = model.stream(x)
        for _ in range(2):
            assert_array_equal([stream.push(x=x), stream.push(x=x)], calls)
            stream.reset()

    def test_a_clone_goes_on_with_the_next_draws(self):
        model, x = baton.parse(self.TEXT, seed=4), np.zeros(2, "float32")
        stream = model.stream(x)
        first = stream.push(x)
        clone = stream.clone()
        assert_array_equal(clone.push(x), stream.push(x))
        clone.reset()
        assert_array_equal(clone.push(x), first)


class Growing(unittest.TestCase):
    TEXT = """
    def @main(%x: Tensor[(?, 2), int32], %divisor: int32, %caches: List[Tensor[(?, ?), int32]]) {
      let %rows = concatenate((@hd(%caches), %x));
      let %columns = concatenate((@nth(%caches, 1), transpose(%x)), axis=1);
      ((sum(%rows, axis=[0]) + 100 * %columns[:, 0]) / %divisor, Cons(%rows, Cons(%columns, Nil)))
    }"""

    def stream(self, **options):
        caches = [np.zeros((0, 2), "int32"), np.zeros((2, 0), "int32")]
        block = np.zeros((3, 2), "int32")
        return baton.parse(self.TEXT).stream(block, 1, caches, feed={"caches": 1}, **options)

    def test_blocks_of_any_length_add_up_to_the_capacity(self):
        stream, rows = self.stream(capacity=7), np.arange(1, 15, dtype="int32").reshape(7, 2)
        for start, end in ((0, 3), (3, 4), (4, 4), (4, 7)):
            total, caches = stream.push(rows[start:end])
            assert_array_equal(total, rows[:end].sum(0) + 100 * rows[0])
            self.assertIsNone(caches)

    def test_a_refused_push_leaves_the_state(self):
        stream = self.stream(capacity=4)
        stream.push([[1, 2], [3, 4]])
        for block, divisor, words in (
            ([[9, 9]] * 3, 1, "past the capacity of 4"),
            ([[9, 9]] * 4, 1, r"made for \(3, 2\)"),
            ([[9, 9]], 0, "by zero"),
        ):
            self.assertRaisesRegex(baton.Error, words, stream.push, block, divisor)
        assert_array_equal(stream.push([[5, 6]])[0], [109, 212])

    def test_a_clone_grows_by_itself(self):
        stream = self.stream(capacity=4)
        stream.push([[1, 2]])
        clone = stream.clone()
        stream.push([[10, 10]])
        assert_array_equal(clone.push([[3, 3]])[0], [104, 205])
        assert_array_equal(stream.push([[0, 0]])[0], [111, 212])
        stream.reset()
        assert_array_equal(stream.push([[2, 1]])[0], [202, 101])

    def test_growth_needs_a_capacity(self):
        self.assertRaisesRegex(baton.Error, "with a capacity", self.stream)
        self.assertRaisesRegex(baton.Error, "capacity", self.stream, capacity=0)


class Streams(unittest.TestCase):
    def setUp(self):
        self.model = baton.parse(SUMS)
        first = np.array([10, 20], "int32")
        self.stream = self.model.stream([0, 0], total=first, divisor=1, feed={"total": 1})
        first[:] = 0

    def test_state_is_kept_and_results_last(self):
        results = [self.stream.push([1, 2]), self.stream.push(x=[1, 2], divisor=2)]
        results.append(self.stream.push(np.arange(4, dtype="int32")[::-2]))
        self.assertEqual([int(total) for total, _ in results], [33, 18, 40])
        assert_array_equal([state for _, state in results], [[11, 22], [12, 24], [15, 25]])

    def test_reset_and_clone(self):
        self.stream.push([1, 1])
        clone = self.stream.clone()
        self.stream.reset()
        self.assertEqual(self.stream.push([0, 0])[0], 30)
        del self.stream, self.model
        self.assertEqual(clone.push([0, 0])[0], 32)

    def test_a_failed_push_leaves_the_state(self):
        for args, message in [
            (([1, 1], 0), "zero"),
            (([1, 1, 1],), r"`x` has shape \(3,\), but the stream was made for \(2,\)"),
            ((np.ones(2, "int64"),), "astype"),
            (([1, 1], 1, 1), "got 3 arguments"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(baton.Error, message):
                self.stream.push(*args)
        self.assertEqual(self.stream.push([0, 0])[0], 30)

    def test_writes_reach_neither_an_argument_nor_the_state_of_a_failed_push(self):
        model = baton.parse(
            """
          def @main(%ring: Tensor[(400), int32], %last: int32) {
            let %go = fn (%i, %r) {
              if (%i > %last) { %r } else { %go(%i + 1, %r with [0] += 1 with [%i] += 1) }
            };
            (%go(1, %ring),)
          }""",
            jit="always",
        )
        ring = np.zeros(400, "int32")
        self.assertEqual(model(ring, 9)[0][0], 9)
        self.assertFalse(ring.any())
        stream = model.stream(ring, 9, feed={"ring": 0})
        stream.push(9)
        with self.assertRaisesRegex(baton.Error, "index 400 is out of range"):
            stream.push(500)
        assert_array_equal(stream.push(2)[0][:11], [11, 2, 2, 1, 1, 1, 1, 1, 1, 1, 0])

    def test_a_result_that_is_no_tuple(self):
        stream = baton.parse("def @main(%n: int32) { %n * 2 }").stream(1, feed={"n": 0})
        self.assertEqual([stream.push() for _ in range(3)], [2, 4, 8])

    def test_wrong_feeds(self):
        for feed in [{"sum": 1}, {"total": 2}, {"total": 0}, {"total": "next"}]:
            with self.subTest(feed), self.assertRaises(baton.Error):
                self.model.stream([0], [0], 1, feed=feed)
