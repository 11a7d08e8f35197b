"""Trains the weights for forecast.relay: an LSTM that predicts the next sample of a sine wave.

Needs torch and safetensors, and takes about a minute.
"""

import math
from pathlib import Path

import torch
from safetensors.torch import save_file

HIDDEN, BATCH, LENGTH, STEPS = 32, 32, 64, 2500
SETTLING = 12  # samples that it may hear before its forecasts count


def waves() -> torch.Tensor:
    period = 6 + 24 * torch.rand(BATCH)
    turns = torch.arange(LENGTH + 1)[:, None] / period + torch.rand(BATCH)
    return torch.sin(2 * math.pi * turns)[..., None]


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    lstm, head = torch.nn.LSTM(1, HIDDEN), torch.nn.Linear(HIDDEN, 1, bias=False)
    optimiser = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        wave = waves()
        # The noise teaches it to recover from its own errors when it listens to itself.
        heard = wave[:-1] + 0.05 * torch.randn_like(wave[:-1])
        loss = (head(lstm(heard)[0]) - wave[1:])[SETTLING:].square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    weights = {
        "w_ih": lstm.weight_ih_l0,
        "w_hh": lstm.weight_hh_l0,
        "bias": lstm.bias_ih_l0 + lstm.bias_hh_l0,
        "w_out": head.weight,
    }
    path = Path(__file__).with_name("weights.safetensors")
    save_file({name: tensor.detach() for name, tensor in weights.items()}, path)


if __name__ == "__main__":
    main()
