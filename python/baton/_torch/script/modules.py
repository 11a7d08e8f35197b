"""The attributes of a scripted module, as a script's values. Tensors become weights."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch

from baton._torch.aten.create import tensor
from baton._torch.aten.elementwise import wrapped
from baton._torch.aten.query import CPU
from baton._torch.emitter import Refused
from baton._torch.program import Program
from baton._torch.script.graphs import Body, read_graph
from baton._torch.types import Group, keys_of, rebuild
from baton._torch.values import Tensor, Value, cast, dtype_of

# A constant of the graph with more elements is a weight.
LARGEST_LITERAL = 8
# A module's identity, or the path of another object, and a name.
Attribute = tuple[int | str, str]


@dataclass(eq=False)
class Instance:
    """A module, or an object of a scripted class that a module holds."""

    handle: Any
    path: str

    def path_of(self, name: object) -> str:
        return f"{self.path}.{name}" if self.path else str(name)


class Outside:
    """What all the functions of one program take from PyTorch."""

    def __init__(
        self, program: Program, state: dict[str, torch.Tensor], source: Any, is_python: bool
    ) -> None:
        self.program, self.is_python = program, is_python
        # Holding a tensor keeps its `id` from being reused. Tied weights take their first name.
        self.names = {id(weight): (name, weight) for name, weight in reversed(state.items())}
        self.graphs: dict[tuple[str, str], Body] = {}
        # By path. One module may have several, and scripting gives each a copy of its attributes.
        is_module = isinstance(source, torch.nn.Module)
        self.identities = {
            path: hash(part._c) if isinstance(part, torch.jit.ScriptModule) else id(part)
            for path, part in (source.named_modules(remove_duplicate=False) if is_module else [])
        }
        # The attributes that some function reads as the call found them, and those that one sets.
        self.found: set[Attribute] = set()
        self.assigned: set[Attribute] = set()

    def method(self, instance: Instance, name: str) -> Body:
        key = instance.handle._type().qualified_name(), name
        if key not in self.graphs:
            self.graphs[key] = read_graph(instance.handle._get_method(name).graph, self.is_python)
        return self.graphs[key]

    def plain(self, value: Any, path: str) -> Value:
        """The value of translation for an attribute or a constant."""
        if isinstance(value, torch.Tensor):
            name, _ = self.names.setdefault(id(value), (path, value))
            return self.program.weight(name, value)
        if isinstance(value, torch.jit.RecursiveScriptClass):
            return Instance(value._c, path)
        if isinstance(value, torch.ScriptObject):
            return Instance(value, path)
        if isinstance(value, Group):
            return rebuild(
                value, [self.plain(value[key], f"{path}.{key}") for key in keys_of(value)]
            )
        if isinstance(value, torch.device):
            return CPU
        if value is None or isinstance(value, bool | int | float | complex | str | Enum):
            return value
        raise Refused(f"Baton has no values like `{path}`, a {type(value).__name__}")

    def constant(self, value: Any) -> Value:
        if not isinstance(value, torch.Tensor) or value.numel() > LARGEST_LITERAL:
            return self.plain(value, f"constant_{len(self.names)}")
        if value.dim() > 0:
            return tensor(value.tolist(), dtype=value.dtype)
        if is_wrapped_number(value):
            return value.item()
        if value.dtype == torch.int64:
            return wrapped(int(value.item()))
        literal: Tensor = cast(value.item(), dtype_of(value.dtype))
        return literal


def is_wrapped_number(value: torch.Tensor) -> bool:
    """A trace makes tensors of Python's numbers, which go on promoting as numbers."""
    narrowest = torch.zeros((), dtype=torch.int8)
    is_wide = value.dtype in (torch.int64, torch.float64)
    return is_wide and torch.result_type(narrowest, value) != value.dtype
