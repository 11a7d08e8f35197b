"""Checks the oneDNN plug-in. A check fails unless oneDNN ran the products that it is there for.

Each argument is a folder with program.relay or model.onnx, inputs.npz and expected.npz.
BATON_SEEDS sets how many programs of random layers there are.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BATON = Path(os.environ.get("BATON", ROOT / "build/baton")).resolve()
BACKEND = "--backend", BATON.with_name("baton-onednn.so")
PRODUCT = re.compile(r"nn\.(dense|conv\dd)")
ACTIVATIONS = [
    "{}",
    "nn.relu({})",
    "tanh({})",
    "sigmoid({})",
    "nn.leaky_relu({}, alpha=0.25f)",
    "clip({}, a_min=-0.5f, a_max=0.75f)",
]

LSTM = """\
def @main(%xs: Tensor[(?, ?, 24), float32], %wi: Tensor[(128, 24), float32],
          %wh: Tensor[(128, 32), float32], %b: Tensor[(128), float32],
          %zero: Tensor[(?, 32), float32]) {
  @scan(fn (%state: (Tensor[(?, 32), float32], Tensor[(?, 32), float32]),
            %x: Tensor[(?, 24), float32]) {
    let %g = split(nn.dense(%x, %wi) + %b + nn.dense(%state.0, %wh), indices_or_sections=4, axis=1);
    let %c = sigmoid(%g.1) * %state.1 + sigmoid(%g.0) * tanh(%g.2);
    let %h = sigmoid(%g.3) * tanh(%c);
    ((%h, %c), %h)
  }, (%zero, %zero), %xs).1
}
"""

FORKING_HOST = """\
#include <baton.h>
#include <sys/wait.h>
#include <unistd.h>

static float elements[256][256] = {{3}};

static int is_wrong(const baton_model *model) {
    DLTensor tensor = {elements, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){256, 256}};
    baton_value *x = baton_tensor(&tensor, NULL);
    baton_value *y = baton_call(baton_find(model, "main", NULL), &x, 1, NULL, NULL);
    return *(float *)baton_value_tensor(y)->data != 9;
}

int main(int count, char **words) {
    baton_model *model = baton_load("main.relay", (const char *[]){words[1], NULL}, NULL);
    int status = is_wrong(model);
    if (!status && !fork())
        return alarm(60), is_wrong(model);
    wait(&status);
    return status != 0;
}
"""


def baton(*words, **environment):
    command = [BATON, *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, f"{command} says:\n{done.stderr}"
    return done.stdout


def result_of(*words):
    baton("run", *words, "--output", "out.npz")
    return dict(np.load("out.npz"))


def check(expected, *words, share=1):
    """Gives the profile's entries that have products. oneDNN must have run that share of them."""
    found = result_of(*words, *BACKEND)
    assert found.keys() == expected.keys()
    for key, wanted in expected.items():
        assert (found[key].shape, found[key].dtype) == (wanted.shape, wanted.dtype), key
        np.testing.assert_allclose(found[key], wanted, 1e-3, 1e-4, err_msg=f"{words}: {key}")
    kernels = json.loads(baton("profile", *words, *BACKEND, "--json", "--jit=never"))["kernels"]
    products = [k for k in kernels if any(map(PRODUCT.fullmatch, k["operators"]))]
    count = sum(k["ran_by"] == "onednn" for k in products)
    assert count and count >= share * len(products), (words, products)
    return products


def check_all_modes(expected, program, weights, inputs, share=1):
    check(expected, program, *weights, *inputs, share=share)
    baton("compile", program, *weights, *BACKEND, "-o", "model.bvm")
    check(expected, "model.bvm", *inputs, share=share)


