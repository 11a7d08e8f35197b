"""examples/gpt2 on a tiny model with random weights, and transformers' own code for it."""

import sys
from pathlib import Path

import baton
import torch
from comparing import Comparing
from transformers import GPT2Config, GPT2LMHeadModel

sys.path.append(str(Path(__file__).resolve().parents[3] / "examples/gpt2"))
from decode import decoder, reference  # noqa: E402

WORDS, POSITIONS = 40, 48


def tiny_model():
    sizes = {"vocab_size": WORDS, "n_positions": POSITIONS, "n_embd": 24, "n_layer": 2, "n_head": 3}
    config = GPT2Config(**sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=7)
    return GPT2LMHeadModel(config).eval()


class Decoding(Comparing):
    def test_the_tokens_are_those_of_generate(self):
        model = tiny_model()
        decode, added = decoder(model), set()
        for length in range(1, 17):
            prompt = torch.randint(WORDS, (length,))
            wanted = reference(model, prompt, 30)
            self.assert_same(decode(prompt, 30), wanted)
            added.add(len(wanted) - length)
        self.assertTrue(min(added) < 30 == max(added), "some end early, and some do not")

    def test_too_long_a_text_is_a_fault_at_its_line(self):
        with self.assertRaisesRegex(baton.Error, r"decode\.py:\d+: error: .*48"):
            decoder(tiny_model())(torch.ones(POSITIONS + 1, dtype=torch.int64), 1)

    def test_the_model_of_transformers_goes_through_export(self):
        model = tiny_model()
        self.agrees_at_lengths(
            lambda tokens: model(tokens, use_cache=False).logits,
            lambda n: (torch.randint(WORDS, (2, n)),),
            lengths=(2, 23),
            axis=1,
        )
