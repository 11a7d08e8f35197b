"""Measures examples/chat with int8 weights on one core: tokens beside ONNX Runtime's, perplexity
beside float32's, and the memory of a process that loads the saved model.

Needs what that example does, and onnx and onnxruntime.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import baton
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "examples/chat"))
import chat  # noqa: E402

EARLY, LATE, TIMED, ROUNDS = 32, 1500, 24, 5


def book_tokens() -> Any:
    """Text that the model cannot have seen."""
    pages = sorted((ROOT / "docs/book").glob("0*.md"))
    tokenizer = Tokenizer.from_file(hf_hub_download(chat.MODEL, "tokenizer.json"))
    return np.array([tokenizer.encode(page.read_text()).ids[:384] for page in pages], np.int32)


def perplexity(logits_of: Callable[[Any], Any], pages: Any) -> float:
    losses = []
    for ids in pages:
        logits = logits_of(ids)[:-1]
        logits = logits - logits.max(axis=1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), ids[1:]])
    return float(np.exp(np.mean(losses)))


def median_ms(step: Callable[[], object]) -> float:
    times = []
    for _ in range(TIMED):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


class Own:
    def __init__(self, model: baton.Model) -> None:
        self.stream = chat.open_stream(model, 0.4)

    def read(self, ids: Any) -> None:
        self.stream.reset()
        for start in range(0, len(ids), chat.BLOCK):
            self.token = self.stream.push(ids[start : start + chat.BLOCK])[0]

    def step(self) -> None:
        self.token = self.stream.push(self.token)[0]


class Peer:
    """Its caches are bound as both input and output, so it too appends in place."""

    def __init__(self, path: Path) -> None:
        import llama_onnx
        import onnxruntime

        llama_onnx.write_int8(load_file(hf_hub_download(chat.MODEL, "model.safetensors")), path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(path, options)
        self.binding, self.total = self.session.io_binding(), 0
        names = [each.name for each in self.session.get_inputs()[3:]]
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self.caches = {k: wrap(np.zeros((1, 3, chat.CAPACITY, 64), np.float32)) for k in names}

    def more(self, ids: Any) -> Any:
        self.total += len(ids)
        self.binding.bind_cpu_input("ids", np.array([ids], np.int64))
        self.binding.bind_cpu_input("last", np.array([self.total - 1], np.int32))
        self.binding.bind_cpu_input("total", np.array(self.total, np.int32))
        self.binding.bind_output(self.session.get_outputs()[0].name)
        for name, cache in self.caches.items():
            self.binding.bind_ortvalue_input(name, cache)
            self.binding.bind_ortvalue_output(f"more_{name}", cache)
        self.session.run_with_iobinding(self.binding)
        logits = self.binding.get_outputs()[0].numpy()[0]
        self.token = logits[-1].argmax()
        return logits

    def read(self, ids: Any) -> Any:
        self.total = 0
        return self.more(ids)

    def step(self) -> None:
        self.more([self.token])


def token_ms(engine: Own | Peer, ids: Any) -> float:
    engine.read(ids)
    return min(median_ms(engine.step) for _ in range(2))


def print_peak(path: str) -> None:
    own = Own(baton.load(path, threads=1))
    token_ms(own, np.zeros(EARLY, np.int32))
    status = Path("/proc/self/status").read_text()
    print(int(status.split("VmHWM:")[1].split()[0]) / 1024)


def main() -> None:
    os.environ["BATON_CACHE"] = ""
    pages = book_tokens()
    model, exact = chat.load(weights="int8", threads=1), chat.load(weights="bfloat16")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "chat.so")
        model.save(saved, inputs={"main": (np.zeros(1, np.int32), 0.4, chat.NO_CACHES)})
        size = saved.stat().st_size / 2**20
        peak = float(subprocess.check_output([sys.executable, __file__, saved]))
        peer = Peer(Path(folder, "chat.onnx"))
    wide = perplexity(lambda ids: exact.logits(ids, chat.NO_CACHES), pages)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    engines: dict[str, Own | Peer] = {"Baton": Own(model), "ONNX Runtime": peer}
    scorers = [lambda ids: model.logits(ids, chat.NO_CACHES), peer.read]
    rounds = [[token_ms(e, pages.ravel()[:EARLY]) for e in engines.values()] for _ in range(ROUNDS)]
    print(f"| int8 | ms a token | after {LATE} others | perplexity over float32's {wide:.1f} |")
    print("|---|---|---|---|")
    for (name, engine), early, scorer in zip(
        engines.items(), np.min(rounds, 0), scorers, strict=True
    ):
        late, ratio = token_ms(engine, pages.ravel()[:LATE]), perplexity(scorer, pages) / wide
        print(f"| {name} | {early:.1f} | {late:.1f} | {ratio:.3f} |")
    cache = chat.CAPACITY * sum(4 * np.prod(each.shape[1:]) for each in chat.NO_CACHES) / 2**20
    print(f"\nThe .so has {size:.0f} MiB, and the cache {cache:.0f}. The peak is {peak:.0f}.")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_peak(sys.argv[1])
    else:
        main()
