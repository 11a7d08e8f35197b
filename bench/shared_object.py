"""Times a model as a .so, without the code generator, beside the same model under the JIT.

    python3 bench/shared_object.py silero_vad.onnx --inputs frame.npz

Flags that follow the model are those of `baton compile`. The two take turns, and each one's best
median counts. It exits with 1 if the .so is more than a tenth slower.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, SECONDS = 7, 0.3
LIMIT = 1.1
WITHOUT_LLVM = os.environ | {"BATON_CODEGEN": "/nonexistent"}


def median(command: list[str], variables: dict[str, str] | None) -> float:
    words = [*command, "--json", "--seconds", str(SECONDS)]
    return float(json.loads(subprocess.check_output(words, env=variables))["median_us"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baton", default=str(Path(__file__).parent.parent / "build/baton"))
    parser.add_argument("--threads", default="1")
    parser.add_argument("--params")
    parser.add_argument("model")
    arguments, inputs = parser.parse_known_args()
    source = [arguments.model, *(["--params", arguments.params] if arguments.params else [])]
    bench = [arguments.baton, "bench", *inputs, "--threads", arguments.threads]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        start = time.perf_counter()
        subprocess.run([arguments.baton, "compile", *source, *inputs, "-o", library], check=True)
        print(
            f"compiled in {time.perf_counter() - start:.1f} s to {library.stat().st_size:,} bytes"
        )
        rounds = [
            (median([*bench, *source], None), median([*bench, str(library)], WITHOUT_LLVM))
            for _ in range(ROUNDS)
        ]
    jit, shared = map(min, zip(*rounds, strict=True))
    print(f"JIT {jit:.1f} µs, .so {shared:.1f} µs: {shared / jit:.2f} times as long")
    return int(shared > LIMIT * jit)


if __name__ == "__main__":
    sys.exit(main())
