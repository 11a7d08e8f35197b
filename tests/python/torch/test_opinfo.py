"""Each row of the ATen table on the samples of PyTorch's OpInfo database, in each element type.

BATON_OPINFO=all takes every sample, and the reference inputs too. That is about six times as many.
"""

import collections
import dis
import functools
import inspect
import unittest
import warnings

import baton
import numpy as np
import torch
from baton._torch import table
from opinfo import IS_FULL, TYPES, Varying, calls_of, is_plain
from refusals import REFUSALS
from test_operators import rows_of, rows_of_families
from torch.utils._pytree import tree_leaves

# Their elements are whatever the memory held.
UNINITIALISED = {"empty", "empty_like", "new_empty", "empty_strided", "empty_permuted"}
# Where elements are equal, PyTorch may give the index of any.
ANY_OF_EQUALS = {"sort", "argsort", "topk", "median", "kthvalue"}
# These give tensors, but PyTorch calls them without its dispatcher.
UNDISPATCHED = {"prim::NumToTensor", "prim::data", "prim::abs", "tensor", "as_tensor", "cpu"}
# These take or give complex tensors, which no model's arguments or results may be.
COMPLEX = {*rows_of("complex"), *rows_of("fourier")}
# test_random.py has these.
RANDOM = {id(table.ROWS[name]) for name in rows_of("random")}
CONVERSIONS = {"to", "_to_copy", "type_as", "copy"}
# Element-wise operators whose terms may cancel.
CANCELLING = {
    "add",
    "sub",
    "rsub",
    "addcmul",
    "addcdiv",
    "lerp",
    "gelu",
    "logaddexp",
    "logit",
    "sinc",
}
# The passes over these element types also change the default dtype.
DEFAULTS = {torch.int16: torch.float64, torch.float16: torch.float64}
# How many times a type's epsilon a result may be off, in proportion to its size.
ROUNDINGS = {"float16": 2, "float32": 32, "float64": 32}


def arrays_of(result):
    return [
        x.numpy() if torch.is_tensor(x) else x if x is None else np.asarray(x)
        for x in tree_leaves(result)
    ]


def widened(x):
    if isinstance(x, torch.dtype) and x.is_floating_point:
        return torch.float64
    return x.double() if torch.is_tensor(x) and x.is_floating_point() else x


def are_close(call, got, wanted):
    """Element by element. Where terms may cancel, the tolerance follows the largest result."""
    if got.dtype.kind != "f":
        return got == wanted
    limits = np.finfo(got.dtype)
    tolerance = ROUNDINGS[got.dtype.name] * float(limits.eps)
    least = float(limits.tiny)
    if torch.Tag.pointwise not in call.operator.tags or call.name in CANCELLING:
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        least = 32 * float(np.finfo(np.promote_types(got.dtype, "float32")).eps) * float(largest)
    return np.isclose(got.astype("float64"), wanted.astype("float64"), tolerance, least, True)


def is_undefined(call, wanted):
    """C++ does not define the conversion of a float to an integer that cannot hold it."""
    if call.name not in CONVERSIONS or wanted.dtype.kind not in "iu":
        return False
    return any(not (x.double().abs() < 2**31).all() for x in call.tensors if x.is_floating_point())


def difference(call, got, wanted):
    """A float is also right if it is near what PyTorch gets in float64."""
    got, wanted = arrays_of(got), arrays_of(wanted)
    if len(got) != len(wanted):
        return f"{len(got)} results, not {len(wanted)}"
    for place, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        if ours is None:
            continue
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"result {place} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        if call.name in UNINITIALISED or is_undefined(call, theirs):
            continue
        if (
            call.name in ANY_OF_EQUALS
            and place == len(got) - 1
            and "dim" in str(call.operator._schema)
        ):
            ours, theirs = (elements_at(call, places) for places in (ours, theirs))
        is_right = are_close(call, ours, theirs)
        if not is_right.all() and ours.dtype.kind == "f":
            try:
                exact = arrays_of(call.in_pytorch(widened))[place].astype(ours.dtype)
                is_right |= are_close(call, ours, exact)
            except RuntimeError:
                pass
        if not is_right.all():
            return f"result {place} has {ours[~is_right][:4]} for {theirs[~is_right][:4]}"
    return None


def elements_at(call, places):
    x = np.atleast_1d(call.tensors[0].numpy())
    axis = call.arguments.get("dim", -1)
    places = places if places.ndim == x.ndim else np.expand_dims(places, axis)
    return np.take_along_axis(x, places, axis)


class OpInfo(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        torch.set_num_threads(1)
        self.enterContext(warnings.catch_warnings(action="ignore"))
        self.addCleanup(torch.set_default_dtype, torch.get_default_dtype())
        self.faults, self.refused, self.reached = [], collections.Counter(), set()

    def is_accepted(self, call, varying, wanted):
        try:
            fault = difference(call, call.in_baton(varying), wanted)
        except baton.Error as error:
            reasons = [each for each in REFUSALS if each.explains(call.name, error.message)]
            self.refused.update(reasons)
            if not reasons:
                self.faults.append(f"{call}, {varying}: {error.message}")
            return False
        if fault:
            self.faults.append(f"{call}, {varying}: {fault}")
        self.reached.add(id(call.row))
        return True

    def check(self, call):
        try:
            wanted = call.in_pytorch()
        except (RuntimeError, IndexError, ValueError, OverflowError, TypeError):
            return
        if (
            all(map(is_plain, tree_leaves(wanted)))
            and self.is_accepted(call, Varying.NOTHING, wanted)
            and not self.is_accepted(call, Varying.ALL, wanted)
        ):
            self.is_accepted(call, Varying.FIRST, wanted)

    def test_each_sample_is_right_or_refused_by_name(self):
        seen = set()
        for dtype in TYPES:
            torch.set_default_dtype(DEFAULTS.get(dtype, torch.float32))
            for call in calls_of(dtype):
                key = call.fingerprint(), torch.get_default_dtype()
                if key not in seen and id(call.row) not in RANDOM:
                    seen.add(key)
                    self.check(call)
        if self.faults:
            self.fail("\n".join([f"{len(self.faults)} faults", *self.faults[:100]]))

        # The dispatcher does not see queries and operators on numbers. test_operators.py has those.
        missed = {name for name, row in table.ROWS.items() if id(row) not in self.reached | RANDOM}
        self.assertEqual(missed - set(rows_of_families()), set())
        self.assertEqual({name for name in missed - COMPLEX if gives_tensors(name)}, UNDISPATCHED)
        if not IS_FULL:
            counts = {each.words: self.refused[each] for each in REFUSALS}
            self.assertEqual(counts, {each.words: each.count for each in REFUSALS})

    def test_each_row_reads_each_of_its_parameters(self):
        """An argument that cannot change the result is declared with `ignores`."""
        for name, row in table.ROWS.items():
            function = row.translate
            while isinstance(function, functools.partial):
                function = function.func
            code = dis.get_instructions(inspect.unwrap(function))
            used = tree_leaves([step.argval for step in code if "STORE" not in step.opname])
            self.assertEqual(
                [each for each in row.signature.parameters if each not in used], [], name
            )


def gives_tensors(name):
    schemas = torch._C._jit_get_schemas_for_operator(
        name.split(".")[0] if "::" in name else f"aten::{name.split('.')[0]}"
    )
    return any("Tensor" in str(each.type) for schema in schemas for each in schema.returns)
