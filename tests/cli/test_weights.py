"""--weights and --keep, and the files that hold encoded weights."""

import json
import struct

import numpy as np
from support import EXECUTORS, ROOT, CommandTest, floats

# How much of a float32 weight's size each takes at most, and how far a result may move.
ENCODINGS = {
    "int8": (0.3, 0.04),
    "int4": (0.2, 0.25),
    "float16": (0.55, 0.002),
    "bfloat16": (0.55, 0.02),
}

CELL = """
def @main(%ids: Tensor[(?), int32], %table: Tensor[(50, 96), float32],
          %w: Tensor[(128, 96), float32], %u: Tensor[(128, 128), float32]) {
  let %step = fn (%h, %id) {
    let %next = tanh(nn.dense(%table[%id][None], %w) + nn.matmul(%h, %u));
    (%next, %next[0])
  };
  @scan(%step, zeros(shape=[1, 128], dtype="float32"), %ids).1
}"""
IDS = np.int32([3, 49, 0, 7, 7, 21])


def cell(table, w, u):
    states = [np.zeros(128)]
    for row in table[IDS]:
        states.append(np.tanh(w @ row + states[-1] @ u))
    return np.array(states[1:])


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


class Weights(CommandTest):
    def setUp(self):
        super().setUp()
        self.params = {"table": floats(50, 96), "w": floats(128, 96) / 20}
        self.params["u"] = floats(128, 128) / 20
        self.save_params()
        np.savez(self.folder / "in.npz", ids=IDS)
        (self.folder / "main.relay").write_text(CELL)
        self.source = "main.relay", "--params=w.npz"

    def save_params(self):
        np.savez(self.folder / "w.npz", **self.params)

    def result_of(self, *words):
        self.baton("run", *words, "--inputs=in.npz", "--output=out.npy")
        return np.load(self.folder / "out.npy")

    def size_of(self, *words):
        self.baton("compile", *words, "-o", "out.bvm")
        return (self.folder / "out.bvm").stat().st_size

    def test_each_encoding_is_near_and_small_and_survives_a_file(self):
        wanted, whole = cell(**self.params), self.size_of(*self.source)
        for codes, (share, bound) in ENCODINGS.items():
            with self.subTest(codes):
                source = *self.source, f"--weights={codes}"
                results = [self.result_of(*source, executor) for executor in EXECUTORS]
                for found in results:
                    self.assertTrue(bound / 100 < distance(found, wanted) < bound)
                    self.assertLess(distance(found, results[0]), bound / 10)
                self.assertLess(self.size_of(*source), share * whole)
                np.testing.assert_array_equal(self.result_of("out.bvm", EXECUTORS[0]), results[0])

    def test_a_compiled_file_is_encoded_later_and_only_once(self):
        wanted = self.result_of(*self.source, "--weights=int8", "--jit=always")
        self.baton("compile", *self.source, "-o", "wide.bvm")
        self.baton("compile", "wide.bvm", "--weights=int8", "--inputs=in.npz", "-o", "small.so")
        for words in (("wide.bvm", "--weights=int8"), ["small.so"], ("small.so", "--weights=int8")):
            self.assertLess(distance(self.result_of(*words, "--jit=always"), wanted), 1e-3)

    def test_the_report_names_the_culprit_and_keep_spares_it(self):
        self.params["w"][:, 0] = 3
        self.params["table"][:, 0] = 0
        self.save_params()
        words = "compile", *self.source, "--weights=int8", "--inputs=in.npz", "-o", "out.bvm"
        report = self.baton(*words) + self.result.stderr
        self.assertRegex(report, r"3 weights as int8: .* in place of 130.8 KiB")
        self.assertRegex(report, r"% +out\n.*each alone:\n +[\d.]+%  w\n")
        before = distance(self.result_of("out.bvm"), cell(**self.params))
        self.assertIn("2 weights as int8", self.baton(*words, "--keep=w") + self.result.stderr)
        self.assertLess(distance(self.result_of("out.bvm"), cell(**self.params)), before / 2)
        self.assertIn("no weight `tabel` to keep", self.baton(*words, "--keep=tabel", status=1))

    def test_a_weight_that_does_not_fit_is_named(self):
        for codes, value, shown in (("int8", np.nan, "nan"), ("float16", 1e6, "1")):
            self.params["u"][5, 7] = value
            self.save_params()
            words = "run", *self.source, f"--weights={codes}", "--inputs=in.npz"
            message = f"`u` cannot be stored as {codes}: it holds {shown}"
            self.assertIn(message, self.baton(*words, status=1))
            self.baton(*words, "--keep=u")

    def test_the_profile_shows_the_encoding(self):
        for codes in ENCODINGS:
            words = "profile", *self.source, f"--weights={codes}", "--inputs=in.npz"
            self.assertIn(f"dense.{codes}", self.baton(*words))

    def test_wrong_usage(self):
        self.assertIn("int4", self.baton("run", *self.source, "--weights=int3", status=2))

    def test_bfloat16_stays_small(self):
        header, data = {}, b""
        for name, array in self.params.items():
            bits = (array.view(np.uint32) >> 16).astype(np.uint16)
            self.params[name] = (bits.astype(np.uint32) << 16).view(np.float32)
            offsets = [len(data), len(data) + bits.nbytes]
            header[name] = {"dtype": "BF16", "shape": bits.shape, "data_offsets": offsets}
            data += bits.tobytes()
        text = json.dumps(header).encode()
        (self.folder / "w.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        source = "main.relay", "--params=w.safetensors"
        for executor in EXECUTORS:
            self.assertLess(distance(self.result_of(*source, executor), cell(**self.params)), 1e-5)
        self.assertLess(self.size_of(*source), 1.15 * len(data))


class IntegerProducts(CommandTest):
    def test_the_extremes_are_exact(self):
        w = np.resize(np.arange(-128, 128), (40, 300)).astype(np.int8)
        w[0], w[1] = -128, 127
        np.savez(self.folder / "w.npz", w=w)
        for dtype in ("uint8", "int8"):
            limits = np.iinfo(dtype)
            x = np.resize(np.arange(limits.min, limits.max + 1, 3), (7, 300)).astype(dtype)
            x[0], x[1] = limits.min, limits.max
            np.savez(self.folder / "x.npz", x=x)
            program = f"""def @main(%x: Tensor[(?, 300), {dtype}], %w: Tensor[(40, 300), int8]) {{
                nn.dense(%x, %w, out_dtype="int32") }}"""
            for executor in EXECUTORS:
                words = "--params=w.npz", "--inputs=x.npz", "--output=y.npy", executor
                self.run_main(program, *words)
                found = np.load(self.folder / "y.npy")
                np.testing.assert_array_equal(found, x.astype(int) @ w.astype(int).T)


class Fixtures(CommandTest):
    """Each holds the @layer of encoded.relay as its @main, compiled with that --weights."""

    def test_encoded_files_open(self):
        folder = ROOT / "tests/compiled"
        self.baton("run", folder / "encoded.relay", "--output=wanted.npy")
        for codes, (_, bound) in ENCODINGS.items():
            for executor in EXECUTORS:
                self.baton("run", folder / f"version-2-{codes}.bvm", executor, "--output=y.npy")
                found, wanted = (np.load(self.folder / name) for name in ("y.npy", "wanted.npy"))
                self.assertTrue(bound / 100 < distance(found, wanted) < bound, codes)
