#!/usr/bin/env python3
"""Chats with SmolLM2, one line of standard input at a time. Its cache stays inside a stream.

Needs numpy, huggingface_hub, ml_dtypes, safetensors and tokenizers.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import baton
import ml_dtypes  # noqa: F401 (it gives numpy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
PARTS = ["input_layernorm", *(f"self_attn.{name}_proj" for name in "qkvo")]
PARTS += ["post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
LAYERS, END, BLOCK, CAPACITY = 30, 2, 32, 2048
NO_CACHES = [np.zeros((0, 2, 3, 64), np.float32)] * LAYERS


def load(**options: Any) -> baton.Model:
    """Gives the published weights the names of llama.relay's parameters."""
    names = {"embed": "embed_tokens", "gain": "norm"}
    for i in range(LAYERS):
        names |= {f"layers/{i}/{k}": f"layers.{i}.{part}" for k, part in enumerate(PARTS)}
    published = load_file(hf_hub_download(MODEL, "model.safetensors"))
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        save_file(
            {ours: published.pop(f"model.{name}.weight") for ours, name in names.items()}, file.name
        )
        return baton.load(Path(__file__).with_name("llama.relay"), params=file.name, **options)


def open_stream(model: baton.Model, temperature: float) -> baton.Stream:
    block = np.zeros(BLOCK, np.int32)
    return model.stream(block, temperature, NO_CACHES, feed={"caches": 1}, capacity=CAPACITY)


def answer(stream: baton.Stream, prompt: list[int], most: int) -> Iterator[int]:
    """The tokens that follow the prompt, up to the end of the turn."""
    for start in range(0, len(prompt), BLOCK):
        token = stream.push(np.array(prompt[start : start + BLOCK], np.int32))[0]
    for _ in range(most):
        if token[0] == END:
            return
        yield int(token[0])
        token = stream.push(token)[0]


# In nats, about twice what rounding the weights costs on a short answer. bfloat16 rounds nothing.
DIVERGENCE_LIMITS = {"int8": 0.07, "int4": 1.2, "bfloat16": 1e-4}


def check(model: baton.Model, prompt: list[int], tokens: list[int], limit: float) -> None:
    """Compares the odds of each token of a conversation with those that transformers gives."""
    import torch
    from transformers import AutoModelForCausalLM

    ids = np.array(prompt + tokens, np.int32)
    reference = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    wanted = reference(torch.tensor(ids)[None]).logits[0].detach().log_softmax(1)
    found = torch.from_numpy(model.logits(ids, NO_CACHES)).log_softmax(1)
    divergence = (wanted.exp() * (wanted - found)).sum(1).mean()
    odds = wanted[len(prompt) - 1 : -1]
    rank = (odds > odds.gather(1, torch.tensor(tokens)[:, None])).sum(1).max()
    if divergence > limit or rank > 60:
        sys.exit(f"it diverges from transformers by {divergence:.3f}, and drew rank {rank}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="int8", choices=["int8", "int4", "bfloat16"])
    parser.add_argument("--temperature", type=float, default=0.4)
    parser.add_argument("--seed", type=int, help="makes the answers repeat")
    parser.add_argument("--most", type=int, default=200, help="tokens in an answer")
    parser.add_argument("--save", metavar="FILE.so", help="first writes the model there")
    parser.add_argument("--load", metavar="FILE.so", help="uses a model that --save wrote")
    parser.add_argument("--check", action="store_true", help="compares with transformers")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    if options.load:
        model = baton.load(options.load, seed=options.seed)
    else:
        model = load(weights=options.weights, seed=options.seed)
    if options.save:
        example = np.zeros(1, np.int32), options.temperature, NO_CACHES
        model.save(options.save, inputs={"main": example, "logits": None})
    stream = open_stream(model, options.temperature)
    before = f"<|im_start|>system\n{SYSTEM}"
    print("Ask, and end with Ctrl-D.", file=sys.stderr)
    for turn, line in enumerate(sys.stdin):
        text = f"{before}<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n"
        prompt, tokens = tokenizer.encode(f"{text}<|im_start|>assistant\n").ids, []
        pieces = DecodeStream(skip_special_tokens=True)
        for token in answer(stream, prompt, options.most):
            print(pieces.step(tokenizer, token) or "", end="", flush=True)
            tokens.append(token)
        print()
        if options.check and turn == 0:
            check(model, prompt, tokens, DIVERGENCE_LIMITS[options.weights])
        before = ""


if __name__ == "__main__":
    try:
        main()
    except baton.Error as error:
        sys.exit(str(error))
