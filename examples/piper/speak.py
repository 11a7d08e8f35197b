#!/usr/bin/env python3
"""Speaks a text into a .wav file, with a Piper voice as it is published.

Needs numpy, huggingface_hub and soundfile, and the program espeak-ng for the phonemes.
"""

import argparse
import json
import re
import subprocess
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import baton
import numpy as np
import soundfile
from huggingface_hub import hf_hub_download

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def phonemes(sentence: str, language: str) -> str:
    """espeak-ng drops the punctuation, which the voice needs, so each clause goes by itself."""
    clauses = []
    for words, mark in re.findall(r"(.+?)([,;:.!?]*)(?:(?<=[,;:.!?])\s+|$)", sentence):
        command = ["espeak-ng", "-q", "--ipa", "-v", language, "--stdin"]
        spoken = subprocess.run(command, input=words, capture_output=True, text=True, check=True)
        clauses.append(" ".join(spoken.stdout.split()) + mark[:1])
    return unicodedata.normalize("NFD", " ".join(clauses))


def inputs_of(text: str, config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For each sentence: a start, its phonemes and an end, with a pad behind all but the last."""
    table, scales = config["phoneme_id_map"], config["inference"]
    for sentence in re.split(r"(?<=[.!?])\s+", " ".join(text.split())):
        known = [each for each in phonemes(sentence, config["espeak"]["voice"]) if each in table]
        ids = [number for each in ["^", *known] for number in table[each] + table["_"]] + table["$"]
        yield {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": np.array(
                [scales[k] for k in ("noise_scale", "length_scale", "noise_w")], "f"
            ),
        }


def check(path: str, inputs: dict[str, Any]) -> None:
    """Without noise, every engine gives the same sound."""
    import onnxruntime

    quiet = inputs | {"scales": np.array([0, 1, 0], np.float32)}
    wanted, found = (
        onnxruntime.InferenceSession(path).run(None, quiet)[0],
        baton.load(path)(**quiet),
    )
    if found.shape != wanted.shape or np.linalg.norm(found - wanted) > np.linalg.norm(wanted) / 100:
        sys.exit("ONNX Runtime gives another sound")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("output", metavar="FILE.wav")
    parser.add_argument("--weights", choices=["int8", "float16"])
    parser.add_argument("--seed", type=int, help="makes the sound repeat")
    parser.add_argument("--check", action="store_true", help="compares with ONNX Runtime")
    options = parser.parse_args()

    path = hf_hub_download(VOICES, VOICE)
    config = json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_text("utf-8"))
    model = baton.load(path, weights=options.weights, seed=options.seed)
    sentences, rate = list(inputs_of(options.text, config)), config["audio"]["sample_rate"]
    sound = np.concatenate([np.pad(model(**each).ravel(), (0, rate // 5)) for each in sentences])
    soundfile.write(options.output, sound / max(1, np.abs(sound).max()), rate)
    if options.check:
        check(path, sentences[0])


if __name__ == "__main__":
    main()
