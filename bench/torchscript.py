#!/usr/bin/env python3
"""Times recurrent modules in TorchScript and through `baton.from_torch`, on one thread.

Each has 64 inputs and 128 hidden units, and takes 256 steps at batch 1. Every answer is checked.
The contestants take turns, and each keeps its best median.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import baton
import torch
from machine import median_us
from torch import Tensor, nn
from torch.jit._script import script

STEPS, INPUTS, WIDTH = 256, 64, 128


class Lstm(nn.Module):
    """Appends each output to a list."""

    def __init__(self) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.randn(4 * WIDTH, INPUTS) / INPUTS**0.5)
        self.weight_hh = nn.Parameter(torch.randn(4 * WIDTH, WIDTH) / WIDTH)
        self.bias = nn.Parameter(torch.randn(4 * WIDTH))

    def gates(self, x: Tensor, h: Tensor) -> Tensor:
        return torch.mm(x, self.weight_ih.t()) + torch.mm(h, self.weight_hh.t()) + self.bias

    def cell(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        keep, forget, candidate, show = self.gates(x, h).chunk(4, 1)
        c = torch.sigmoid(forget) * c + torch.sigmoid(keep) * torch.tanh(candidate)
        return torch.sigmoid(show) * torch.tanh(c), c

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for step in x.unbind(0):
            h, c = self.cell(step, h, c)
            outputs.append(h)
        return torch.stack(outputs)


class NormalisedLstm(Lstm):
    def __init__(self) -> None:
        super().__init__()
        self.norm_i, self.norm_h = nn.LayerNorm(4 * WIDTH), nn.LayerNorm(4 * WIDTH)
        nn.init.constant_(self.norm_h.weight, 0.1)

    def gates(self, x: Tensor, h: Tensor) -> Tensor:
        return self.norm_i(x @ self.weight_ih.t()) + self.norm_h(h @ self.weight_hh.t())


class AssigningLstm(Lstm):
    """Writes each output into a tensor."""

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> Tensor:
        outputs = torch.empty(x.size(0), h.size(0), h.size(1))
        for t in range(x.size(0)):
            h, c = self.cell(x[t], h, c)
            outputs[t] = h
        return outputs


class StoppingLstm(Lstm):
    """Could stop at any step."""

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for t in range(x.size(0)):
            h, c = self.cell(x[t], h, c)
            outputs.append(h)
            if h.min() > 0.9:
                break
        return torch.stack(outputs)


class Stock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(INPUTS, WIDTH, bidirectional=True)

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> Tensor:
        return self.lstm(x, (torch.stack([h, h]), torch.stack([c, c])))[0]


CASES: dict[str, Callable[[], nn.Module]] = {
    "custom LSTM": Lstm,
    "with layer norm": NormalisedLstm,
    "with `outputs[t] = h`": AssigningLstm,
    "with a `break`": StoppingLstm,
    "bidirectional `nn.LSTM`": Stock,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for a contestant in a round")
    parser.add_argument("--profile", action="store_true", help="also print Baton's profiles")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", r".*torch\.jit\..* deprecated")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)

    print("| module | TorchScript µs | Baton µs | speed-up |\n|---|---|---|---|")
    inputs = torch.randn(STEPS, 1, INPUTS), torch.randn(1, WIDTH), torch.randn(1, WIDTH)
    for name, make in CASES.items():
        scripted = script(make().eval())
        model = baton.from_torch(scripted, inputs, dynamic={0: [0]}, threads=1)
        calls = partial(scripted, *inputs), partial(model, *inputs)
        rounds = [[median_us(c, options.seconds) for c in calls] for _ in range(options.rounds)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        torch.testing.assert_close(torch.tensor(calls[1]()), calls[0](), rtol=1e-3, atol=1e-4)
        print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.1f} |", flush=True)
        if options.profile:
            print(model.profile(*inputs))


if __name__ == "__main__":
    main()