class Layers:
    """A program of random layers side by side."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.parameters, self.weights, self.inputs = [], {}, {}

    def choose(self, *choices):
        return choices[self.random.integers(len(choices))]

    def integers(self, low, high, count):
        return self.random.integers(low, high, count).tolist()

    def tensor(self, shape, is_data=False):
        name = f"p{len(self.parameters)}"
        sizes = [self.choose(size, "?") if is_data else size for size in shape]
        self.parameters.append(f"%{name}: Tensor[({', '.join(map(str, sizes))}), float32]")
        arrays = self.inputs if is_data else self.choose(self.weights, self.weights, self.inputs)
        arrays[name] = (self.random.standard_normal(shape) / 3).astype("float32")
        return f"%{name}"

    def finish(self, product, rank, axis, channels, is_last=True):
        """Adds a bias, or something like one that is none, and an activation."""
        bias = self.choose("none", "bias_add", "add", "swapped", "scalar", *["wider"] * is_last)
        shape = [channels] + [1] * (rank - 1 - axis)
        if bias == "bias_add":
            product = f"nn.bias_add({product}, {self.tensor([channels])}, axis={axis})"
        elif bias == "swapped":
            product = f"{self.tensor(shape)} + {product}"
        elif bias != "none":
            shape = {"add": shape, "scalar": [1], "wider": [1] * (axis + 1) + shape}[bias]
            product = f"{product} + {self.tensor(shape)}"
        return self.choose(*ACTIVATIONS).format(product)

    def dense(self):
        inputs, middle, outputs = self.integers(1, 70, 3)
        leading = self.integers(1, 9, self.choose(0, 1, 1, 2))
        layer = self.tensor([*leading, inputs], is_data=True)
        for is_last, shape in enumerate([(middle, inputs), (outputs, middle)]):
            product = f"nn.dense({layer}, {self.tensor(shape)})"
            layer = self.finish(product, len(leading) + 1, len(leading), shape[0], is_last)
        return layer

    def convolution(self):
        rank, groups = self.choose(1, 2, 2, 3), self.choose(1, 1, 2, 16)
        inputs, outputs = (self.choose(1, 3, 16 if groups < 16 else 1) for _ in range(2))
        axes, taps, dilation = "DHW"[-rank:], self.integers(1, 4, rank), self.integers(1, 3, rank)
        data, result = (self.choose(f"NC{axes}", f"N{axes}C") for _ in range(2))
        kernel = self.choose(f"OI{axes}", f"{axes}IO")
        sizes = dict(zip(axes, self.integers(5, 12, rank), strict=True))
        sizes |= {"N": self.choose(1, 2), "C": groups * inputs}
        window = dict(zip(axes, taps, strict=True)) | {"O": groups * outputs, "I": inputs}
        padding = self.choose(
            f"padding={self.integers(0, 4, self.choose(1, rank, 2 * rank))}",
            f"padding={self.integers(0, 2, 2 * rank)}",
            'auto_pad="same_upper"',
            'auto_pad="same_lower"',
        )
        product = (
            f"nn.conv{rank}d({self.tensor([sizes[axis] for axis in data], is_data=True)}, "
            f"{self.tensor([window[axis] for axis in kernel])}, groups={groups}, {padding}, "
            f"strides={self.integers(1, 4, rank)}, dilation={dilation}, "
            f'data_layout="{data}", kernel_layout="{kernel}", out_layout="{result}")'
        )
        return self.finish(product, rank + 2, result.index("C"), groups * outputs)

    def check(self):
        layers = ",\n".join(self.choose(self.dense, self.convolution)() for _ in range(30))
        Path("main.relay").write_text(f"def @main({', '.join(self.parameters)}) {{\n({layers})\n}}")
        np.savez("weights.npz", **self.weights)
        np.savez("inputs.npz", **self.inputs)
        words = "main.relay", "--params", "weights.npz", "--inputs", "inputs.npz"
        products = check(result_of(*words, "--executor", "interp"), *words)
        assert any(len(kernel["operators"]) > 2 for kernel in products)


def check_lstm():
    random = np.random.default_rng(0)

    def floats(*shape):
        return (random.standard_normal(shape) / 4).astype("float32")

    Path("lstm.relay").write_text(LSTM)
    np.savez("weights.npz", wi=floats(128, 24), wh=floats(128, 32), b=floats(128))
    np.savez("inputs.npz", xs=floats(500, 3, 24), zero=floats(3, 32))
    weights, inputs = ("--params", "weights.npz"), ("--inputs", "inputs.npz")
    expected = result_of("lstm.relay", *weights, *inputs, "--executor", "interp")
    check_all_modes(expected, "lstm.relay", weights, inputs)
    baton("compile", "lstm.relay", *weights, *BACKEND, "-o", "model.so")
    calls = sorted(kernel["calls"] for kernel in check(expected, "model.so", *inputs))
    assert calls[0] < 10 and calls[-1] == 500, f"the inputs' product is not batched: {calls}"
    log = baton("run", "model.bvm", *inputs, *BACKEND, DNNL_VERBOSE="1")
    products, reorders = log.count("exec,cpu,inner_product"), log.count("exec,cpu,reorder")
    assert products == sum(calls) and reorders <= 4, (products, reorders)


def check_edges():
    products = (f"nn.dense(%x, [[{index}f], [-1f]])" for index in range(1, 9))
    layers = ", ".join(map(str.format, ACTIVATIONS, products))
    Path("main.relay").write_text(f"def @main(%x: Tensor[(4, 1), float32]) {{ ({layers}) }}")
    np.savez("inputs.npz", x=np.array([[np.nan], [np.inf], [-np.inf], [1]], "float32"))
    words = "main.relay", "--inputs", "inputs.npz"
    check(result_of(*words, "--executor", "interp"), *words)


def check_fork():
    """The product is large enough for OpenMP's threads, which a child must not wait for."""
    Path("main.relay").write_text("def @main(%x: Tensor[(256, 256), float32]) { nn.dense(%x, %x) }")
    Path("host.c").write_text(FORKING_HOST)
    link = f"-L{BATON.parent}", f"-Wl,-rpath,{BATON.parent}", "-lbaton"
    subprocess.run(["cc", f"-I{ROOT / 'api'}", "host.c", *link, "-o", "host"], check=True)
    subprocess.run(["./host", f"backend={BACKEND[1]}"], check=True)


def check_case(case):
    program = next(path for path in (case / "program.relay", case / "model.onnx") if path.exists())
    expected = dict(np.load(case / "expected.npz"))
    # A product of tensors of unknown rank stays with Baton.
    check_all_modes(expected, program, (), ("--inputs", case / "inputs.npz"), share=0.75)


def main():
    cases, seeds = [Path(word).resolve() for word in sys.argv[1:]], os.environ.get("BATON_SEEDS", 6)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for seed in range(int(seeds)):
            Layers(seed).check()
        check_edges()
        check_lstm()
        check_fork()
        for case in cases:
            check_case(case)
    print(f"oneDNN ran {seeds} programs of layers, an LSTM and {len(cases)} cases")


main()
