"""Times a call through baton.h beside one of ONNX Runtime's in C, and a stream's pushes.

It needs onnx and onnxruntime, two idle cores, and a finished `make`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import onnx
import onnxruntime

TRIVIAL = """
<ir_version: 8, opset_import: ["" : 17]>
trivial (float[4] x) => (float[4] y) { y = Add(x, x) }
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, default=Path("build"), help="the folder with libbaton.so"
    )
    build = parser.parse_args().build.resolve()
    source = Path(__file__).resolve().with_suffix(".c")
    peer = next(Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so*"))
    with tempfile.TemporaryDirectory() as folder:
        program, model, stripped = (
            Path(folder, name) for name in ("embedding", "trivial.onnx", "libbaton.so")
        )
        onnx.save(onnx.parser.parse_model(TRIVIAL), model)
        flags = [
            f"-I{source.parents[1]}",
            f"-L{build}",
            f"-Wl,-rpath,{build}",
            "-lbaton",
            "-lpthread",
            "-ldl",
        ]
        subprocess.run(["cc", "-O2", source, *flags, "-o", program], check=True)
        subprocess.run([program, peer, model], check=True)
        subprocess.run(["strip", "-o", stripped, build / "libbaton.so"], check=True)
        print(f"libbaton.so, stripped: {stripped.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
