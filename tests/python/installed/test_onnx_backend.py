"""ONNX's own test runner on `baton.onnx_backend`.

It runs a slice, every case of which must pass. With ONNX_CASES=all it runs every operator case
and small model, and skips those that Baton refuses.
"""

import os
import re
import unittest
import warnings

import baton
import numpy as np
import onnx.backend.test
from baton import onnx_backend
from numpy.testing import assert_array_equal
from onnx import helper

SLICE = (
    r"^(?!.*bfloat16)"
    r"test_(abs|add|argmax|concat|gather|gru|identity|if|layer_normalization_2d|loop|lstm|matmul"
    r"|optional|range|reduce_sum|scan|sequence|slice|split|topk|where)(_|\d)"
)
# The runner cannot compare a sequence that holds a scalar. The transforms' expected zeros are
# rounding errors of 2e-7, and its tolerance is 1e-7.
UNFAIR = r"test_(loop16_seq_none|dft_inverse|dft_inverse_opset19)_cpu"


class Strict(onnx_backend.Backend):
    @classmethod
    def is_compatible(cls, model, device="CPU", **kwargs):
        return True


def load_tests(loader, tests, pattern):
    is_all = os.environ.get("ONNX_CASES") == "all"
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(onnx_backend if is_all else Strict, __name__)
    loader = unittest.TestLoader()
    for name, case in runner.test_cases.items():
        if name != "OnnxBackendRealModelTest":
            chosen = [
                case(test)
                for test in loader.getTestCaseNames(case)
                if test.endswith("_cpu") and not re.match(UNFAIR, test)
                if is_all or re.match(SLICE, test)
            ]
            tests.addTests(chosen)
    assert tests.countTestCases() > 100
    return tests


class Interface(unittest.TestCase):
    def model(self, operator):
        x = helper.make_tensor_value_info("in.0", onnx.TensorProto.FLOAT, ["n"])
        y = helper.make_empty_tensor_value_info("out/0")
        node = helper.make_node(operator, ["in.0"], ["out/0"])
        return helper.make_model(helper.make_graph([node], "graph", [x], [y]))

    def test_forms_of_input_and_output(self):
        prepared = onnx_backend.prepare(self.model("Neg"), threads=1)
        x = np.array([1, -2], "float32")
        for inputs in (x, [x], {"in.0": x}):
            outputs = prepared.run(inputs)
            assert_array_equal(outputs[0], -x, strict=True)
            self.assertIs(outputs["out/0"], outputs[0])

    def test_what_is_not_supported(self):
        self.assertTrue(onnx_backend.is_compatible(self.model("Neg")))
        self.assertFalse(onnx_backend.is_compatible(self.model("Neg"), "CUDA"))
        self.assertFalse(onnx_backend.is_compatible(self.model("Unheard")))
        with self.assertRaisesRegex(baton.Error, "Unheard"):
            onnx_backend.prepare(self.model("Unheard"))

    def test_single_nodes(self):
        x = np.array([3, 1, 2], "float32")
        for node, inputs, options, wanted in [
            (helper.make_node("Mul", ["a", "a"], ["y"]), [x, x], {}, [x * x]),
            (helper.make_node("Clip", ["a", "", "b"], ["y"]), [x, x[2]], {}, [[2, 1, 2]]),
            (
                helper.make_node("TopK", ["a"], ["y", "i"], k=1),
                [x],
                {"opset_version": 9},
                [[3], [0]],
            ),
            (helper.make_node("SequenceLength", ["a"], ["y"]), [[x, x[:1]]], {}, [2]),
        ]:
            with self.subTest(node.op_type):
                assert_array_equal(onnx_backend.run_node(node, inputs, **options), wanted)
