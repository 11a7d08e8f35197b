"""to_torch: gradients against autograd's own, and the layer as PyTorch's tools use it."""

import copy
import pickle
import tempfile
import unittest
from pathlib import Path

import baton
import numpy as np
import onnx
import torch
from torch import nn

CELL = """
def @main[n](%xs: Tensor[(n, 2), float64], %state: (Tensor[(2), float64], int32),
             %w: Tensor[(2, 2), float64], %gain: float64) {
  let %step = fn (%h, %x) { let %next = tanh(%gain * %x + nn.dense(%h, %w)); (%next, %next) };
  (@scan(%step, %state.0, %xs).1, %state.1 + 1)
}"""


def cell():
    weights = {"w": np.array([[0.5, -0.2], [0.1, 0.3]]), "gain": np.float64(0.7)}
    return baton.parse(CELL, params=weights)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(7, 4), nn.Linear(6, 7)
        self.lstm, self.gru = nn.LSTM(4, 3, 2, bidirectional=True), nn.GRU(6, 6)

    def forward(self, ids):
        return self.out(self.gru(self.lstm(self.embed(ids))[0])[0]).log_softmax(-1)


class Settling(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.register_buffer("scale", torch.tensor([0.5, 0.4, 0.3]))

    def forward(self, x):
        seen = torch.zeros(4, 3)
        turn = 0
        while bool(x.abs().sum() > 0.8) and turn < 4:
            x = self.layer(x).tanh() * self.scale + 0.3 * x
            seen[turn] = x
            turn += 1
        return seen.cumsum(0)


def seeing():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=2, padding=1),
        nn.BatchNorm2d(4),
        nn.GELU(),
        nn.ConvTranspose2d(4, 4, 2, groups=2),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(3),
        nn.GroupNorm(2, 4),
    )


class Gradients(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_gradcheck(self):
        layer = baton.to_torch(cell())
        names = [name for name, _ in layer.named_parameters()]
        self.assertEqual(names, ["w", "gain"])

        def call(xs, h, *weights):
            given = dict(zip(names, weights, strict=True))
            return torch.func.functional_call(layer, given, (xs, (h, 1)))[0]

        inputs = [torch.randn(3, 2).double(), torch.randn(2).double(), *layer.parameters()]
        inputs = [each.detach().requires_grad_() for each in inputs]
        self.assertTrue(torch.autograd.gradcheck(call, inputs))
        self.assertTrue(torch.autograd.gradgradcheck(call, inputs))

    def test_imported_modules_have_their_own_gradients(self):
        attending = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        for module, x, dynamic in (
            (Recurrent(), torch.randint(7, (5, 2)), {0: [0, 1]}),
            (Settling(), torch.tensor([3.0, -2.0, 1.0]), None),
            (seeing(), torch.randn(2, 2, 9, 8), {0: [0]}),
            (attending, torch.randn(2, 5, 8), {0: [1]}),
        ):
            with self.subTest(type(module).__name__):
                layer = baton.to_torch(baton.from_torch(module.eval(), (x,), dynamic))
                cotangent = torch.randn(module(x).shape)
                found = []
                for each in (module, layer):
                    given = x.clone().requires_grad_(x.is_floating_point())
                    each(given).backward(cotangent)
                    found.append({k: p.grad for k, p in each.named_parameters()} | {0: given.grad})
                torch.testing.assert_close(found[1], found[0], rtol=1e-3, atol=1e-4)

    def test_the_initialisers_of_an_onnx_file_are_trained(self):
        model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
            g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {5, 6}>
            { z = MatMul(x, w) y = Add(z, b) }""")
        layer = baton.to_torch(baton.parse(model.SerializeToString(), name="g.onnx"))
        layer(torch.tensor([[1.0, 2.0]])).sum().backward()
        found = [weight.grad.tolist() for weight in layer.parameters()]
        self.assertEqual(found, [[[1, 2], [1, 2]], [1, 1]])  # the import has transposed w

    def test_the_literals_of_a_program_are_not(self):
        layer = baton.to_torch(baton.parse("def @main(%x: float32) { %x * [1f, 2f] }"))
        self.assertEqual(list(layer.parameters()), [])


class Layers(unittest.TestCase):
    ARGUMENTS = (torch.ones(3, 2).double(), (torch.zeros(2).double(), 4))

    def test_an_optimiser_trains_it_and_baton_gets_it_back(self):
        layer = baton.to_torch(cell())
        optimiser = torch.optim.Adam(layer.parameters(), lr=0.05)
        for _ in range(150):
            optimiser.zero_grad()
            (layer(*self.ARGUMENTS)[0] - 0.25).square().sum().backward()
            optimiser.step()
        outputs, count = layer.to_baton()(np.ones((3, 2)), (np.zeros(2), 4))
        np.testing.assert_allclose(outputs, 0.25, atol=0.01)
        self.assertEqual(count, 5)

    def test_copies_and_files(self):
        layer = baton.to_torch(cell())
        with tempfile.TemporaryDirectory() as folder:
            cell().save(Path(folder, "cell.bvm"))
            loaded = baton.to_torch(baton.load(Path(folder, "cell.bvm")))
        for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), loaded):
            torch.testing.assert_close(other.state_dict(), layer.state_dict())
            torch.testing.assert_close(other(*self.ARGUMENTS), layer(*self.ARGUMENTS))

    def test_trees_and_lists_are_arguments(self):
        layer = baton.to_torch(
            baton.parse("""type T { Leaf(float32), Node(List[T]) }
            def @main(%t: T) -> float32 { match (%t) {
              Leaf(%x) => %x, Node(%ts) => @foldl(fn (%p, %t) { %p * @main(%t) }, 1f, %ts) } }""")
        )
        a, b = (torch.tensor(value, requires_grad=True) for value in (2.0, 3.0))
        leaves = [baton.Data("Leaf", each) for each in (a, b, a)]
        layer(baton.Data("Node", leaves)).backward()
        self.assertEqual((a.grad, b.grad), (12, 4))

    def test_random_draws_are_refused(self):
        text = "def @main(%x: float32) { %x * random.uniform(@random.seed(), shape=[]) }"
        self.assertRaisesRegex(baton.Error, "draws random", baton.to_torch, baton.parse(text))
