"""ONNX Runtime's own operators, and the files that its quantiser writes, against ONNX Runtime.

Weights have 7 bits, with which its sums cannot saturate on AVX2.
"""

import itertools
import logging
import tempfile
import unittest
from pathlib import Path

import baton
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

RANDOM = np.random.default_rng(0)
STANDARD = {"QLinearMatMul", "QLinearConv", "SimplifiedLayerNormalization"}
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def reals(*shape):
    return RANDOM.normal(size=shape).astype(f32)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.03, shape).astype(f32)


def codes(*shape):
    return RANDOM.integers(0, 256, shape, u8)


def weights(*shape):
    return RANDOM.integers(-64, 64, shape, i8)


def model_of(nodes, inputs, constants, outputs):
    graph = helper.make_graph(
        nodes, "test", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], constants
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def declared(name, value, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


class Peer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "model.onnx"

    def compare(self, feed, tolerance):
        """An integer may be a step away, since the two round in different places."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        wanted = onnxruntime.InferenceSession(self.path, options).run(None, feed)
        for executor in ("interp", "vm"):
            found = baton.load(self.path, executor=executor)(**feed)
            for got, value in zip(found if len(wanted) > 1 else [found], wanted, strict=True):
                self.assertEqual((got.dtype, got.shape), (value.dtype, value.shape))
                is_real = value.dtype.kind == "f"
                bound = tolerance * np.abs(value).max(initial=0) if is_real else 1
                np.testing.assert_allclose(got.astype(float), value, rtol=0, atol=bound)

    def check(self, operator, *inputs, varying=(0,), outputs=("y",), tolerance=2e-5, **attributes):
        """The `varying` inputs are the graph's, once with known sizes and once without."""
        names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
        values = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
        feed = {names[i]: values[names[i]] for i in varying if i < len(names) and names[i]}
        domain = "" if operator in STANDARD else "com.microsoft"
        node = helper.make_node(operator, names, outputs, domain=domain, **attributes)
        constants = [numpy_helper.from_array(x, k) for k, x in values.items() if k not in feed]
        for is_static in (True, False):
            ins = [
                declared(k, x, x.shape if is_static else [None] * x.ndim) for k, x in feed.items()
            ]
            onnx.save(model_of([node], ins, constants, filter(None, outputs)), self.path)
            shapes = [np.shape(value) for value in inputs]
            with self.subTest(operator, shapes=shapes, is_static=is_static, **attributes):
                self.compare(feed, tolerance)


class Fused(Peer):
    def test_products(self):
        self.check("FusedMatMul", reals(2, 4, 3), reals(2, 5, 4), transA=1, transB=1, alpha=0.5)
        self.check("FusedMatMul", reals(3, 2, 4), reals(4, 2, 5), transBatchA=1, transBatchB=1)
        self.check("FusedMatMul", reals(4, 2, 3), reals(2, 4, 5), transBatchA=1, transA=1)
        gemm = "FusedGemm", reals(3, 4), reals(5, 4), reals(5)
        self.check(*gemm, transB=1, beta=2.0, activation="Tanh")
        self.check(*gemm, transB=1, activation="LeakyRelu", activation_alpha=0.3)
        hard = {"activation_alpha": 0.3, "activation_beta": 0.4}
        self.check(*gemm, transB=1, activation="HardSigmoid", **hard)

    def test_convolutions(self):
        conv = "FusedConv", reals(1, 4, 6, 6), reals(6, 2, 3, 3), reals(6)
        self.check(*conv, group=2, activation="Clip", activation_params=[0.0, 1.5])
        self.check(*conv, group=2, activation="HardSigmoid", activation_params=[0.1, 0.3])
        self.check(*conv, reals(1, 6, 4, 4), group=2, activation="Relu")

    def test_activations(self):
        x = 3 * reals(2, 3, 8)
        self.check("Gelu", x)
        self.check("BiasGelu", x, reals(8))
        self.check("FastGelu", x)
        self.check("FastGelu", x, reals(8))
        self.check("QuickGelu", x)
        self.check("QuickGelu", x, alpha=1.0)

    def test_norms(self):
        x, skip, gain, shift, bias = reals(2, 3, 8), reals(2, 3, 8), reals(8), reals(8), reals(8)
        both = ("y", "", "", "sum")
        self.check("SkipLayerNormalization", x, skip[:1], gain, epsilon=0.1)
        self.check("SkipLayerNormalization", x, skip, gain, shift, bias, outputs=both)
        self.check("SkipSimplifiedLayerNormalization", x, skip, gain, bias, outputs=both)
        self.check("SimplifiedLayerNormalization", x, gain, axis=-1, epsilon=0.1)


class Attention(Peer):
    def masks(self, queries, keys):
        flags = (RANDOM.random((2, queries, keys)) < 0.7).astype(i32)
        flags[..., 0] = 1
        return None, i32([keys, 2]), flags[:, 0], flags

    def test_with_projections(self):
        x, matrix, bias, past = reals(2, 3, 6), reals(6, 24), reals(24), reals(2, 2, 2, 4, 4)
        for mask, is_causal in itertools.product([*self.masks(3, 3), i32([3, 2, 0, 0])], (0, 1)):
            self.check("Attention", x, matrix, bias, mask, num_heads=2, unidirectional=is_causal)
        self.check("Attention", x, matrix, bias, i32([3, 3, 1, 2]), num_heads=2, varying=(0, 3))
        self.check(
            "Attention", x, matrix, bias, num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.3
        )
        self.check("Attention", x, matrix, bias, None, None, reals(1, 2, 3, 3), num_heads=2)
        cached = {"unidirectional": 1, "outputs": ("y", "present"), "varying": (0, 4)}
        self.check("Attention", x, matrix, bias, None, past, num_heads=2, **cached)

    def test_multi_head(self):
        name, q, k, v = "MultiHeadAttention", reals(2, 3, 8), reals(2, 5, 8), reals(2, 5, 6)
        options = {"num_heads": 2, "varying": (0, 1, 2, 4, 6, 7)}
        for mask in self.masks(3, 5):
            self.check(name, q, k, v, reals(22), mask, reals(2, 1, 3, 5), **options)
        self.check(name, q, reals(2, 2, 5, 4), reals(2, 2, 5, 4), **options)
        self.check(name, q, reals(2, 2, 5, 4), reals(2, 2, 5, 4), reals(24), **options)
        past = None, None, None, reals(2, 2, 4, 4), reals(2, 2, 4, 4)
        outputs = "y", "keys", "values"
        self.check(name, q, -q, q * q, *past, unidirectional=1, outputs=outputs, **options)

    def test_rotary_embedding(self):
        tables, positions = (reals(9, 4), reals(9, 4)), RANDOM.integers(0, 9, (2, 3))
        for is_interleaved in (0, 1):
            options = {"interleaved": is_interleaved, "varying": (0, 1)}
            self.check("RotaryEmbedding", reals(2, 3, 16), positions, *tables, **options)
            self.check("RotaryEmbedding", reals(2, 2, 3, 8), np.int64([4]), *tables, **options)
            part = {"num_heads": 2, "rotary_embedding_dim": 8}
            self.check("RotaryEmbedding", reals(2, 3, 24), positions, *tables, **part, **options)

    def test_group_query(self):
        # The new positions, those of the past's buffer, and each sequence's total.
        steps = [(1, 4, [5, 5]), (1, 4, [5, 3]), (3, 0, [3, 3]), (3, 4, [7]), (1, 9, [4, 2])]
        extras = [{}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1}]
        extras += [{"local_window_size": 2}, {"scale": 0.1}]
        for (count, room, totals), extra in itertools.product(steps, extras):
            batch = len(totals)
            parts = reals(batch, count, 64), reals(batch, count, 32), reals(batch, count, 32)
            if "scale" in extra:
                parts = np.concatenate(parts, 2), None, None
            past = reals(batch, 2, room, 16), reals(batch, 2, room, 16)
            tables = (reals(12, 8), reals(12, 8)) if "do_rotary" in extra else ()
            self.check(
                "GroupQueryAttention",
                *parts,
                *past,
                i32(totals) - 1,
                i32(max(totals)),
                *tables,
                varying=range(7),
                outputs=("y", "keys", "values"),
                num_heads=4,
                kv_num_heads=2,
                **extra,
            )


