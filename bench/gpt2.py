#!/usr/bin/env python3
"""Times greedy decoding of distilgpt2 on one thread, by examples/gpt2 and by transformers."""

import argparse
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples/gpt2/decode.py"))
PROMPT = "The conductor raised her baton, and the orchestra"
TARGET = 1.2


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """By the processor's time, which other work disturbs less than it does the clock."""
    start = time.process_time()
    return call(), time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=64, help="tokens to add")
    parser.add_argument("--rounds", type=int, default=5, help="the best of these counts")
    parser.add_argument("--prompt", default=PROMPT)
    options = parser.parse_args()

    torch.set_num_threads(1)
    model = GPT2LMHeadModel.from_pretrained(EXAMPLE["MODEL"])
    prompt = torch.tensor(AutoTokenizer.from_pretrained(EXAMPLE["MODEL"]).encode(options.prompt))
    decode, import_seconds = timed(lambda: EXAMPLE["decoder"](model, threads=1))
    runners = {
        "baton": lambda: decode(prompt, options.count).tolist(),
        "generate": lambda: EXAMPLE["reference"](model, prompt, options.count).tolist(),
    }
    rounds = [{name: timed(run) for name, run in runners.items()} for _ in range(options.rounds)]
    tokens = rounds[0]["generate"][0]
    if any(decoded != tokens for each in rounds for decoded, _ in each.values()):
        sys.exit("the tokens differ")

    added = len(tokens) - len(prompt)
    best = {name: min(each[name][1] for each in rounds) for name in runners}
    print(f"{len(prompt)} tokens and {added} more; from_torch took {import_seconds:.2f} s")
    for name, seconds in best.items():
        first = rounds[0][name][1]
        print(f"{name:>8}: {seconds * 1e3 / added:5.1f} ms a token; the first call {first:.2f} s")
    ratio = best["generate"] / best["baton"]
    print(f"{ratio:.2f}x generate; the target is {TARGET}x")
    return ratio < TARGET


if __name__ == "__main__":
    sys.exit(main())
