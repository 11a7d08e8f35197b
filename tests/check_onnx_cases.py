"""Runs the operator tests of the installed onnx package, or those whose names match a pattern.

A case passes in the interpreter, with compiled kernels, from a .bvm file, and with every default
attribute spelt out. Or else it is refused on import, for one of the reasons in REFUSALS.
"""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import baton
import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

REFUSALS = re.compile(
    r"unsupported operators?: \w|element type [a-z]\w+ is not supported"
    r"|Dropout in .*: training_mode is not supported"
    r"|the type must be a tensor, a sequence of tensors, or an optional of either"
)
# Its expected values leave padding out of the divisor; ONNX Runtime does not give them either.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-3, 1e-4), "float64": (1e-6, 1e-7)}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def compare(got, wanted):
    if wanted is None:
        assert got is None, "an optional is not empty"
    elif isinstance(wanted, list):
        for item, wanted_item in zip(got, wanted, strict=True):
            compare(item, wanted_item)
    elif (wanted := np.asarray(wanted)).dtype.name in TOLERANCES:
        np.testing.assert_allclose(got, wanted, *TOLERANCES[wanted.dtype.name], strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


def spell_out_defaults(graph, opset):
    for node in graph.node:
        for attribute in node.attribute:
            spell_out_defaults(attribute.g, opset)
        given = {attribute.name for attribute in node.attribute}
        for name, attribute in onnx.defs.get_schema(node.op_type, opset).attributes.items():
            if name not in given and attribute.default_value.name:
                node.attribute.append(attribute.default_value)


def load(model, **options):
    return baton.parse(model.SerializeToString(), name="model.onnx", threads=1, **options)


def variants(model, interpreted, folder):
    yield interpreted
    compiled = load(model, jit="always")
    yield compiled
    compiled.save(folder / "model.bvm")
    yield baton.load(folder / "model.bvm", jit="never")
    spell_out_defaults(model.graph, max(opset.version for opset in model.opset_import))
    yield load(model, executor="interp")


def check(case, folder):
    """Whether the case runs. Raises an exception if it neither passes nor is refused by name."""
    try:
        interpreted = load(case.model, executor="interp")
    except baton.Error as error:
        if REFUSALS.search(str(error)):
            return False
        raise
    for model in variants(case.model, interpreted, folder):
        for inputs, outputs in case.data_sets:
            result = model(*plain(list(inputs)))
            if "bernoulli" in case.name:  # whose outputs are one draw
                result = np.where(np.isin(result, [0, 1]), outputs[0], result)
            compare([result] if len(outputs) == 1 else result, plain(list(outputs)))
    return True


def main(pattern=""):
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    passed = refused = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            if case.name in DISPUTED or not re.search(pattern, case.name):
                continue
            try:
                runs = check(case, Path(folder))
                passed += runs
                refused += not runs
            except (AssertionError, ValueError, baton.Error) as error:
                failed += 1
                print(f"FAIL {case.name}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"onnx {onnx.__version__}: {passed} passed, {refused} refused, {failed} failed")
    return failed > 0 or passed == 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
