"""Trains the weights for writer.relay: an LSTM that predicts the next character of a text.

    python train.py TEXT

It needs torch and safetensors, and takes about two minutes on one core.

The weights beside it learnt from Isaac Newton's Opticks (fourth edition, 1730), which is in the
public domain, as transcribed by Suzanne Lybarger, Steve Harris, Josephine Paolucci and the Online
Distributed Proofreading Team. Debian's golang-1.19-src has that text, as
/usr/share/go-1.19/src/testdata/Isaac.Newton-Opticks.txt.
"""

import re
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

CODES, EMBEDDING, HIDDEN = 128, 32, 128
BATCH, LENGTH, STEPS = 32, 64, 5000


def prose(path: Path) -> torch.Tensor:
    """The ASCII codes of the text on one line, without its markup, tables and formulas."""
    text = re.sub(r"\[.*?\]|_", "", path.read_text(encoding="utf-8").replace("æ", "ae"))
    sentences = re.split(r"(?<=\.) ", " ".join(text.split()))
    plain = [s for s in sentences if re.fullmatch(r"[A-Za-z ,;:'?-]{20,}\.", s)]
    return torch.tensor(list(" ".join(s for s in plain if not re.search("[A-Z]{2}", s)).encode()))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    codes = prose(Path(sys.argv[1]))
    embed, lstm = nn.Embedding(CODES, EMBEDDING), nn.LSTM(EMBEDDING, HIDDEN)
    head = nn.Linear(HIDDEN, CODES)
    parameters = [*embed.parameters(), *lstm.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, STEPS, pct_start=0.05)
    for step in range(1, STEPS + 1):
        starts = torch.randint(len(codes) - LENGTH, (BATCH,))
        pieces = codes[torch.arange(LENGTH + 1)[:, None] + starts]
        scores = head(lstm(embed(pieces[:-1]))[0])
        loss = nn.functional.cross_entropy(scores.flatten(0, 1), pieces[1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: {loss.item():.2f} nats a character", flush=True)
    weights = {
        "embed": embed.weight,
        "w_x": lstm.weight_ih_l0,
        "w_h": lstm.weight_hh_l0,
        "bias": lstm.bias_ih_l0 + lstm.bias_hh_l0,
        "w_out": head.weight,
        "b_out": head.bias,
    }
    path = Path(__file__).with_name("weights.safetensors")
    save_file({name: tensor.detach() for name, tensor in weights.items()}, path)


if __name__ == "__main__":
    main()
