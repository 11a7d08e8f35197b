"""Times a training step of a layer-norm LSTM on one core: eager PyTorch, and `baton.to_torch`.

A step is the forward pass, a squared error, the backward pass and a step of SGD. It needs torch.
"""

import os
import time

import baton
import torch

STEPS, INPUTS, ROUNDS = 256, 64, 5


class NormalisedLSTM(torch.nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.input = torch.nn.Linear(inputs, 4 * units)
        self.recurrent = torch.nn.Linear(units, 4 * units)
        self.gate_norm = torch.nn.LayerNorm(4 * units)
        self.cell_norm = torch.nn.LayerNorm(units)

    def forward(self, xs: torch.Tensor) -> torch.Tensor:
        h = c = torch.zeros(xs.shape[1], self.units)
        outputs = []
        for x in xs.unbind(0):
            i, f, g, o = self.gate_norm(self.input(x) + self.recurrent(h)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * self.cell_norm(c).tanh()
            outputs.append(h)
        return torch.stack(outputs)


def step_ms(module: torch.nn.Module, xs: torch.Tensor, wanted: torch.Tensor) -> float:
    """The fastest of the steps that fit in half a second."""
    optimiser = torch.optim.SGD(module.parameters(), lr=1e-4)
    times: list[float] = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        optimiser.zero_grad()
        (module(xs) - wanted).square().mean().backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    print("| units | PyTorch ms | to_torch ms | speed-up |\n|---|---|---|---|")
    for units in (64, 128):
        eager = NormalisedLSTM(INPUTS, units)
        xs, wanted = torch.randn(STEPS, 1, INPUTS), torch.randn(STEPS, 1, units)
        layer = baton.to_torch(baton.from_torch(eager, (xs,), dynamic={0: [0]}, threads=1))
        for module in (eager, layer):
            (module(xs) - wanted).square().mean().backward()
        for name, weight in eager.named_parameters():
            found = layer.get_parameter(name).grad
            torch.testing.assert_close(found, weight.grad, rtol=1e-2, atol=1e-4)
        rounds = [[step_ms(m, xs, wanted) for m in (eager, layer)] for _ in range(ROUNDS)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        print(f"| {units} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
