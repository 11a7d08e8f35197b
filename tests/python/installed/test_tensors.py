"""PyTorch's tensors as arguments."""

import unittest

import baton
import torch
from numpy.testing import assert_array_equal


class Tensors(unittest.TestCase):
    def setUp(self):
        self.model = baton.parse("def @main(%x: Tensor[?, float32]) { %x + 1f }")

    def test_every_layout(self):
        x = torch.arange(12.0).reshape(3, 4)
        for name, given in {
            "dense": x,
            "scalar": x[1, 2],
            "transposed": x.T,
            "sliced": x[1:, ::2],
            "expanded": x[0].expand(5, 4),
            "parameter": torch.nn.Parameter(x),
            "in a graph": torch.nn.Parameter(x) * 2,
            "negated lazily": torch.complex(x, x).conj().imag,
            "empty": x[:0],
        }.items():
            with self.subTest(name):
                assert_array_equal(self.model(given), (given + 1).detach().numpy(), strict=True)

    def test_bool(self):
        model = baton.parse("def @main(%x: Tensor[(2), bool]) { logical_not(%x) }")
        assert_array_equal(model(torch.tensor([True, False])), [False, True])

    def test_weights_are_copied(self):
        weights = torch.nn.Parameter(torch.ones(2))
        bound = self.model.bind({"x": weights})
        weights.data.zero_()
        assert_array_equal(bound(), [2, 2])

    def test_mistakes(self):
        for given, message in [
            (torch.ones(2).double(), r"`x` is float64.*\.to\(torch.float32\)"),
            (torch.ones(2).bfloat16(), "`x` .*BFloat16"),
            (torch.ones(2).to_sparse(), "`x` .*[Ss]parse"),
            (torch.ones(2, device="meta"), "`x` .*meta"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(baton.ArgumentError, message):
                self.model(given)
