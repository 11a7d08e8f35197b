"""SmolLM2 as ONNX Runtime runs such models best: its fused operators, and its quantiser's int8."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

LAYERS, HEADS, SHARED_HEADS, WIDTH, POSITIONS = 30, 9, 3, 64, 2048


class Graph:
    def __init__(self, published: dict[str, Any]) -> None:
        self.published = published
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, name: str, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array.astype(np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, more: tuple[str, ...] = (), **options: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output, *more], **options))
        return output

    def linear(self, x: str, name: str) -> str:
        weight = self.published[f"model.{name}.weight"].T
        return self.node("MatMul", x, self.constant(f"{name}.T", weight))

    def norm(self, x: str, name: str) -> str:
        gain = self.constant(name, self.published[f"model.{name}.weight"])
        return self.node("SimplifiedLayerNormalization", x, gain, epsilon=1e-5)

    def layer(self, x: str, i: int) -> str:
        h = self.norm(x, f"layers.{i}.input_layernorm")
        seen = self.node(
            "GroupQueryAttention",
            *(self.linear(h, f"layers.{i}.self_attn.{part}_proj") for part in "qkv"),
            *(f"keys{i}", f"values{i}", "last", "total", "cos", "sin"),
            more=(f"more_keys{i}", f"more_values{i}"),
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=SHARED_HEADS,
            do_rotary=1,
        )
        x = self.node("Add", x, self.linear(seen, f"layers.{i}.self_attn.o_proj"))
        h = self.norm(x, f"layers.{i}.post_attention_layernorm")
        gate, up = (self.linear(h, f"layers.{i}.mlp.{part}_proj") for part in ("gate", "up"))
        h = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", x, self.linear(h, f"layers.{i}.mlp.down_proj"))


def write_int8(published: dict[str, Any], path: Path) -> None:
    graph = Graph(published)
    angles = np.arange(POSITIONS)[:, None] * 1e5 ** (-np.arange(0, WIDTH, 2) / WIDTH)
    graph.constant("cos", np.cos(angles))
    graph.constant("sin", np.sin(angles))
    x = graph.node("Gather", graph.constant("embed", published["model.embed_tokens.weight"]), "ids")
    for i in range(LAYERS):
        x = graph.layer(x, i)
    logits = graph.linear(graph.norm(x, "norm"), "embed_tokens")

    declare = helper.make_tensor_value_info
    caches = [f"{kind}{i}" for i in range(LAYERS) for kind in ("keys", "values")]
    inputs = [declare("ids", TensorProto.INT64, [1, None]), declare("last", TensorProto.INT32, [1])]
    inputs += [declare("total", TensorProto.INT32, [])]
    inputs += [declare(name, TensorProto.FLOAT, [1, SHARED_HEADS, None, WIDTH]) for name in caches]
    names = [logits, *(f"more_{name}" for name in caches)]
    outputs = [declare(name, TensorProto.FLOAT, None) for name in names]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "llama", inputs, outputs, graph.constants)
    logging.disable(logging.WARNING)
    quantize_dynamic(
        helper.make_model(whole, opset_imports=opsets, ir_version=10),
        path,
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
