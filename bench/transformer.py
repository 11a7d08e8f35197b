"""Times all-MiniLM-L6-v2 on one sentence and one core, beside ONNX Runtime, with peak memory.

Needs numpy, onnxruntime and huggingface_hub, and GNU time.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

TARGETS = {"Baton": "llvm", "Baton with `-libs=cblas`": "llvm -libs=cblas"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baton", default=Path(__file__).resolve().parents[1] / "build/baton")
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(0, 30000, (1, options.tokens))
    inputs: dict[str, Any] = {"input_ids": ids, "token_type_ids": np.zeros_like(ids)}
    inputs["attention_mask"] = np.ones_like(ids)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, settings)
    os.environ["BATON_CACHE"] = ""

    print("| | ms | peak MiB | compile ms |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **inputs)
        for name, target in TARGETS.items():
            job = [model, "--inputs", f"{folder}/in.npz", "--threads", "1", "--target", target]
            subprocess.run([options.baton, "run", *job, f"--output={folder}/out.npy"], check=True)
            expected = session.run(None, inputs)[0]
            np.testing.assert_allclose(np.load(f"{folder}/out.npy"), expected, rtol=0, atol=1e-4)
            bench = [options.baton, "bench", *job, "--seconds", "5", "--json"]
            timed = subprocess.run(["time", "-f", "%M", *bench], capture_output=True, check=True)
            figures, peak = json.loads(timed.stdout), int(timed.stderr) / 1024
            ms, compile_ms = figures["median_us"] / 1000, figures["compile_ms"]
            print(f"| {name} | {ms:.1f} | {peak:.0f} | {compile_ms:.0f} |")
    seconds = timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=150)
    print(f"| ONNX Runtime | {1000 * statistics.median(seconds):.1f} | | |")


if __name__ == "__main__":
    main()
