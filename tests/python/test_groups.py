"""Groups of streams: each member behaves as a stream of its own would."""

import random
import unittest

import baton
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

CELL = """
def @main(%x: Tensor[(1, 16), float32], %divisor: int32,
          %state: (Tensor[(1, 16), float32], List[int32]), %w: Tensor[(16, 16), float32]) {
  let %h = tanh(%x + nn.dense(%state.0, %w));
  (%h, (%h, Cons(@hd(%state.1) + 6 / %divisor, Nil)), @hd(%state.1))
}"""
FIRST = (np.zeros((1, 16), "float32"), 1, (np.ones((1, 16), "float32"), [0]))


class Groups(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)
        self.model = baton.parse(CELL, params={"w": self.rng.normal(0, 0.2, (16, 16)).astype("f")})
        self.group = self.model.group(9, *FIRST, feed={"state": 1})

    def frames(self, count):
        return self.rng.normal(size=(count, 1, 16)).astype("float32")

    def test_members_come_and_go(self):
        choices, streams = random.Random(0), {}
        spare = [self.model.stream(*FIRST, feed={"state": 1}) for _ in range(9)]
        for _ in range(60):
            while len(streams) < 9 and choices.random() < 0.6:
                member = self.group.join()
                streams[member] = spare[member]
                streams[member].reset()
            ready = choices.sample(sorted(streams), choices.randint(0, len(streams)))
            frames = self.frames(len(ready))
            outputs, state, counts = self.group.push(ready, frames)
            self.assertIsNone(state)
            self.assertEqual(outputs.shape, frames.shape)
            for member, frame, output, count in zip(ready, frames, outputs, counts, strict=True):
                expected = streams[member].push(frame)
                assert_allclose(output, expected[0], atol=1e-5)
                self.assertEqual(count, expected[2])
            for member in ready[:1]:
                self.group.leave(member)
                del streams[member]
            for member in ready[1:2]:
                self.group.reset(member)
                streams[member].reset()

    def test_a_refused_push_leaves_every_state(self):
        a, b = self.group.join(), self.group.join()
        self.group.push([a, b], self.frames(2), [1, 2])
        for members, rows, divisors, words in (
            ([a, b], 2, [1, 0], "by zero"),
            ([a, a], 2, [1, 1], "twice"),
            ([a, 5], 2, [1, 1], "no member 5"),
            ([a, -1], 2, [1, 1], "no member -1"),
            ([a, b], 3, [1, 1], "for each of the 2 members"),
        ):
            with self.subTest(words), self.assertRaisesRegex(baton.Error, words):
                self.group.push(members, self.frames(rows), divisors)
        assert_array_equal(self.group.push([b, a], self.frames(2))[2], [3, 6])

    def test_limits(self):
        self.assertEqual([self.group.join() for _ in range(9)], list(range(9)))
        self.assertRaisesRegex(baton.Error, "full", self.group.join)
        self.assertRaisesRegex(baton.Error, "no member 9", self.group.leave, 9)
        self.assertRaisesRegex(baton.Error, "size is 0", self.model.group, 0, *FIRST)
        growing = baton.parse("def @main(%s: Tensor[(?), int32]) { concatenate((%s, %s)) }")
        group = growing.group(2, [1], feed={"s": 0})
        self.assertRaisesRegex(baton.Error, "keep the shapes", group.push, [group.join()])
