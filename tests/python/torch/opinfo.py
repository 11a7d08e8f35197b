"""Makes calls of ATen operators from PyTorch's OpInfo samples, and translates one call at a time.

A sample is run eagerly while a dispatch mode records the operators that it calls. The rows are then
given those calls directly, since scripting each sample would take a hundred times as long.
"""

import ast
import contextlib
import enum
import functools
import itertools
import os
import random
from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
from baton._torch import table
from baton._torch.program import Program
from baton._torch.sizes import unknown
from baton._torch.types import NOTHING, NumberType, TensorType, map_leaves
from baton._torch.values import DTYPES, dtype_of
from expressions import EXPORTED, EXTREMES, FAMILIES, LAYERS, OPERANDS
from torch.testing._internal import common_utils
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

IS_FULL = os.environ.get("BATON_OPINFO") == "all"
TYPES = [getattr(torch, name) for name in ("bool", *DTYPES)]
# By default each operator gets so many of its samples for each element type.
FEW_SAMPLES = 3
# The larger samples are there for PyTorch's vectorised and parallel loops.
MOST_ELEMENTS = 20_000
# The types of a schema's arguments that a script may calculate as it runs.
NUMBER_TYPES = {"number", "float", "SymInt"}
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# These OpInfos are written in Python with operators that have OpInfos of their own.
UNRELATED = ("masked.", "signal.", "svd_lowrank", "pca_lowrank")


class Varying(enum.Enum):
    """What only the run knows, besides the tensors' elements."""

    NOTHING = enum.auto()
    FIRST = enum.auto()  # the sizes of the first tensor
    ALL = enum.auto()  # the sizes of every tensor, and the numbers


@dataclass
class Call:
    operator: torch._ops.OpOverload
    arguments: dict  # by name

    @property
    def row(self):
        return table.find(self.operator._schema)

    @property
    def name(self):
        return table.pure_name(table.name_of(self.operator._schema))

    @property
    def tensors(self):
        return [x for x in tree_leaves(self.arguments) if torch.is_tensor(x)]

    def __str__(self):
        def short(x):
            return f"{dtype_of(x.dtype)}{list(x.shape)}"

        return f"{self.operator}({tree_map_only(torch.Tensor, short, self.arguments)})"

    def fingerprint(self):
        """Equal for calls that are the same, as the small steps of our expressions often are."""
        return hash((str(self), *(x.numpy(force=True).tobytes() for x in self.tensors)))

    def in_pytorch(self, change=lambda x: x):
        return self.operator(**tree_map(change, self.arguments))

    def in_baton(self, varying=Varying.NOTHING):
        types, inputs = {}, {}

        def parameter(is_number, x):
            if torch.is_tensor(x):
                sizes_vary = varying is Varying.ALL or (varying is Varying.FIRST and not types)
                shape = tuple(unknown(size) if sizes_vary else size for size in x.shape)
                type_, x = TensorType(dtype_of(x.dtype), shape), x.numpy(force=True)
            elif is_number and varying is Varying.ALL and type(x) in (int, float):
                type_ = NumberType(type(x))
            else:
                return lambda _: x
            name = f"x{len(types)}"
            types[name], inputs[name] = type_, x
            return lambda values: values[name]

        schema, getters = self.operator._schema, {}
        for argument in (each for each in schema.arguments if each.name in self.arguments):
            is_number = any(word in str(argument.real_type) for word in NUMBER_TYPES)
            getters[argument.name] = tree_map(
                functools.partial(parameter, is_number), self.arguments[argument.name]
            )

        def body(*values):
            values = dict(zip(types, values, strict=True))
            given = tree_map(lambda get: get(values), getters)
            result = table.translate(schema, [], given)
            return map_leaves(lambda x: None if x is NOTHING else x, result)

        program = Program()
        program.define("main", types, body)
        return program.build("<sample>", threads=1, jit="never")(*inputs.values())


