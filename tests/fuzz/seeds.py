"""Writes each fuzz target's seeds and dictionary into the folder that is named.

They come from the project's tests and docs. BATON names the program, and the generator of random
programs lies beside it.
"""

import base64
import io
import itertools
import json
import re
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from support import BATON, ROOT, CommandTest, npy_bytes, safetensors_bytes  # noqa: E402

LARGEST_SEED = 8192
RANDOM_PROGRAMS = 300
ARRAYS = [
    np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    for dtype, shape in zip(
        ["float32", "float16", "float64", "int8", "int32", "int64", "uint16", "bool"],
        itertools.cycle([(2, 3), (1,), (2, 1, 2), (0, 4), (5,)]),
    )
] + [np.array(1.5, "float32")]


def output_of(*command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True).stdout


def programs():
    for path in sorted(ROOT.glob("tests/scripts/*/*.relay")):
        text = re.sub(r"(?m)(^|\s)//.*", "", path.read_text())
        yield text.strip()
        # Most tests of operators are a long tuple, with one call to a line.
        yield from re.findall(r"(?m)^\s+([a-z][\w.]*\([^%@\n]*\)),?$", text)
    for path in sorted(ROOT.glob("docs/**/*.md")):
        yield from re.findall(r"(?s)```relay[^\n]*\n(.*?)```", path.read_text())
    for seed in range(RANDOM_PROGRAMS):
        yield output_of(BATON.with_name("differential"), str(seed)).partition("\n// call")[0]
    everything = re.sub(r"//.*", "", (ROOT / "tests/compiled/everything.relay").read_text())
    for name in re.findall(r"def @(\w+)", everything):
        yield entry_alone(everything, name)


def entry_alone(text, name):
    """The types, the definition as @main, and those before it that it mentions."""
    parts = re.split(r"\n(?=def )", text)
    kept = []
    for part in reversed(parts[1:]):
        defined = re.match(r"def (@\w+)", part)[1]
        if defined == f"@{name}" or any(defined in user for user in kept):
            kept.insert(0, part)
    return "\n".join(parts[:1] + kept).replace(f"@{name}(", "@main(")


def relay_seeds():
    return map(str.encode, programs())


def metadata_seeds():
    text = (ROOT / "tests/scripts/syntax/metadata-constant.relay").read_text()
    document = json.JSONDecoder().raw_decode(text.rpartition("#[metadata]")[2].lstrip())[0]
    for node in document["nodes"]:
        if node["type_key"] == "Array":
            node["data"] *= 2
    yield json.dumps(document).encode()
    magic = base64.b64decode(document["b64ndarrays"][0])[:24]
    document["b64ndarrays"][0] = "$"
    for array in ARRAYS:
        kind = array.dtype.kind
        code, bits = {"i": 0, "f": 2}.get(kind, 1), 1 if kind == "b" else 8 * array.itemsize
        sizes = (*array.shape, array.nbytes)
        header = struct.pack(f"<iBBH{len(sizes)}q", array.ndim, code, bits, 1, *sizes)
        yield json.dumps(document).encode() + b"\0" + magic + header + array.tobytes()


def npy_seeds():
    for array, version in zip(ARRAYS, itertools.cycle([(1, 0), (2, 0), (3, 0)])):
        yield npy_bytes(array, version)
        yield npy_bytes(array.astype(array.dtype.newbyteorder(), order="F"))
    for save in (np.savez, np.savez_compressed):
        stream = io.BytesIO()
        save(stream, a=ARRAYS[0], b=ARRAYS[1])
        yield stream.getvalue()


def safetensors_seeds():
    for first, second in itertools.pairwise(ARRAYS):
        whole = safetensors_bytes({"a": first, "b/0": second}).replace(b'"B8"', b'"U8"')
        end = 8 + struct.unpack_from("<Q", whole)[0]
        yield whole
        yield bytes(8) + whole[8:end] + b"\0" + whole[end:]


def nodes_alone(model):
    graph = model.graph
    for node in graph.node:
        inputs = [value for value in graph.input if value.name in node.input]
        constants = [value for value in graph.initializer if value.name in node.input]
        if set(node.input) <= {"", *(value.name for value in inputs + constants)}:
            outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
            alone = onnx.helper.make_graph([node], "", inputs, outputs, constants)
            yield onnx.ModelProto(graph=alone, opset_import=model.opset_import).SerializeToString()


def onnx_seeds():
    """Runs the tests of the importer, and takes each model that they give to the program."""
    models, run = set(), CommandTest.baton

    def record(test, *words, **options):
        paths = test.folder.glob("*.onnx")
        models.update(path.read_bytes() for path in paths if path.stat().st_size < 1 << 16)
        return run(test, *words, **options)

    with mock.patch.object(CommandTest, "baton", record):
        tests = unittest.defaultTestLoader.discover(str(ROOT / "tests/cli"), "test_onnx*.py")
        tests.run(unittest.TestResult())
    for content in models:
        yield content
        if content[:1] == b"\x08" and b"nodes" in content:
            yield from nodes_alone(onnx.load_from_string(content))


def bvm_seeds():
    yield (ROOT / "tests/compiled/version-1-stripped.bvm").read_bytes()
    yield from (path.read_bytes() for path in ROOT.glob("tests/compiled/version-2-*.bvm"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed.bvm"
        for text in programs():
            output_of(BATON, "compile", "-", "-o", path, text=text)
            if path.exists():
                yield path.read_bytes()
                path.unlink()


def dictionary(target):
    if target == "relay":
        text = output_of(BATON, "ops") + (ROOT / "docs/language.md").read_text()
        code = re.findall(r"`([^`\n]{1,40})`", text)
        return re.findall(r"(?m)^[\w.]+\(|\w+=[^,\s]+", text) + code
    readers = {
        "metadata": ["lang/text/metadata.c"],
        "npy": ["runtime/files/npy.c", "runtime/files/npz.c"],
        "safetensors": ["runtime/files/safetensors.c"],
        "onnx": ROOT.glob("frontend/**/*.c"),
        "bvm": ["driver/bvm/decode.c", "migration/words.c", "migration/operators.c"],
    }
    text = "".join((ROOT / path).read_text() for path in readers[target])
    numbers = [str(2**power - less) for power in (31, 32, 63, 64) for less in (0, 1)]
    return re.findall(r'"([\w.]{2,40})"', text) + numbers


def main(folder):
    for seeds in (relay_seeds, metadata_seeds, npy_seeds, safetensors_seeds, onnx_seeds, bvm_seeds):
        target = seeds.__name__.removesuffix("_seeds")
        (folder / target).mkdir(parents=True, exist_ok=True)
        for seed in seeds():
            if len(seed) <= LARGEST_SEED:
                (folder / target / f"{zlib.crc32(seed):08x}").write_bytes(seed)
        words = sorted(word for word in set(dictionary(target)) if word.isascii())
        (folder / f"{target}.dict").write_text("".join(json.dumps(word) + "\n" for word in words))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
