"""ONNX's standard backend interface: pass this module wherever a backend is wanted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import baton

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A prepared graph. `model` is its `baton.Model`."""

    def __init__(self, model: baton.Model, outputs: Sequence[str]) -> None:
        self.model = model
        self._is_single = len(outputs) == 1
        self._outputs = base.namedtupledict("Outputs", outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dictionary by name, or one array, and the options of a call.

        The outputs can be looked up by place or by name.
        """
        if isinstance(inputs, Mapping):
            result = self.model(**inputs, **kwargs)
        else:
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            result = self.model(*listed, **kwargs)
        outputs: tuple[Any, ...] = self._outputs(*([result] if self._is_single else result))
        return outputs


class Backend(base.Backend):
    """Keywords are the options of `baton.load`, such as `threads`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except baton.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise baton.Error(f"Baton runs on the CPU, not on {device}")
        # ONNX's test runner passes a test's tolerances on to the backend.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        loaded = baton.parse(model.SerializeToString(), name="model.onnx", **options)
        return BackendRep(loaded, [output.name for output in model.graph.output])

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the newest. The types of the outputs are worked out."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise baton.ArgumentError(f"the node has {len(names)} inputs, not {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [onnx.helper.make_value_info(name, type_of(value)) for name, value in inputs.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])
        return cls.run_model(model, inputs, device, **kwargs)


def type_of(value: Any) -> onnx.TypeProto:
    """Of an array, or of a list of arrays, which is a sequence."""
    is_sequence = isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)
    if is_sequence and not value:
        raise baton.ArgumentError("an empty sequence does not show its type; use run_model")
    array = np.asarray(value[0] if is_sequence else value)
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    tensor = onnx.helper.make_tensor_type_proto(element, None if is_sequence else array.shape)
    return onnx.helper.make_sequence_type_proto(tensor) if is_sequence else tensor


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