def is_plain(x):
    """Whether Baton has such a value at all."""
    if torch.is_tensor(x):
        is_dense = x.layout is torch.strided and x.device.type == "cpu" and not x.is_nested
        return is_dense and x.dtype in TYPES and x.numel() <= MOST_ELEMENTS
    return x in TYPES if isinstance(x, torch.dtype) else not isinstance(x, complex)


@functools.cache
def is_composite(operator):
    name = operator.name()
    is_dispatched = torch._C._dispatch_has_kernel(name)
    return is_dispatched and torch._C._dispatch_has_kernel_for_dispatch_key(name, COMPOSITE)


def writes(schema):
    """Into `self` or `out`. Such a call has the row of the one that does not."""
    return any(a.is_write and (a.is_out or a.name == "self") for a in schema.arguments)


class Recorder(TorchDispatchMode):
    """Records the calls that have a row, and those that PyTorch composes them of."""

    def __init__(self):
        super().__init__()
        self.calls, self.parts, self.depth = [], {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, operator._schema
        given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
        if table.find(schema) and not writes(schema) and all(map(is_plain, tree_leaves(given))):
            call = Call(operator, tree_map_only(torch.Tensor, torch.clone, given))
            if self.depth:
                self.parts.setdefault(str(call), call)
            else:
                self.calls.append(call)
        if not table.find(schema) or not is_composite(operator):
            return operator(*args, **kwargs)
        self.depth += 1
        try:
            with self:
                return operator._op_dk(COMPOSITE, *args, **kwargs)
        finally:
            self.depth -= 1

    def record(self, function, *args, **kwargs):
        """Says whether a row was called. Many samples are for types that the operator rejects."""
        before = len(self.calls)
        with contextlib.suppress(Exception), self:
            function(*args, **kwargs)
        return len(self.calls) > before


def samples_of(info, dtype):
    """The reference inputs add infinities, NaNs, extreme values and mixed types."""
    for seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
        seed(0)
    # By default each sample seeds every device and searches the stack, which is very slow.
    with mock.patch.object(common_utils, "extract_test_fn", lambda: None):
        make = info.reference_inputs if IS_FULL else info.sample_inputs
        samples = make("cpu", dtype, set_seed=False)
    first = list(itertools.islice(samples, FEW_SAMPLES))
    if not any(Recorder().record(info, each.input, *each.args, **each.kwargs) for each in first):
        return []
    samples = [*first, *samples]
    count = len(samples) if IS_FULL else min(FEW_SAMPLES, len(samples))
    return random.Random(f"{info.full_name} {dtype}").sample(samples, count)


def calls_of(dtype):
    """Composite operators reach a dispatch mode whole only in inference mode."""
    recorder = Recorder()
    with torch.inference_mode():
        for info in op_db:
            if dtype in info.supported_dtypes("cpu") and not info.name.startswith(UNRELATED):
                for sample in samples_of(info, dtype):
                    for function in (info, *info.aliases):
                        recorder.record(function, sample.input, *sample.args, **sample.kwargs)
        names = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten}
        names |= operands_of(dtype)
        for expression in our_expressions():
            recorder.record(eval, expression, names)
    return [*recorder.calls, *recorder.parts.values()]


@functools.cache
def our_expressions():
    """The parts of a tuple are tried apart, since a type may suit only some of them."""
    families = *FAMILIES.values(), EXPORTED, LAYERS, EXTREMES
    trees = [ast.parse(each, mode="eval").body for family in families for each in family]
    parts = [part for x in trees for part in (x.elts if isinstance(x, ast.Tuple) else [x])]
    return [compile(ast.Expression(part), "<expression>", "eval") for part in parts]


def operands_of(dtype):
    """Those of our own expressions, with the float32 ones in this type."""

    def converted(x):
        if x.dtype is not torch.float32:
            return x.clone()
        return (
            x.to(dtype, copy=True)
            if dtype.is_floating_point
            else (x * 4).nan_to_num(0, 9, 9).long().to(dtype)
        )

    return tree_map_only(torch.Tensor, converted, OPERANDS)
