#!/usr/bin/env python3
"""Continues a text with GPT-2. The whole loop, with its growing cache, is one call into Baton."""

import argparse
from typing import Any

import baton
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MODEL = "distilbert/distilgpt2"


def as_linear(layer: Any) -> nn.Linear:
    """GPT-2's layers hold their weights transposed. This makes a view of them."""
    linear = nn.Linear(*layer.weight.shape, device="meta")
    linear.weight, linear.bias = nn.Parameter(layer.weight.T), layer.bias
    return linear


class Block(nn.Module):
    """One layer. Time is the first axis of its keys and values, so Baton appends in place."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.heads, self.width = block.attn.num_heads, block.attn.head_dim
        self.norm_1, self.norm_2 = block.ln_1, block.ln_2
        self.project, self.merge = as_linear(block.attn.c_attn), as_linear(block.attn.c_proj)
        self.widen, self.narrow = as_linear(block.mlp.c_fc), as_linear(block.mlp.c_proj)

    def forward(
        self, x: Tensor, mask: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        new = self.project(self.norm_1(x)).view(-1, 3, self.heads, self.width)
        keys = torch.cat([keys, new[:, 1]])
        values = torch.cat([values, new[:, 2]])
        seen = F.scaled_dot_product_attention(
            new[:, 0].transpose(0, 1), keys.transpose(0, 1), values.transpose(0, 1), mask
        )
        x = x + self.merge(seen.transpose(0, 1).flatten(1))
        x = x + self.narrow(F.gelu(self.widen(self.norm_2(x)), approximate="tanh"))
        return x, keys, values


class Greedy(nn.Module):
    """Greedy decoding with the weights of a `transformers.GPT2LMHeadModel`, which it shares."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        body = model.transformer
        self.words, self.positions, self.norm = body.wte, body.wpe, body.ln_f
        self.blocks = nn.ModuleList(Block(block) for block in body.h)
        self.end = model.config.eos_token_id

    def forward(self, tokens: Tensor, count: int) -> Tensor:
        """`tokens` and up to `count` more. The end token is the last."""
        keys = [torch.zeros(0, block.heads, block.width) for block in self.blocks]
        values = [torch.zeros(0, block.heads, block.width) for block in self.blocks]
        unseen = tokens
        for _ in range(count):
            places = torch.arange(tokens.size(0))
            unseen_places = places[-unseen.size(0) :]
            mask = places <= unseen_places.unsqueeze(1)
            x = self.words(unseen) + self.positions(unseen_places)
            for i, block in enumerate(self.blocks):
                x, keys[i], values[i] = block(x, mask, keys[i], values[i])
            unseen = F.linear(self.norm(x[-1:]), self.words.weight).argmax(1)
            tokens = torch.cat([tokens, unseen])
            if int(unseen[0]) == self.end:
                break
        return tokens


def decoder(model: Any, threads: int | None = None) -> baton.Model:
    example = (torch.zeros(2, dtype=torch.int64), 1)
    return baton.from_torch(Greedy(model).eval(), example, dynamic={0: [0]}, threads=threads)


def reference(model: Any, tokens: Tensor, count: int) -> Tensor:
    """What `transformers` itself decodes."""
    batch = tokens.unsqueeze(0)
    decoded: Tensor = model.generate(
        batch,
        attention_mask=torch.ones_like(batch),
        max_new_tokens=count,
        do_sample=False,
        pad_token_id=model.config.eos_token_id,
    )
    return decoded[0]


def main() -> None:
    from transformers import AutoTokenizer, GPT2LMHeadModel

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="+", help="each is continued by itself")
    parser.add_argument("--count", type=int, default=32, help="the most tokens to add")
    parser.add_argument(
        "--model", default=MODEL, help="a GPT-2 on the Hugging Face hub, or a folder"
    )
    parser.add_argument("--check", action="store_true", help="compare with transformers' generate")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = GPT2LMHeadModel.from_pretrained(options.model)
    decode = decoder(model)
    for prompt in options.prompt:
        tokens = torch.tensor(tokenizer.encode(prompt) or [model.config.bos_token_id])
        decoded = decode(tokens, options.count).tolist()
        print(tokenizer.decode(decoded))
        if options.check and decoded != reference(model, tokens, options.count).tolist():
            raise SystemExit("transformers decodes other tokens")


if __name__ == "__main__":
    main()
