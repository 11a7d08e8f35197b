#!/usr/bin/env python3
"""Writes down what is said in a sound file, with Whisper. Each 30 seconds are one call into Baton.

Needs numpy, huggingface_hub, safetensors, soundfile, soxr and tokenizers.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import baton
import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "openai/whisper-tiny"
RATE, SAMPLES, LAYERS, VOCABULARY = 16000, 480000, 4, 51865


def load(**options: Any) -> baton.Model:
    """Arranges the published weights as the types of whisper.relay have them."""
    published = load_file(hf_hub_download(MODEL, "model.safetensors"))

    def weight(name: str) -> Any:
        return published[f"model.{name}.weight"]

    def pair(name: str) -> Any:
        return weight(name), published[f"model.{name}.bias"]

    def attention(name: str) -> Any:
        q, v, out = (pair(f"{name}.{part}_proj") for part in ("q", "v", "out"))
        return pair(f"{name}_layer_norm"), q, weight(f"{name}.k_proj"), v, out

    def layers(side: str, *kinds: str) -> Iterator[Any]:
        for name in (f"{side}.layers.{i}" for i in range(LAYERS)):
            mlp = tuple(pair(f"{name}.{part}") for part in ("final_layer_norm", "fc1", "fc2"))
            yield *(attention(f"{name}.{kind}_attn") for kind in kinds), mlp

    encoder = pair("encoder.conv1"), pair("encoder.conv2"), weight("encoder.embed_positions")
    decoder = weight("decoder.embed_tokens"), weight("decoder.embed_positions")
    params = {
        "encoder": (*encoder, [*layers("encoder", "self")], pair("encoder.layer_norm")),
        "decoder": (*decoder, [*layers("decoder", "self", "encoder")], pair("decoder.layer_norm")),
    }
    return baton.load(Path(__file__).with_name("whisper.relay"), params=params, **options)


def rules() -> tuple[NDArray[Any], int, int]:
    """A language comes first, then the task and "no timestamps", and then only text."""
    config = json.loads(Path(hf_hub_download(MODEL, "generation_config.json")).read_text())
    bars = np.full((5, VOCABULARY), -np.inf, np.float32)
    bars[0, list(config["lang_to_id"].values())] = 0
    bars[1, config["task_to_id"]["transcribe"]] = bars[2, config["no_timestamps_token_id"]] = 0
    bars[3:, : config["eos_token_id"] + 1] = 0
    bars[3:, config["suppress_tokens"]] = bars[3, config["begin_suppress_tokens"]] = -np.inf
    return bars, config["decoder_start_token_id"], config["eos_token_id"]


def pieces_of(path: str) -> Iterator[NDArray[Any]]:
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    sound = soxr.resample(channels.mean(axis=1), rate, RATE)
    for start in range(0, len(sound), SAMPLES):
        piece = sound[start : start + SAMPLES]
        yield np.pad(piece, (0, SAMPLES - len(piece)))


def reference(piece: NDArray[Any]) -> list[int]:
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    features = WhisperFeatureExtractor()(piece, sampling_rate=RATE, return_tensors="pt")
    model = WhisperForConditionalGeneration.from_pretrained(MODEL)
    return list(model.generate(features.input_features, task="transcribe")[0].tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", help="a .wav, .flac or .ogg file")
    parser.add_argument("--weights", default="int8", choices=["int8", "float16", "float32"])
    parser.add_argument("--check", action="store_true", help="compares with transformers")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    model = load(weights=None if options.weights == "float32" else options.weights)
    for piece in pieces_of(options.sound):
        text = tokenizer.decode(model(piece, *rules()).tolist())
        print(text.strip())
        if options.check and text != (wanted := tokenizer.decode(reference(piece))):
            sys.exit(f"transformers hears: {wanted}")


if __name__ == "__main__":
    try:
        main()
    except soundfile.LibsndfileError as error:
        sys.exit(str(error))
