"""Reads TorchScript's graphs into plain objects, since a loop's body is translated several times.

Functions are inlined. Calls of submodules are not, so that the operators in PyTorch's own layers
can be blamed on the line that calls the layer.
"""

from __future__ import annotations

import linecache
import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from baton._torch.emitter import Place
from baton._torch.script.semantics import baton_truth_value, baton_written

CALL = "prim::CallMethod"
HIDDEN_CALL = "prim::BatonCall"  # which the inliner leaves alone
# Stands before an inlined call, to keep its line.
CALL_SITE = "prim::BatonCallSite"
# Takes the `max_norm` of an embedding, whose effect TorchScript has removed as dead code.
MAX_NORM = "prim::BatonMaxNorm"
EMBEDDING = re.compile(r"__torch__\.torch\.nn\.functional\.(?:\w+\.)?embedding(?:_bag)?")
# An operand of `and` or `or` that semantics.py has marked.
TRUTH_VALUE = "prim::BatonTruthValue"
AS_IT_IS = "prim::BatonAsItIs"  # stands for a conversion that Python would not make
OWN_CODE = re.compile(
    rf"^{re.escape(os.path.dirname(torch.__file__))}[/\\]|-packages[/\\]torch[/\\]|^<string>$"
)
SCRIPTED = re.compile(r'\s*(?:Serialized\s+)?File "(.*)", line (\d+)')
UNDERLINED = re.compile(r"^(.*)\n *~+(?: <--- HERE)?$", re.MULTILINE)
TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Name:
    """A value of a graph."""

    python: str | None  # the variable's name, if it has one
    type: Any
    is_used: bool


@dataclass(frozen=True)
class Body:
    inputs: list[Name]
    nodes: list[Node]
    outputs: list[Name]


@dataclass(frozen=True)
class Node:
    kind: str
    inputs: list[Name]
    outputs: list[Name]
    bodies: list[Body]
    # A constant's value, the name of an attribute, method or Python function, or a list of types.
    detail: Any
    schema: Any
    place: Place | None
    is_pytorchs: bool  # its place is in PyTorch's own code


def read_graph(graph: Any, is_python: bool) -> Body:
    """`is_python` says that the user gave Python code, whose meaning counts, and not a script."""
    graph = graph.copy()
    # Without optimising, the inliner takes one level of calls at a time.
    with torch.jit.optimized_execution(False):
        while mark_calls(graph):
            torch._C._jit_pass_inline(graph)
    for node in graph.findAllNodes("prim::PythonOp"):
        if node.pyname() == baton_written.__name__:
            node.destroy()
    if is_python:
        keep_bools(graph)
    return read_body(graph, {})


def keep_bools(graph: Any) -> None:
    """TorchScript makes an int of a bool that it gives to an operator as a number, as in
    `mask | flag`. Unlike the user's own `int(flag)`, that conversion has the operator's place."""
    for node in graph.findAllNodes("aten::Int"):
        uses = node.output().uses()
        if node.input().type().kind() == "BoolType" and len(uses) == 1:
            user = uses[0].user
            gives_tensor = any(each.type().kind() == "TensorType" for each in user.outputs())
            if gives_tensor and user.sourceRange() == node.sourceRange():
                replace_node(graph, node, graph.create(AS_IT_IS, [node.input()], 1))


def replace_node(graph: Any, old: Any, new: Any) -> None:
    new.insertBefore(old).copyMetadata(old)
    for ours, theirs in zip(new.outputs(), old.outputs(), strict=True):
        ours.copyMetadata(theirs)
    old.replaceAllUsesWith(new)
    old.destroy()


def mark_calls(graph: Any) -> bool:
    """Puts a marker with its line before each call to inline. Says whether there is one."""
    found = False
    for node in graph.findAllNodes(CALL) + graph.findAllNodes("prim::CallFunction"):
        callee = node.inputsAt(0)
        if node.kind() == CALL and (callee.type().is_interface_type() or is_attribute(callee)):
            hidden = graph.create(HIDDEN_CALL, list(node.inputs()), node.outputsSize())
            replace_node(graph, node, hidden.s_("name", node.s("name")))
        else:
            graph.create(CALL_SITE, 0).insertBefore(node).copyMetadata(node)
            if EMBEDDING.fullmatch(callee.type().annotation_str):
                max_norm = node.inputsAt(4)  # of both functions, after the callee
                graph.create(MAX_NORM, [max_norm], 0).insertBefore(node).copyMetadata(node)
            found = True
    return found


def is_attribute(value: Any) -> bool:
    """Whether it is `self`, or is reached from there by attributes."""
    while value.node().kind() == "prim::GetAttr":
        value = value.node().input()
    return bool(value.node().kind() == "prim::Param" and value.debugName().startswith("self"))


def read_body(block: Any, names: dict[int, Name]) -> Body:
    inputs = [define(value, names) for value in block.inputs()]
    nodes = [read_node(node, names) for node in block.nodes()]
    return Body(inputs, nodes, [names[value.unique()] for value in block.outputs()])


def define(value: Any, names: dict[int, Name]) -> Name:
    stem = value.debugName().partition(".")[0]
    python = stem if re.fullmatch(r"_*[A-Za-z]\w*", stem) else None
    names[value.unique()] = Name(python, value.type(), bool(value.uses()))
    return names[value.unique()]


def read_node(node: Any, names: dict[int, Name]) -> Node:
    kind = CALL if node.kind() == HIDDEN_CALL else node.kind()
    if kind == "prim::PythonOp" and node.pyname() == baton_truth_value.__name__:
        kind = TRUTH_VALUE
    place = None if kind == "prim::Constant" else place_of(node.sourceRange())
    return Node(
        kind,
        [names[value.unique()] for value in node.inputs()],
        [define(value, names) for value in node.outputs()],
        [read_body(block, names) for block in node.blocks()],
        detail_of(node),
        parse_schema(node.schema()),
        place,
        place is not None and bool(OWN_CODE.search(place.path)),
    )


def detail_of(node: Any) -> Any:
    if node.kind() == "prim::Constant":
        return None if node.hasAttribute("name") else node.output().toIValue()
    if node.kind() == "prim::PythonOp":
        return node.pyname()
    if node.kind() == "prim::isinstance":
        return node.tys("types")
    return node.s("name") if node.hasAttribute("name") else None


@cache
def parse_schema(text: str) -> Any:
    return None if text == "(no schema)" else torch._C.parse_schema(text)


def place_of(source_range: str) -> Place | None:
    """A trace records a stack of calls, and a script the code with a part underlined."""
    if found := SCRIPTED.match(source_range):
        underlined = UNDERLINED.search(source_range)
        return Place(found[1], int(found[2]), underlined[1] if underlined else "")
    frames = TRACED_FRAME.findall(source_range)
    for path, line in [frame for frame in frames if not OWN_CODE.search(frame[0])] + frames:
        return Place(path, int(line), linecache.getline(path, int(line)))
    return None


def field_names(type_: Any) -> tuple[str, tuple[str, ...]] | None:
    """The name and the fields of a named tuple's type, which PyTorch shows only as text."""
    text = type_.str()
    if not text.startswith("NamedTuple("):
        return None
    inner = text.removeprefix("NamedTuple(")
    while (flatter := re.sub(r"\([^()]*\)", "", inner)) != inner:
        inner = flatter
    name = type_.annotation_str.rpartition(".")[2]
    return name if name.isidentifier() else "Result", tuple(re.findall(r"(\w+) : ", inner))
