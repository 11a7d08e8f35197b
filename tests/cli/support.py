"""What the command-line tests share. BATON names the program; the default is build/baton."""

import io
import json
import os
import signal
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BATON = Path(os.environ.get("BATON", ROOT / "build/baton")).resolve()
IS_SANITIZED = b"__asan_init" in BATON.read_bytes()
EXECUTORS = ("--executor=interp", "--jit=never", "--jit=always")

# A shell's background job ignores Ctrl-C, and the programs that it starts would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def floats(*shape):
    """Normal numbers, the same for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def safetensors_bytes(arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


class CommandTest(unittest.TestCase):
    """Runs `baton` in a folder of its own."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def baton(self, *words, program=None, status=0, **options):
        """Saves `program` as main.relay first. Gives the output, or the errors if it must fail."""
        if program is not None:
            (self.folder / "main.relay").write_text(program)
        self.result = subprocess.run(
            [BATON, *words], cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )
        self.assertEqual(self.result.returncode, status, self.result.stderr)
        return self.result.stderr if status else self.result.stdout

    def run_main(self, program, *flags, **options):
        return self.baton("run", "main.relay", *flags, program=program, **options)
