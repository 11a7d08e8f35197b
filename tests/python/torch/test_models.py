"""Whole models against PyTorch: recurrent layers of people's own, stock ones, and decoders."""

import itertools
from functools import partial

import baton
import models
import torch
from comparing import Comparing
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def state(width, batch=2):
    return models.LstmState(torch.randn(batch, width), torch.randn(batch, width))


def words(length):
    return (torch.randint(2, 7, (length,)),)


CELLS = (
    models.Cell,
    models.NormalisedCell,
    partial(models.NormalisedCell, norm=models.OwnLayerNorm),
)


class OwnLayers(Comparing):
    def test_one_layer(self):
        for cell, layer in itertools.product(CELLS, (models.Layer, models.BackwardLayer)):
            with self.subTest(cell=cell, layer=layer):
                self.agrees_at_lengths(
                    layer(cell, 3, 8), lambda n: (torch.randn(n, 2, 3), state(8))
                )

    def test_stacked_layers_of_different_widths(self):
        layers = [models.Layer(cell, 3 + 5 * i, 8 + 5 * i) for i, cell in enumerate(CELLS)]
        states = [state(8), state(13), state(18)]
        self.agrees_at_lengths(models.Stacked(layers), lambda n: (torch.randn(n, 2, 3), states))

    def test_stacked_both_ways_for_any_batch(self):
        def inputs(length, batch):
            states = [[state(8, batch), state(8, batch)] for _ in range(2)]
            return torch.randn(length, batch, 3), states

        layers = [models.BothWays(models.Cell, 3, 8), models.BothWays(models.NormalisedCell, 16, 8)]
        others = inputs(1, 1), inputs(9, 3)
        self.agrees(
            models.StackedBothWays(layers), inputs(5, 2), *others, dynamic={0: [0, 1], 1: [0]}
        )


class StockLayers(Comparing):
    def test_sequences(self):
        kinds = [nn.LSTM, nn.GRU, nn.RNN, partial(nn.RNN, nonlinearity="relu")]
        options = [{}, {"bidirectional": True, "batch_first": True, "bias": False, "dropout": 0.5}]
        for kind, option in itertools.product([*kinds, partial(nn.LSTM, proj_size=2)], options):
            with self.subTest(kind=kind, **option):
                shapes = [(5, 2, 3), (1, 1, 3), (17, 4, 3)]
                inputs = [(torch.randn(shape),) for shape in shapes]
                self.agrees(kind(3, 4, 2, **option), *inputs, dynamic={0: [0, 1]})

    def test_a_first_state_and_no_batch(self):
        h, c = torch.randn(2, 2, 4)
        self.agrees_at_lengths(nn.LSTM(3, 4, 2), lambda n: (torch.randn(n, 3), (h, c)))
        self.agrees_at_lengths(nn.GRU(3, 4, 2), lambda n: (torch.randn(n, 3), h))

    def test_cells(self):
        x, (h, c) = torch.randn(2, 3), state(4)
        self.agrees(nn.LSTMCell(3, 4), (x, (h, c)), (x, None))
        self.agrees(nn.LSTMCell(3, 4, bias=False), (x[0],))
        for cell in (nn.GRUCell(3, 4), nn.RNNCell(3, 4), nn.RNNCell(3, 4, nonlinearity="relu")):
            self.agrees(cell, (x, h), (x,))

    def test_packed_sequences(self):
        class Packed(nn.Module):
            def __init__(self, layer):
                super().__init__()
                self.layer = layer

            def forward(self, x: Tensor, lengths: Tensor):
                packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
                y, final = self.layer(packed)
                return pad_packed_sequence(y, padding_value=-1.0), final, y.data

        inputs = [
            (torch.randn(len(lengths), 7, 3), torch.tensor(lengths))
            for lengths in ([2, 7, 4], [1], [3, 5, 1, 2])
        ]
        for layer in (nn.LSTM(3, 4, 2, bidirectional=True), nn.GRU(3, 4)):
            self.agrees(Packed(layer), *inputs, dynamic={0: [0], 1: [0]})

    def test_padding_a_list(self):
        def padded(x: Tensor):
            prefixes = [x[: t + 1] for t in range(x.size(0))]
            return pad_sequence(prefixes), pad_sequence([x[:1], x], True, 9.0, "left")

        self.agrees_at_lengths(padded, lambda n: (torch.randn(n, 2),))


class Decoders(Comparing):
    def test_greedy_decoding_stops_at_the_end_token(self):
        sources = [words(length) for length in range(1, 16)]
        model = self.agrees(models.Translator(), *sources, dynamic={0: [0]})
        self.assertGreater(len({len(model(*source)[0]) for source in sources}), 2)

    def test_beam_search(self):
        sources = [(*words(length), length % 4 + 1) for length in range(1, 16)]
        model = self.agrees(models.BeamSearch(), *sources, dynamic={0: [0]})
        self.assertGreater(len({len(model(*source)[0]) for source in sources}), 2)

    def test_methods_share_weights(self):
        module = models.Translator().eval()
        memory = module.encode(*words(9))
        step = (torch.tensor([2, 3]), torch.randn(2, 16), memory)
        examples = {"forward": words(5), "encode": words(5), "step": step}
        dynamic = {"encode": {0: [0]}, "step": {"tokens": [0], "h": [0], "memory": [0]}}
        model = baton.from_torch(module, examples, dynamic)
        self.assertEqual(model.functions, ("main", "encode", "step"))
        source, smaller = words(11), (step[0][:1], step[1][:1], memory[:4])
        self.assert_same(model.encode(*source), module.encode(*source))
        self.assert_same(model.step(*smaller), module.step(*smaller))
        self.assert_same(model(*examples["forward"]), module(*examples["forward"]))
        self.assertEqual(model.relay.count("%embed.weight:"), 3)
