"""Times examples/whisper with int8 weights on one core, beside CTranslate2's int8.

usage: whisper.py SOUND    Needs what that example does, and ctranslate2, torch and transformers.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ctranslate2
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/whisper"))
import transcribe

ROUNDS = 12


def main() -> None:
    os.environ["BATON_CACHE"] = ""
    piece, rules = next(transcribe.pieces_of(sys.argv[1])), transcribe.rules()
    model = transcribe.load(weights="int8", threads=1, jit="always")
    with tempfile.TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(transcribe.MODEL)
        peer = ctranslate2.models.Whisper(
            converter.convert(folder, quantization="int8", force=True),
            compute_type="int8",
            intra_threads=1,
        )
    # The peer is given its features and the language, which Baton works out for itself.
    features = WhisperFeatureExtractor()(piece, sampling_rate=transcribe.RATE, return_tensors="np")
    view = ctranslate2.StorageView.from_array(features.input_features)
    prompt = model(piece, *rules)[:4].tolist()
    engines: dict[str, Callable[[], list[int]]] = {
        "Baton": lambda: model(piece, *rules).tolist(),
        "CTranslate2": lambda: peer.generate(view, [prompt], beam_size=1)[0].sequences_ids[0],
    }
    tokenizer = Tokenizer.from_file(hf_hub_download(transcribe.MODEL, "tokenizer.json"))
    best, texts = dict.fromkeys(engines, float("inf")), {}
    for _ in range(ROUNDS):
        for name, run in engines.items():
            start = time.perf_counter()
            tokens = run()
            best[name] = min(best[name], time.perf_counter() - start)
            texts[name] = tokenizer.decode(tokens).strip()
    print("| int8 | ms | text |\n|---|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {1000 * seconds:.0f} | {texts[name]} |")
    if len(set(texts.values())) > 1:
        sys.exit("the texts differ")


if __name__ == "__main__":
    main()
