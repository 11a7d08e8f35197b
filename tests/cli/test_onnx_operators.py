"""ONNX operators against numpy, in the forms that their converters tell apart.

Each node runs twice: with known sizes and constants for all inputs but the first, and with unknown
sizes and no constants.
"""

import math

import numpy as np
from onnx import helper, numpy_helper
from support import CommandTest

LOWEST, HIGHEST = -(2**63), 2**63 - 1
RANDOM = np.random.default_rng(0)


def reals(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def array(value):
    """Python's floats are float32 here."""
    is_plain = not isinstance(value, (np.ndarray, np.generic))
    value = np.asarray(value)
    return value.astype("float32") if is_plain and value.dtype == "float64" else value


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def declare(name, value, is_static):
    # A vector of integers, such as axes, may decide the result's rank by its length.
    is_static = is_static or (value.ndim == 1 and value.dtype == "int64")
    shape = [size if is_static else None for size in value.shape]
    return helper.make_tensor_value_info(name, numpy_helper.from_array(value).data_type, shape)


class Node:
    """An input of None is left out. `gives` is the expected output, or a tuple of them."""

    def __init__(self, operator, *inputs, gives=0, **attributes):
        self.operator, self.attributes = operator, attributes
        self.inputs = [None if value is None else array(value) for value in inputs]
        self.outputs = [array(value) for value in (gives if isinstance(gives, tuple) else [gives])]

    def add_to(self, graph, is_static, arguments):
        name = f"n{len(graph.node)}"
        inputs = ["" if value is None else f"{name}_in{i}" for i, value in enumerate(self.inputs)]
        outputs = [f"{name}_out{i}" for i in range(len(self.outputs))]
        graph.node.append(helper.make_node(self.operator, inputs, outputs, name, **self.attributes))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        for key, value in zip(inputs, self.inputs, strict=True):
            if key and is_static and key != inputs[0]:
                graph.initializer.append(numpy_helper.from_array(value, key))
            elif key:
                graph.input.append(declare(key, value, is_static))
                arguments[key] = value


class Operators(CommandTest):
    def save(self, nodes, opset, is_static):
        graph, arguments = helper.make_graph([], "nodes", [], []), {}
        for node in nodes:
            node.add_to(graph, is_static, arguments)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        np.savez(self.folder / "in.npz", **arguments)

    def check(self, *nodes, opset=29, rtol=1e-4, atol=1e-5):
        wanted = [(i, node, value) for i, node in enumerate(nodes) for value in node.outputs]
        for is_static in (True, False):
            self.save(nodes, opset, is_static)
            self.baton("run", "model.onnx", "--inputs", "in.npz", "--output", "out.npz")
            with np.load(self.folder / "out.npz") as results:
                for key, (i, node, value) in enumerate(wanted):
                    with self.subTest(node=i, operator=node.operator, is_static=is_static):
                        got = results[f"out/{key}"]
                        self.assertEqual((got.dtype, got.shape), (value.dtype, value.shape))
                        if value.dtype.kind == "f":
                            np.testing.assert_allclose(got, value, rtol=rtol, atol=atol)
                        else:
                            np.testing.assert_array_equal(got, value)

    def test_arithmetic(self):
        x, whole = array([-2.5, -0.5, 0.5, 1.5, 2.6]), np.int32([-7, 7, 2])
        extremes = [-math.inf, 1.0, math.inf]
        self.check(
            Node("Round", x, gives=[-2.0, 0.0, 0.0, 2.0, 3.0]),
            Node("Mod", whole, np.int32(3), gives=whole % 3),
            Node("Mod", whole, np.int32(3), fmod=1, gives=np.fmod(whole, 3)),
            Node("Pow", x, 2.0, gives=x * x),
            Node("Pow", 3.0, [2.0], gives=[9.0]),
            Node("Pow", x, 3, gives=x**3),
            Node("Pow", [-1.0], [2**24 + 1], gives=[-1.0]),
            Node("Pow", [4, 10], 0.5, gives=[2, 3]),
            Node("Mean", x, 1.0, [2.0], gives=(x + 3) / 3),
            Node("Max", x, 1.0, gives=np.maximum(x, 1)),
            Node("Clip", x, None, 1.0, gives=np.minimum(x, 1)),
            Node("Clip", [0.0, 5.0], 2.0, 1.0, gives=[1.0, 1.0]),
            Node("IsInf", extremes, detect_positive=0, gives=[True, False, False]),
            Node("BitShift", np.uint8([6]), np.uint8(1), direction="RIGHT", gives=np.uint8([3])),
            Node("BitCast", [1.0], to=6, gives=np.int32([0x3F800000])),
            Node("CastLike", x, whole, gives=x.astype("int32")),
        )

    def test_convolutions(self):
        x, w = array([[[1.0, 2.0, 3.0, 4.0, 5.0]]]), array([[[1.0, 10.0]]])
        same = {"auto_pad": "SAME_LOWER", "strides": [2]}
        image, filters = reals(2, 4, 3, 3), reals(4, 1, 3, 3)
        small = x.astype("uint8"), w.astype("uint8")
        self.check(
            Node("Conv", x, w, [0.5], pads=[0, 1], dilations=[3], gives=[[[41.5, 52.5, 3.5]]]),
            Node("Conv", x, w, **same, gives=[[[10.0, 32.0, 54.0]]]),
            Node(
                "Conv",
                image,
                filters,
                group=4,
                gives=(image * filters[:, 0]).sum((2, 3), keepdims=True),
            ),
            Node("ConvTranspose", w, w, strides=[3], pads=[1, 0], gives=[[[10.0, 0, 10, 100]]]),
            Node("ConvTranspose", w, x, kernel_shape=[5], **same, gives=[[[13.0, 24, 35, 40]]]),
            Node("ConvInteger", *small, np.uint8(1), gives=np.int32([[[10, 21, 32, 43]]])),
        )

    def test_pools(self):
        x = array([[[[1.0, 6.0, 2.0], [4.0, 3.0, 5.0]]]])
        pairs, largest = {"kernel_shape": [2, 1]}, [[[[4.0, 6.0, 5.0]]]]
        padded = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [0, 1, 0, 0]}
        self.check(
            Node("MaxPool", x, **pairs, gives=(largest, [[[[3, 1, 5]]]])),
            Node("MaxPool", x, **pairs, storage_order=1, gives=(largest, [[[[1, 2, 5]]]])),
            Node("AveragePool", x, **padded, gives=[[[[2.5, 4.0]]]]),
            Node("AveragePool", x, **padded, count_include_pad=1, gives=[[[[1.25, 4.0]]]]),
            Node("LpPool", x, **pairs, gives=np.sqrt((x * x).sum(2, keepdims=True))),
            Node(
                "LpPool",
                x,
                kernel_shape=[2, 2],
                strides=[2, 2],
                ceil_mode=1,
                p=1,
                gives=[[[[14.0, 7.0]]]],
            ),
            Node(
                "LpPool",
                x,
                **padded | {"pads": [0, 1, 0, 1]},
                ceil_mode=1,
                p=1,
                gives=[[[[5.0, 16.0]]]],
            ),
            Node("GlobalMaxPool", x, gives=[[[[6.0]]]]),
            Node("GlobalAveragePool", x, gives=[[[[3.5]]]]),
            Node("GlobalLpPool", -x, p=1, gives=[[[[21.0]]]]),
        )

    def test_normalisations(self):
        def standard(x, axes, epsilon=1e-5):
            centred = x - x.mean(axes, keepdims=True)
            return centred / np.sqrt(x.var(axes, keepdims=True) + epsilon)

        def channels(x):
            return x * scale[:, None] + bias[:, None]

        x, scale, bias, row = reals(2, 4, 3), reals(4), reals(4), reals(3)
        mean, variance = reals(4), abs(reals(4))
        weights = scale, bias, mean, variance
        inferred = (x - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5)
        running = 0.9 * mean + 0.1 * x.mean((0, 2)), 0.9 * variance + 0.1 * x.var((0, 2))
        trained = (channels(standard(x, (0, 2))), *running)
        grouped = standard(x.reshape(2, 2, 6), 2).reshape(x.shape)
        layer = standard(x, (1, 2)) * row, x.mean((1, 2), keepdims=True)
        squares = (x * x).mean(2, keepdims=True)
        self.check(
            Node("BatchNormalization", x, *weights, gives=channels(inferred)),
            Node("BatchNormalization", x, *weights, training_mode=1, gives=trained),
            Node("InstanceNormalization", x, scale, bias, gives=channels(standard(x, 2))),
            Node("GroupNormalization", x, scale, bias, num_groups=2, gives=channels(grouped)),
            Node("LayerNormalization", x, row, row, gives=standard(x, 2) * row + row),
            Node("LayerNormalization", x, row, axis=1, gives=layer),
            Node("RMSNormalization", x, row, gives=x / np.sqrt(squares + 1e-5) * row),
            Node("LpNormalization", [[3.0, -4.0], [0.0, 0.0]], gives=[[0.6, -0.8], [0.0, 0.0]]),
            Node("MeanVarianceNormalization", x, axes=[0, 2], gives=standard(x, (0, 2), 0)),
            Node("MeanVarianceNormalization", [1.0, 3.0], axes=[0], epsilon=1.0, gives=[-0.5, 0.5]),
            Node("LRN", [[[1.0], [2.0]]], size=2, alpha=2.0, beta=1.0, gives=[[[1 / 6], [0.4]]]),
        )

    def test_activations(self):
        x = array([-200.0, -1.0, 0.0, 0.7, 200.0])
        below, softplus = np.expm1(np.minimum(x, 0)), np.logaddexp(x, 0)
        normal = array([(1 + math.erf(value / math.sqrt(2))) / 2 for value in x])
        self.check(
            Node("Softplus", x, gives=softplus),
            Node("Mish", x, gives=x * np.tanh(softplus)),
            Node("Elu", x, alpha=2.0, gives=np.maximum(x, 0) + 2 * below),
            Node("Selu", x, alpha=2.0, gamma=3.0, gives=3 * np.maximum(x, 0) + 6 * below),
            Node("Gelu", x, gives=x * normal),
            Node("PRelu", x, [0.5], gives=np.maximum(x, x / 2)),
            Node("HardSigmoid", x, gives=np.clip(x / 5 + 0.5, 0, 1)),
            Node("Shrink", x, bias=1.0, lambd=0.8, gives=[-199.0, 0.0, 0.0, 0.0, 199.0]),
        )

    def test_results_that_a_plain_composition_loses(self):
        def exact(function, x):
            return np.float32([function(float(value)) for value in x])

        def gelu_by_tanh(x):
            return x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))

        low, tiny, huge = array([-6.0, -9.0]), array([-1e-9, -1e-5]), array([[[3e30, 4e30]]])
        softplus = exact(lambda x: math.log1p(math.exp(x)), 4 * low)
        gelu = exact(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2, low)
        self.check(
            Node("Softplus", 4 * low, gives=softplus),
            Node("Mish", 4 * low, gives=4 * low * np.tanh(softplus)),
            Node("Gelu", low, gives=gelu),
            Node("GeGLU", low, low, gives=gelu * low),
            Node("Gelu", low, approximate="tanh", gives=exact(gelu_by_tanh, low)),
            Node("SwiGLU", low, tiny, gives=low / (1 + np.exp(-low)) * tiny),
            *(Node(name, tiny, gives=np.expm1(tiny)) for name in ("Elu", "Celu", "Expm1")),
            Node("Selu", tiny, alpha=1.0, gamma=1.0, gives=np.expm1(tiny)),
            Node("Log1p", tiny, gives=np.log1p(tiny)),
            Node("ReduceL2", huge, gives=[[[5e30]]]),
            Node("GlobalLpPool", huge, gives=[[[5e30]]]),
            Node("LpNormalization", [3e-30, 4e-30], gives=[0.6, 0.8]),
            atol=0,
        )

    def test_float16_is_rounded_once(self):
        half = np.float16
        large, one = half([[300, 400]]), half([1])
        self.check(
            Node("ReduceL2", large, gives=half([[500]])),
            Node("ReduceLogSum", half([6e4, 6e4]), gives=half([math.log(12e4)])),
            Node("Mean", half([6e4]), half([6e4]), gives=half([6e4])),
            Node("Sum", half([2048]), one, one, gives=half([2050])),
            Node("Gemm", large, large, transB=1, alpha=0.01, gives=half([[2500]])),
            Node("Conv", half([[[2048, 1]]]), half([[[1, 1]]]), one, gives=half([[[2050]]])),
            Node("Pow", -one, [2049], gives=-one),
            Node("ScatterElements", half([2048]), [0, 0], half([1, 1]), reduction="add",
                 gives=half([2050])),
            Node("LayerNormalization", large, half([1, 1]), gives=(half([[-1, 1]]), [[350.0]])),
            Node("RMSNormalization", [[2.0, 2.0]], half([1, 3]), gives=half([[1, 3]])),
            Node("Attention", *[large[None, None]] * 3, gives=large[None, None]),
            Node("Range", half(2048), half(2052), half(1), stash_type=1,
                 gives=half([2048, 2049, 2050, 2051])),
            Node("QuantizeLinear", half([3000]), half(0.1), np.int16(0), gives=np.int16([30007])),
            rtol=0,
            atol=0,
        )  # fmt: skip

    def test_defaults_spelt_out(self):
        x = array([[[1.0, 2.0]]])
        self.check(
            Node("QuantizeLinear", x, 0.5, axis=1, block_size=0, output_dtype=0, precision=0,
                 saturate=1, gives=np.uint8([[[2, 4]]])),
            Node("DequantizeLinear", np.int8([2]), 0.5, axis=1, output_dtype=0, gives=[1.0]),
            Node("Cast", x, to=1, saturate=1, round_mode="up", gives=x),
            Node("MaxPool", x, kernel_shape=[1], auto_pad="", storage_order=0, gives=x),
            Node("Resize", x, reals(0), reals(0), [1, 1, 2], cubic_coeff_a=-0.75, antialias=0,
                 exclude_outside=0, extrapolation_value=0.0, nearest_mode="floor", gives=x),
            Node("Gemm", x[0], x[0], beta=1.0, transB=1, gives=[[5.0]]),
            Node("Dropout", x, 0.5, seed=0, gives=x),
            Node("Squeeze", x, np.zeros(0, "int64"), gives=[1.0, 2.0]),
            Node("Relu", x, __note="of a tool", gives=x),
        )  # fmt: skip

    def test_shapes(self):
        x, blocks = reals(2, 1, 3, 1), reals(1, 8, 1, 2)
        space = blocks.reshape(1, 2, 2, 2, 1, 2).transpose(0, 3, 4, 1, 5, 2).reshape(1, 2, 2, 4)
        self.check(
            Node("Shape", x, start=-3, end=3, gives=[1, 3]),
            Node("Reshape", x, [0, -1], gives=x.reshape(2, 3)),
            Node("Reshape", reals(0, 3), [3, 0], allowzero=1, gives=reals(3, 0)),
            Node("Flatten", x, axis=0, gives=x.reshape(1, 6)),
            Node("Flatten", reals(0, 2, 3), axis=-1, gives=reals(0, 3)),
            Node("Squeeze", x, [-1], gives=x[..., 0]),
            Node("Squeeze", x, gives=x.squeeze()),
            Node("Unsqueeze", x, [-1, 0, 3], gives=np.expand_dims(x, (-1, 0, 3))),
            Node("Expand", x, [1, 2], gives=x.repeat(2, 3)),
            Node("Expand", [True, False], [2, 1], gives=[[True, False]] * 2),
            Node("Tile", x, [1, 2, 2, 1], gives=np.tile(x, (1, 2, 2, 1))),
            Node("ConstantOfShape", [2, 0], gives=reals(2, 0)),
            Node("Range", 7, 2, -2, gives=[7, 5, 3]),
            Node("EyeLike", reals(2, 3), k=1, dtype=7, gives=np.eye(2, 3, 1, "int64")),
            Node("Trilu", space, 1, upper=0, gives=np.tril(space, 1)),
            Node("DepthToSpace", blocks, blocksize=2, gives=space),
            Node("SpaceToDepth", space, blocksize=2, gives=blocks),
            Node(
                "SpaceToDepth",
                space,
                blocksize=2,
                mode="CRD",
                gives=blocks[:, [0, 2, 4, 6, 1, 3, 5, 7]],
            ),
        )

    def test_slices_and_pads(self):
        x = reals(4, 5)
        reflected = np.pad(x[:, :2], ((0, 0), (3, 0)), "reflect")
        self.check(
            Node("Slice", x, [1], [HIGHEST], gives=x[1:]),
            Node("Slice", x, [-1, 0], [LOWEST, 2], [-1, 0], [-2, 1], gives=x[:2, ::-2]),
            Node("Slice", x, [-1], [HIGHEST], [0], [-1], gives=x[::-1]),
            Node("Slice", x, *np.int32([[2], [2**31 - 1], [1], [-2]]), gives=x[:, 2::-2]),
            Node("Slice", x, [-9, -9], [LOWEST, 2], None, [-1, 1], gives=x[:1, :2]),
            Node("Split", x, [2, 0, 3], axis=-1, gives=(x[:, :2], x[:, :0], x[:, 2:])),
            Node("Split", x, axis=1, num_outputs=2, gives=(x[:, :3], x[:, 3:])),
            Node("Split", x, [4], gives=x),
            Node("Pad", x, [1, -1], 7.0, [-1], gives=np.insert(x[:, :4], 0, 7, axis=1)),
            Node("Pad", x, [0, 3, 0, -3], mode="reflect", gives=reflected),
            Node("Pad", x, [5, 0, 0, 1], mode="wrap", gives=np.pad(x, ((5, 0), (0, 1)), "wrap")),
            Node("CenterCropPad", x, [1, 8], gives=np.pad(x[1:2], ((0, 0), (1, 2)))),
        )

    def test_indices(self):
        x, labels = reals(3, 4), [3, 1, 3, 0]
        hot = [[5.0, 2.0], [2.0, 2.0], [2.0, 5.0]]
        self.check(
            Node("Gather", x, [[-1, 0]], axis=-1, gives=x[:, [[-1, 0]]]),
            Node("GatherElements", x, [[2], [-1]], axis=1, gives=x[[[0], [1]], [[2], [-1]]]),
            Node("GatherND", x, [[1], [0], [3]], batch_dims=1, gives=x[[0, 1, 2], [1, 0, 3]]),
            Node("ScatterElements", labels, [1, 1], [5, 6], reduction="add", gives=[3, 12, 3, 0]),
            Node("ScatterElements", [1.0, 2.0], [0, 0], [3.0, 5.0], reduction="mean",
                 gives=[3.0, 2.0]),
            Node("ScatterND", [HIGHEST, -1], [[0], [1]], [HIGHEST - 2, -2], reduction="mean",
                 gives=[HIGHEST - 1, -2]),
            Node("Compress", x, [False, True], axis=1, gives=x[:, 1:2]),
            Node("NonZero", [[0, 2], [3, 0]], gives=[[0, 1], [1, 0]]),
            Node("Unique", labels, gives=([0, 1, 3], [3, 1, 0], [2, 1, 2, 0], [1, 1, 2])),
            Node("Unique", labels, sorted=0, gives=([3, 1, 0], [0, 1, 3], [0, 1, 0, 2], [2, 1, 1])),
            Node("TopK", labels, [3], gives=([3, 3, 1], [0, 2, 1])),
            Node("TopK", x, [0], gives=(reals(3, 0), np.zeros((3, 0), "int64"))),
            Node("OneHot", [0, -1], 3, [2.0, 5.0], axis=0, gives=hot),
            Node("TensorScatter", [labels], [[8, 9]], [3], axis=1, mode="circular",
                 gives=[[9, 1, 3, 8]]),
        )  # fmt: skip

    def test_scatters_into_boxes_and_near_misses(self):
        def scatter(points):
            x, points = reals(3, 4, 2), np.array(points)
            updates, expected = reals(*points.shape[:-1], *x.shape[points.shape[-1] :]), x.copy()
            expected[tuple(np.moveaxis(points, -1, 0))] = updates
            return Node("ScatterND", x, points, updates, gives=expected)

        box = [[[1, 1], [1, 2]], [[2, 1], [2, 2]]]
        self.check(
            scatter(box),
            scatter([[0]]),
            scatter([[0], [1], [2]]),
            scatter([[1, 1], [2, 1], [1, 2], [2, 2]]),
            scatter([[1, 1], [2, 2]]),
            scatter([[0], [2]]),
            scatter([[-1]]),
        )
        self.save([scatter(box)], 29, is_static=True)
        self.assertNotIn("scatter_nd", self.baton("ops", "model.onnx"))

    def test_reductions(self):
        x, nothing = reals(2, 3, 4), np.zeros(0, "int64")
        from_the_end = np.flip(np.flip(x, 1).cumsum(1), 1)
        self.check(
            Node("ReduceSum", x, [-1, 0], keepdims=0, gives=x.sum((0, 2))),
            Node("ReduceSum", x, [2, -1], gives=x.sum(2, keepdims=True)),
            Node("ReduceMean", x, [1], gives=x.mean(1, keepdims=True)),
            Node("ReduceProd", x, nothing, gives=x.prod(keepdims=True)),
            Node("ReduceL1", x, nothing, noop_with_empty_axes=1, gives=abs(x)),
            Node("ReduceL2", [[3, 4]], [1], gives=[[5]]),
            Node("ReduceMax", reals(2, 0), [1], keepdims=0, gives=[-math.inf] * 2),
            Node("ReduceMax", reals(2, 0), gives=[[-math.inf]]),
            Node("ReduceMin", reals(0, 2), gives=[[math.inf]]),
            Node("ReduceMax", np.zeros((0, 2), "int8"), keepdims=0, gives=np.int8(-128)),
            Node("ReduceMin", np.zeros((0, 2), "uint8"), keepdims=0, gives=np.uint8(255)),
            Node("ReduceMax", np.zeros(0, "bool"), gives=[False]),
            Node("ReduceMin", np.zeros(0, "bool"), gives=[True]),
            Node("ReduceLogSumExp", reals(2, 0), gives=[[-math.inf]]),
            Node("ReduceLogSumExp", reals(2, 0), [1], keepdims=0, gives=[-math.inf] * 2),
            Node("ReduceMin", [[True, False], [True, True]], [1], gives=[[False], [True]]),
            Node("ReduceLogSumExp", [500.0, 500.0], keepdims=0, gives=500 + math.log(2)),
            Node("ArgMax", [1, 3, 3], select_last_index=1, gives=[2]),
            Node("CumSum", x, -2, reverse=1, exclusive=1, gives=from_the_end - x),
            Node("CumProd", x, -1, gives=x.cumprod(-1)),
            Node("Softmax", x, axis=1, gives=softmax(x, 1)),
            Node("Hardmax", [[1.0, 2.0], [1.0, 3.0]], axis=0, gives=[[1.0, 0.0], [0.0, 1.0]]),
        )

    def test_older_forms(self):
        x = reals(2, 1, 4)
        merged = softmax(x.reshape(1, -1)).reshape(x.shape)
        edge = np.pad(x, ((0, 0), (0, 0), (1, 0)), constant_values=3)
        self.check(
            Node("Softmax", x, axis=0, gives=merged),
            Node("Squeeze", x, axes=[1], gives=x[:, 0]),
            Node("Unsqueeze", x, axes=[4, 0], gives=x[None, ..., None]),
            Node("Slice", x, starts=[1], ends=[-1], axes=[2], gives=x[..., 1:-1]),
            Node("Split", x, split=[1, 3], axis=2, gives=(x[..., :1], x[..., 1:])),
            Node("Split", x, gives=(x[:1], x[1:])),
            Node("Pad", x, pads=[0, 0, 1, 0, 0, 0], value=3.0, gives=edge),
            Node("Clip", x, min=0.0, gives=np.maximum(x, 0)),
            Node("ReduceSum", x, axes=[2], gives=x.sum(2, keepdims=True)),
            Node("TopK", [1.0, 2.0], k=1, gives=([2.0], [1])),
            Node("Dropout", x, gives=(x, np.ones_like(x))),
            Node("Upsample", x, scales=[1.0, 2.0, 2.0], gives=x.repeat(2, 1).repeat(2, 2)),
            opset=7,
        )

    def test_products(self):
        def matmul(left, right):
            a, b = reals(*left), reals(*right)
            return Node("MatMul", a, b, gives=a @ b)

        def einsum(equation, *shapes):
            terms = [reals(*shape) for shape in shapes]
            return Node("Einsum", *terms, equation=equation, gives=np.einsum(equation, *terms))

        a, b, c = reals(3, 2), reals(4, 3), reals(4)
        self.check(
            matmul((2, 1, 3, 4), (5, 4, 2)),
            matmul((2, 3, 4), (4, 5)),
            matmul((4,), (2, 4, 5)),
            matmul((2, 3, 4), (4,)),
            matmul((4,), (4,)),
            Node("Gemm", a, b, c, transA=1, transB=1, alpha=2.0, beta=3.0,
                 gives=2 * a.T @ b.T + 3 * c),
            Node("Gemm", a[None], b, transA=1, transB=1, gives=a.T[None] @ b.T),
            Node("Gemm", c, b, transA=1, gives=c @ b),
            einsum("ij,jk->ik", (2, 1), (3, 4)),
            einsum("bij,bij->b", (2, 1, 3), (2, 4, 1)),
            einsum("bqhd, bkhd -> bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
            einsum("...ij,...j->...i", (2, 1, 3, 4), (5, 4)),
            einsum("ab,bc,cd", (2, 3), (3, 4), (4, 2)),
            einsum("abcd,cdef->feba", (2, 3, 2, 2), (2, 2, 4, 1)),
            einsum("iji,k->kj", (3, 2, 3), (4,)),
            einsum("i,i,i->i", (3,), (3,), (3,)),
            einsum("bA", (2, 3)),
            einsum(",ii", (), (3, 3)),
        )  # fmt: skip

    def test_attention(self):
        query, key, value = reals(2, 4, 2, 4), reals(2, 2, 3, 4), reals(2, 2, 3, 5)
        scores = query @ key.repeat(2, 1).swapaxes(2, 3) / 2
        mask = np.array([[True, False, True], [False, True, True]])

        def attend(visible, scores=scores):
            powers = np.exp(scores) * np.asarray(visible, "bool")
            return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-30) @ value.repeat(2, 1)

        def flat(heads):
            return heads.swapaxes(1, 2).reshape(2, heads.shape[2], -1)

        capped, blind = 2 * np.tanh(scores / 2), mask & [[False], [True]]
        last_of_cache = np.array([np.tri(2, 3, 1), np.tri(2, 3, -1)])[:, None]
        cosine, sine = reals(3, 1), reals(3, 1)
        pairs = query[..., 0] + 1j * query[..., 1]
        places = np.array([[2, 0], [1, 1]])
        pairs = pairs * (cosine + 1j * sine)[places].reshape(2, 1, 2)
        turned = np.stack([pairs.real, pairs.imag, query[..., 2], query[..., 3]], -1)
        self.check(
            Node("Attention", query, key, value, mask, gives=attend(mask)),
            Node("Attention", flat(query), flat(key), flat(value), q_num_heads=4, kv_num_heads=2,
                 gives=flat(attend(True))),
            Node("Attention", query, key[:, :, 1:], value[:, :, 1:], None, key[:, :, :1],
                 value[:, :, :1], is_causal=1, gives=(attend(np.tri(2, 3, 1)), key, value)),
            Node("Attention", query, key, value, blind, gives=attend(blind)),
            Node("Attention", query, key, value, mask, softcap=2.0, qk_matmul_output_mode=1,
                 gives=(attend(mask, capped), key, value, capped)),
            Node("Attention", query, key, value, None, None, None, [3, 1], is_causal=1,
                 gives=attend(last_of_cache)),
            Node("Attention", query, key, value, left_window_size=0, right_window_size=1,
                 gives=attend([[1, 1, 0], [0, 1, 1]])),
            Node("RotaryEmbedding", query, cosine, sine, places, rotary_embedding_dim=2,
                 gives=turned),
        )  # fmt: skip

    def test_signals(self):
        def parts(spectrum):
            return np.stack([spectrum.real, spectrum.imag], -1).astype("float32")

        x, window = reals(2, 11, 2), reals(4)
        whole, real = x[..., 0] + 1j * x[..., 1], x[..., :1]
        frames = np.stack([x[:, start : start + 4, 0] for start in (0, 3, 6)], 1)
        back = np.fft.irfft(whole, 7)[..., None].astype("float32")
        self.check(
            Node("DFT", x, gives=parts(np.fft.fft(whole))),
            Node("DFT", x, 5, 0, inverse=1, gives=parts(np.fft.ifft(whole, 5, 0))),
            Node("DFT", real, 8, onesided=1, gives=parts(np.fft.rfft(x[..., 0], 8))),
            Node("DFT", x, 7, onesided=1, inverse=1, gives=back),
            Node("STFT", real, 3, window, gives=parts(np.fft.rfft(frames * window))),
            Node("STFT", x[..., 0], 3, None, 4, gives=parts(np.fft.rfft(frames))),
            Node("HammingWindow", 6, periodic=0, gives=np.hamming(6).astype("float32")),
            Node("HannWindow", 6, gives=np.hanning(7)[:6].astype("float32")),
            Node("BlackmanWindow", 6, periodic=0, output_datatype=11, gives=np.blackman(6)),
        )

    def test_resizing(self):
        x, ramp = array([[0.0, 4.0, 8.0]]), np.arange(30, dtype="float32")
        floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        self.check(
            Node("Resize", x, None, [2.0, 2.0], gives=x.repeat(2, 0).repeat(2, 1)),
            Node("Resize", x, None, None, [6], axes=[-1], mode="linear",
                 gives=[[0.0, 1.0, 3.0, 5.0, 7.0, 8.0]]),
            Node("Resize", x, None, None, [1, 5], mode="linear",
                 coordinate_transformation_mode="align_corners", gives=[[0.0, 2.0, 4.0, 6.0, 8.0]]),
            Node("Resize", ramp[:7], None, [0.5], mode="linear",
                 coordinate_transformation_mode="align_corners", gives=[0.0, 3.0, 6.0]),
            Node("Resize", ramp, None, [0.2], **floor, gives=ramp[::5]),
            Node("Resize", ramp[:10], None, [0.3], nearest_mode="round_prefer_ceil",
                 gives=[1.0, 5.0, 8.0]),
            Node("Resize", ramp[:14], None, None, [34], **floor,
                 gives=ramp[np.arange(34) * 14 // 34]),
            Node("Resize", ramp[:4], [0.2, 1.2], None, [6], mode="linear", extrapolation_value=9.0,
                 coordinate_transformation_mode="tf_crop_and_resize",
                 gives=[0.6, 1.2, 1.8, 2.4, 3.0, 9.0]),
            Node("Resize", np.ones(10, "int32"), None, [0.7], gives=np.ones(7, "int32")),
        )  # fmt: skip

    def test_losses(self):
        scores, labels = reals(3, 2), [1, -100, 0]
        losses = -np.log(softmax(scores))[[0, 2], [1, 0]]
        self.check(
            Node("SoftmaxCrossEntropyLoss", scores, labels, [1.0, 3.0], ignore_index=-100,
                 gives=(np.float32((3 * losses[0] + losses[1]) / 4), np.log(softmax(scores)))),
            Node("NegativeLogLikelihoodLoss", scores, [0, 0, 0], reduction="none",
                 gives=-scores[:, 0]),
        )  # fmt: skip

    def test_quantisation(self):
        steps = np.int8([[1, 3], [127, -128]])
        self.check(
            Node("QuantizeLinear", [[1.0, 3.0], [999.0, -999.0]], 2.0, np.int8(1), gives=steps),
            Node("DequantizeLinear", steps, [1.0, 0.5], np.int8([1, 0]), axis=0,
                 gives=[[0.0, 2.0], [63.5, -64.0]]),
            Node("DynamicQuantizeLinear", [-2.0, 508.0],
                 gives=(np.uint8([0, 255]), 2.0, np.uint8(1))),
            Node("DynamicQuantizeLinear", [0.0], gives=(np.uint8([0]), 1.0, np.uint8(0))),
            Node("MatMulInteger", steps, steps, np.int8([1, 0]), np.int8(1),
                 gives=(np.int32(steps) - np.int32([[1], [0]])) @ (np.int32(steps) - 1)),
        )  # fmt: skip

    def test_images(self):
        row, places = [[[[10.0, 20.0, 40.0]]]], [[[[-0.5, 0.0], [-1.5, 0.0]]]]
        boxes = [[[0.0, 0.0, 1.0, 2.0], [0.0, 1.0, 1.0, 3.0], [5.0, 5.0, 6.0, 6.0]]]
        scores = [[[0.5, 0.9, 0.7], [0.9, 0.8, 0.1]]]
        self.check(
            Node("GridSample", row, places, align_corners=1, gives=[[[[15.0, 5.0]]]]),
            # The place -1.5 is rounded to -2, and then reflected.
            Node("GridSample", [[[[1.0, 2.0]]]], [[[[-2.0, 0.0]]]], mode="nearest",
                 padding_mode="reflection", gives=[[[[2.0]]]]),
            Node("Col2Im", [[[1.0, 2.0], [10.0, 20.0]]], [1, 3], [1, 2],
                 gives=[[[[1.0, 12.0, 20.0]]]]),
            Node("NonMaxSuppression", boxes, scores, 5, 0.3, 0.2,
                 gives=[[0, 0, 1], [0, 0, 2], [0, 1, 0]]),
            Node("NonMaxSuppression", boxes, scores, gives=np.zeros((0, 3), "int64")),
        )  # fmt: skip

    def test_state_space_layers(self):
        q, k, v, beta = reals(1, 3, 2), reals(1, 3, 2), reals(1, 3, 4), reals(1, 3, 1) / 4
        decay, state, outputs = -np.abs(reals(1, 3, 1)), np.zeros((2, 4), "float32"), []
        for t in range(3):
            state = state * np.exp(decay[0, t])
            state = state + np.outer(k[0, t], beta[0, t] * (v[0, t] - k[0, t] @ state))
            outputs.append(q[0, t] @ state * 0.5)
        heads, x = {"q_num_heads": 1, "kv_num_heads": 1}, reals(2, 3) * 50
        experts, groups = reals(4, 3, 5), np.int64([[3, 0], [1, 1]])
        self.check(
            Node("LinearAttention", q, k, v, None, decay, beta, scale=0.5, **heads,
                 gives=(np.float32([outputs]), state[None, None])),
            Node("LinearAttention", q[:, :0], k[:, :0], v[:, :0], update_rule="linear", **heads,
                 gives=(v[:, :0], 0 * state[None, None])),
            Node("CausalConvWithState", [[[3.0, 4.0]]], [[[10.0, 1.0]]], [0.5], [[[1.0, 2.0]]],
                 dilation=2, gives=([[[13.5, 24.5]]], [[[3.0, 4.0]]])),
            Node("LogCumSumExp", x, axis=1, gives=np.logaddexp.accumulate(x, 1)),
            Node("GroupedMatMul", x, experts, groups,
                 gives=np.einsum("mk,mskn->msn", x, experts[groups])),
        )  # fmt: skip

    def test_random_operators(self):
        x = np.full(10000, 0.25, "float32")
        nodes = [
            Node("RandomUniform", shape=[10000], low=2.0, high=4.0),
            Node("RandomNormal", shape=[10000], mean=1.0, scale=0.5, dtype=11),
            Node("RandomUniformLike", x),
            Node("RandomNormalLike", x),
            Node("Bernoulli", x),
            Node("Multinomial", np.log(np.float32([[1, 3]])), sample_size=10000),
            Node("RandomNormalLike", x, seed=3.0),
        ]
        self.save(nodes, 22, is_static=False)

        def run(*flags):
            self.baton("run", "model.onnx", "--inputs", "in.npz", "--output", "out.npz", *flags)
            with np.load(self.folder / "out.npz") as results:
                return [results[f"out/{i}"].ravel() for i in range(len(nodes))]

        def are_equal(first, second):
            return [np.array_equal(a, b) for a, b in zip(first, second, strict=True)]

        drawn = run("--seed", "1")
        np.testing.assert_allclose(
            [y.mean() for y in drawn], [3, 1, 0.5, 0, 0.25, 0.75, 0], 0, 0.04
        )
        np.testing.assert_allclose([y.std() for y in drawn[:4]], [0.577, 0.5, 0.289, 1], 0.05)
        self.assertEqual(are_equal(drawn, run("--seed", "1", "--executor", "interp")), [True] * 7)
        self.assertEqual(are_equal(drawn, run("--seed", "2")), [False] * 6 + [True])
        self.assertEqual(are_equal(run(), run()), [False] * 6 + [True])
        self.assertIn("whole number", self.baton("run", "model.onnx", "--seed", "-1", status=2))

    def test_a_faulty_node_is_named(self):
        x = reals(2, 3)
        for node, words in [
            (Node("Gather", x, 0, axis=2), "axis 2"),
            (Node("Unsqueeze", x, [0, -4]), "named twice"),
            (Node("Split", x, [1, 2], gives=(0, 0)), "add up to 3"),
            (Node("Pad", x, [0, 0, 0, 0], mode="mirror"), 'mode="mirror" is not supported'),
            (Node("Einsum", x, equation="i->i"), "does not fit operand 1"),
            (Node("Einsum", x, equation="ij->k"), "belongs to no operand"),
            (Node("Einsum", x, equation="ij,jk"), "has 2 operands, but it is given 1"),
            (Node("Dropout", x, 0.5, True), "training_mode"),
            (Node("DepthToSpace", x, blocksize=0), "blocksize 0"),
        ]:
            with self.subTest(words=words):
                self.save([node], 29, is_static=True)
                message = self.baton("check", "model.onnx", status=1).splitlines()[0]
                for part in (node.operator, "n0", words):
                    self.assertIn(part, message)
