"""Random operators: their distributions, and what a seed repeats."""

from unittest import mock

import baton
import numpy as np
import torch
from baton._torch import table
from comparing import Comparing, scripted
from test_operators import rows_of

SIZE = 20000
DRAWS = [
    "torch.rand(x.size(0))",
    "torch.randn([x.size(0), 2], dtype=torch.float64)",
    "torch.rand_like(x)",
    "torch.randn_like(x)",
    "x.clone().uniform_(2., 5.)",
    "x.clone().normal_(2., 3.)",
    "torch.ops.aten.normal_functional(x, 1., 2.)",
    "torch.normal(x, 2.)",
    "torch.normal(1., x)",
    "torch.normal(x, x)",
    "torch.randint(4, x.size())",
    "torch.randint(-2, 3, x.size())",
    "torch.bernoulli(x)",
    "x.clone().bernoulli_(0.9)",
    "torch.multinomial(torch.tensor([1., 0., 2., 5.]), x.size(0), True)",
    "torch.multinomial(torch.tensor([1., 0., 2., 5.]).repeat(x.size(0), 1), 2)[:, 1]",
]


def sampler(x: torch.Tensor) -> torch.Tensor:
    """Stops at a random step, which a compiled loop leaves to the VM to take again."""
    total = torch.zeros(())
    for _ in range(x.size(0)):
        draw = torch.rand(())
        if draw < 0.01:
            return total + draw
        total = total + 1
    return total


class Random(Comparing):
    def test_each_row_has_pytorchs_distribution(self):
        x = torch.full([SIZE], 0.25)
        torch.manual_seed(0)
        with mock.patch.object(table, "find", wraps=table.find) as find:
            for draw in DRAWS:
                with self.subTest(draw):
                    function = scripted("x: Tensor", f"return {draw}")
                    got = baton.from_torch(function, (x[:5],), dynamic={0: [0]}, seed=1)(x)
                    wanted = function(x).numpy()
                    self.assertEqual((got.dtype, got.shape), (wanted.dtype, wanted.shape))
                    for power in (1, 2, 3):
                        error = abs((got**power).mean() - (wanted**power).mean())
                        self.assertLess(error, 6 * (wanted**power).std() / SIZE**0.5)
        reached = {id(table.find(*call.args)) for call in find.call_args_list}
        self.assertEqual([n for n in rows_of("random") if id(table.ROWS[n]) not in reached], [])

    def test_a_seed_repeats_the_sequence_of_calls_on_every_executor(self):
        x = torch.zeros(5000)

        def calls(**options):
            model = baton.from_torch(sampler, (x,), **options)
            return [float(model(x)) for _ in range(3)]

        first = calls(seed=7, executor="interp")
        self.assertEqual(len(set(first)), 3)
        self.assertEqual(calls(seed=7, jit="always"), first)
        self.assertEqual(calls(seed=7, jit="never"), first)
        self.assertNotEqual(calls(seed=8), first)
        self.assertNotEqual(calls(), calls())

    def test_weights_that_are_no_distribution_are_a_fault(self):
        function = scripted("x: Tensor", "return torch.multinomial(x, 1)")
        model = baton.from_torch(function, (torch.ones(2),))
        for weights in ([0, 0], [-1, 2], [np.nan, 1]):
            with self.assertRaisesRegex(baton.Error, "multinomial needs"):
                model(np.float32(weights))
