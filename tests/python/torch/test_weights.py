"""Modules whose weights are encoded, or are bfloat16 already."""

import pickle
import unittest

import baton
import numpy as np
import torch
from torch import nn


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Conv1d(16, 64, 3)
        self.memory = nn.GRU(64, 96)
        self.head = nn.Linear(96, 40)

    def forward(self, x):
        return self.head(self.memory(self.front(x).permute(2, 0, 1))[0])


def distance(found, wanted):
    return np.linalg.norm(np.asarray(found) - wanted) / np.linalg.norm(wanted)


class Weights(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.module, self.x = Listener().eval().requires_grad_(False), torch.randn(2, 16, 9)
        self.bytes = sum(weight.nbytes for weight in self.module.parameters())

    def test_encoded_on_import_and_kept_so_in_a_pickle(self):
        model = baton.from_torch(self.module, (self.x,), weights="int8", keep="head.*", jit="never")
        found, data = model(self.x), pickle.dumps(model)
        self.assertTrue(1e-4 < distance(found, self.module(self.x).numpy()) < 0.03)
        self.assertLess(len(data), 0.45 * self.bytes)
        np.testing.assert_array_equal(pickle.loads(data)(self.x), found)

    def test_bfloat16_weights_stay_small_and_compute_in_float32(self):
        model = baton.from_torch(self.module.bfloat16(), (self.x,))
        self.assertLess(distance(model(self.x), self.module.float()(self.x).numpy()), 1e-5)
        self.assertLess(len(pickle.dumps(model)), 0.65 * self.bytes)