class Quantised(Peer):
    SOURCE, RESULT = (f32(0.02), u8(120)), (f32(0.03), u8(100))

    def test_products(self):
        a, b = (codes(2, 3, 8), *self.SOURCE), (weights(8, 5), scales(5), np.zeros(5, i8))
        self.check("QLinearMatMul", *a, *b, *self.RESULT)
        self.check("QLinearMatMul", *a, weights(2, 8, 5), f32(0.01), i8(3), *self.RESULT)
        bias = RANDOM.integers(-3000, 3000, 5, i32)
        gemm = "QGemm", codes(8, 3), *self.SOURCE, b[0].T.copy(), *b[1:], bias
        self.check(*gemm, transA=1, transB=1, alpha=0.5)
        self.check(*gemm, *self.RESULT, transA=1, transB=1)
        self.check("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2] + 2, reals(5))
        self.check("DynamicQuantizeMatMul", reals(2, 3, 8), *b, reals(5), tolerance=1e-3)
        filters = weights(6, 2, 3, 3), scales(6), np.zeros(6, i8)
        conv = codes(2, 4, 5, 5), *self.SOURCE, *filters, *self.RESULT, np.resize(bias, 6)
        self.check("QLinearConv", *conv, group=2, pads=[1, 0, 1, 2], strides=[2, 1])

    def test_around_float_operators(self):
        x, y = (codes(2, 3, 4, 4), *self.SOURCE), (codes(2, 3, 4, 4), f32(0.01), u8(7))
        self.check("QLinearAdd", *x, *y, *self.RESULT)
        self.check("QLinearMul", *x, y[0][0], *y[1:], *self.RESULT)
        self.check("QLinearSigmoid", *x, f32(1 / 256), u8(0))
        self.check("QLinearLeakyRelu", *x, *self.RESULT, alpha=0.2)
        self.check("QLinearConcat", *self.RESULT, *x, *y, axis=1, varying=(2, 5))
        self.check("QLinearWhere", x[0] > 100, *x, *y, *self.RESULT)
        for flag in (0, 1):
            self.check("QLinearGlobalAveragePool", *x, *self.RESULT, channels_last=flag)
            window = {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1], "channels_last": flag}
            self.check("QLinearAveragePool", *x, *self.RESULT, **window)
            self.check("QLinearSoftmax", *x, f32(1 / 256), u8(0), axis=2, opset=12 + flag)

    def test_lstm(self):
        for shape in [(2,), (2, 20)]:
            zeros = np.zeros(shape, i8)
            inputs = reals(4, 2, 6), weights(2, 6, 20), weights(2, 5, 20), reals(2, 40)
            inputs += (None,) * 4 + (scales(*shape) / 4, zeros, scales(*shape) / 4, zeros)
            options = {"hidden_size": 5, "direction": "bidirectional", "outputs": ("y", "h", "c")}
            self.check("DynamicQuantizeLSTM", *inputs, tolerance=0.02, **options)

    def test_blocks_of_few_bits(self):
        for bits in (2, 4, 8):
            packed, factors = codes(6, 3, 2 * bits), scales(6, 3)
            options = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
            for zeros in (None, codes(6, (3 * bits + 7) // 8)):
                inputs = reals(2, 3, 40), packed, factors, zeros, None, reals(6)
                self.check("MatMulNBits", *inputs, **options)
                picks = packed.reshape(6, -1), np.int64([[5, -1], [0, 2]]), factors, zeros
                self.check("GatherBlockQuantized", *picks, varying=(1,), bits=bits, block_size=16)
        inputs = reals(3, 48), codes(6, 3, 8), scales(18), 8 + reals(6, 3)
        self.check("MatMulNBits", *inputs, K=48, N=6, bits=4, block_size=16)


class SmallInitialisers(Peer):
    def save(self, nodes, constants, x):
        onnx.save(model_of(nodes, [declared("x", x, x.shape)], constants, ["y"]), self.path)

    def compiled_size(self):
        baton.load(self.path).save(self.folder / "model.bvm")
        return (self.folder / "model.bvm").stat().st_size

    def test_weights_alone_are_quantised(self):
        x, product = reals(3, 256), helper.make_node("MatMul", ["x", "w"], ["y"])
        for kind, factors, options in (
            (onnx.TensorProto.INT8, scales(96), {"axis": 1}),
            (onnx.TensorProto.INT4, scales(8, 96), {"axis": 0, "block_size": 32}),
        ):
            whole = helper.make_tensor("q", kind, (256, 96), RANDOM.integers(-8, 8, 256 * 96))
            decode = helper.make_node("DequantizeLinear", ["q", "s"], ["w"], **options)
            self.save([decode, product], [whole, numpy_helper.from_array(factors, "s")], x)
            self.compare({"x": x}, 0.02)  # ONNX Runtime rounds the data too
            self.assertLess(self.compiled_size(), 1.3 * 256 * 96)

    def test_bfloat16(self):
        x, w = reals(3, 256), RANDOM.integers(-99, 99, (256, 96)).astype(f32) / 64
        nodes = [
            helper.make_node("Cast", ["half"], ["w"], to=onnx.TensorProto.FLOAT),
            helper.make_node("MatMul", ["x", "w"], ["y"]),
        ]
        self.save(nodes, [helper.make_tensor("half", onnx.TensorProto.BFLOAT16, w.shape, w)], x)
        self.compare({"x": x}, 1e-5)
        self.assertLess(self.compiled_size(), 0.6 * w.nbytes)

    def test_blocks_of_four_bits(self):
        inputs = reals(5, 128), codes(40, 4, 16), scales(40, 4)
        options = {"K": 128, "N": 40, "bits": 4, "block_size": 32}
        self.check("MatMulNBits", *inputs, **options)
        self.check("MatMulNBits", *inputs, accuracy_level=4, tolerance=0.02, **options)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


class Quantiser(Peer):
    def setUp(self):
        super().setUp()
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)
        self.feed, self.source = {"x": reals(2, 3, 8, 8)}, self.folder / "source.onnx"
        model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
            net (float[2, 3, 8, 8] x) => (float[2, 5] y) {
                a = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
                b = LeakyRelu (a)
                c = Sigmoid (a)
                d = Mul (b, c)
                e = Add (d, a)
                f = Concat <axis = 1> (e, b)
                g = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (f)
                h = Flatten (g)
                i = MatMul (h, matrix)
                y = Gemm <transB = 1> (i, last)
            }""")
        constants = {"filters": reals(4, 3, 3, 3) / 5, "bias": reals(4)}
        constants |= {"matrix": reals(128, 16) / 11, "last": reals(5, 16) / 4}
        model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
        onnx.save(model, self.source)

    def test_dynamic(self):
        quantization.quantize_dynamic(
            self.source, self.path, weight_type=quantization.QuantType.QUInt8
        )
        self.compare(self.feed, 0.01)

    def test_static(self):
        for form, per_channel in itertools.product(quantization.QuantFormat, (False, True)):
            with self.subTest(form=form, per_channel=per_channel):
                quantization.quantize_static(
                    self.source,
                    self.path,
                    Calibration(self.feed),
                    form,
                    per_channel=per_channel,
                    reduce_range=True,
                    activation_type=quantization.QuantType.QUInt8,
                )
                self.compare(self.feed, 0.03)
