"""A Relay program in the making: its functions, their weights, and how Python sees them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from baton._layout import Fields, Items, Layout, Maybe, Signature
from baton._model import Model, parse
from baton._torch.bfloat16 import wider_weights
from baton._torch.emitter import Emitter, Place, Problem, Refused, Renderer, current, prune, spell
from baton._torch.pairs import holds_complex
from baton._torch.table import Unsupported, error_at
from baton._torch.types import (
    Group,
    ListType,
    Mismatch,
    OptionType,
    Type,
    general,
    pack,
    parts_of,
    rebuild,
    relay_type,
    unpack,
)
from baton._torch.values import AS_REAL, Tensor, Value, dtype_of, type_text


@dataclass
class Definition:
    name: str
    place: Place | None
    parameters: Mapping[str, Type]
    defaults: Mapping[str, object]
    emitter: Emitter = field(default_factory=Emitter)
    arguments: dict[str, str] = field(default_factory=dict)  # variables, by name
    weights: dict[str, Tensor] = field(default_factory=dict)
    result: Type = ()
    uses: Counter[str] = field(default_factory=Counter)  # of each variable
    writes: Mapping[int, Place | None] = field(default_factory=dict)  # by a weight's storage


class Program:
    def __init__(self, may_skip: bool = False) -> None:
        self.may_skip, self.has_skipped = may_skip, False
        self.definitions: list[Definition] = []
        self.tensors: dict[str, torch.Tensor] = {}
        self.frozen: set[str] = set()  # the bound names of those that need no gradient
        self.unsupported = Unsupported()
        self.open: Definition | None = None

    def skips(self) -> bool:
        """Whether to translate a run of no iterations, of a loop whose first changes a type."""
        self.has_skipped = self.may_skip
        return self.may_skip

    def define(
        self,
        name: str,
        parameters: Mapping[str, Type],
        body: Callable[..., Value],
        place: Place | None = None,
        defaults: Mapping[str, object] | None = None,
    ) -> None:
        """Adds `@name`. `body` takes a value for each parameter, whose type is a general one."""
        self.open = definition = Definition(name, place, parameters, defaults or {})
        with definition.emitter.active() as emitter:
            emitter.place = place
            definition.arguments = {name: emitter.variable(name) for name in parameters}
            try:
                result = body(*map(unpack, parameters.values(), definition.arguments.values()))
                if holds_complex(result):
                    raise Refused(f"a result cannot be complex; {AS_REAL}")
                result = with_uniform_lists(result)
                definition.result = general(result)
                emitter.body.result = pack(definition.result, result)
            except Problem as problem:
                if self.unsupported.places:
                    return
                raise error_at(problem.place, problem.message) from None
        prune(emitter.body, definition.uses)
        self.refuse_state([*self.definitions, definition])
        self.definitions.append(definition)

    def note_writes(self, writes: Mapping[int, Place | None]) -> None:
        assert self.open is not None
        self.open.writes = writes

    def refuse_state(self, definitions: list[Definition]) -> None:
        """No function may use the first value of a weight that one of them writes to."""
        writes = {key: place for each in definitions for key, place in each.writes.items()}
        for each in definitions if writes else []:
            for name, weight in each.weights.items():
                if each.uses[weight.text] and (key := storage_of(self.tensors[name])) in writes:
                    message = (
                        f"this may change `{name}` in place, but a Baton model keeps nothing "
                        "between calls; overwrite all of it before it is read, change a .clone(), "
                        "or pass the state in and return it"
                    )
                    raise error_at(writes[key], message)

    def weight(self, name: str, tensor: torch.Tensor) -> Tensor:
        """A parameter of the open function that is bound to this tensor, if it is used."""
        assert self.open is not None
        if name not in self.open.weights:
            self.tensors[name] = tensor
            value = Tensor(current().variable(name), dtype_of(tensor.dtype), tuple(tensor.shape))
            self.open.weights[name] = value
        return self.open.weights[name]

    def source(self) -> tuple[str, dict[str, NDArray[Any]]]:
        """The text, and the weights that it uses. To be called once."""
        self.unsupported.check()
        arrays: dict[str, NDArray[Any]] = {}
        return "\n".join(self.render(each, arrays) for each in self.definitions), arrays

    def render(self, definition: Definition, arrays: dict[str, NDArray[Any]]) -> str:
        uses = definition.uses
        exact = {variable: name for name, variable in definition.arguments.items()}
        typed = [f"{spell(name)}: {relay_type(t)}" for name, t in definition.parameters.items()]
        for name, weight in definition.weights.items():
            if uses[weight.text]:
                # Weights are bound by name, which would catch an argument of the same name.
                is_taken = any(name in each.parameters for each in self.definitions)
                exact[weight.text] = bound = f"self.{name}" if is_taken else name
                arrays[bound] = np.asarray(self.tensors[name].numpy(force=True), order="C")
                if not self.tensors[name].requires_grad:
                    self.frozen.add(bound)
                typed.append(f"{spell(bound)}: {type_text(weight.dtype, weight.shape)}")
        renderer = Renderer(definition.emitter, uses, exact, {f.name for f in self.definitions})
        renderer.move_to(definition.place, "")
        head = f"def @{definition.name}("
        parameters = (",\n" + " " * len(head)).join(typed)
        renderer.lines.append(f"{head}{parameters}) -> {relay_type(definition.result)} {{")
        renderer.block(definition.emitter.body, "  ")
        return "\n".join([*renderer.lines, "}\n"])

    def build(self, name: str, narrows: bool = False, **options: Any) -> Model:
        """If it `narrows`, the weights that are bfloat16s are stored so."""
        text, arrays = self.source()
        if narrows:
            options = options | {"weights": "bfloat16", "keep": wider_weights(arrays)}
        signatures = {
            each.name: Signature(
                {name: layout_of(type_) for name, type_ in each.parameters.items()},
                layout_of(each.result),
                each.defaults,
                frozenset(self.frozen),
            )
            for each in self.definitions
        }
        return parse(text, name=name, params=arrays, **options)._with_signatures(signatures)


def storage_of(tensor: torch.Tensor) -> int:
    """Equal for tensors that may share memory."""
    return int(tensor.untyped_storage().data_ptr())


def with_uniform_lists(value: Value) -> Value:
    """Makes a tuple of each list whose items have no common type."""
    if not isinstance(value, Group):
        return value
    value = rebuild(value, map(with_uniform_lists, parts_of(value)))
    try:
        general(value)
    except Mismatch:
        return tuple(value)
    return value


def layout_of(type_: Type) -> Layout:
    if isinstance(type_, ListType | OptionType):
        inner = layout_of(type_.item)
        return inner and (Items(inner) if isinstance(type_, ListType) else Maybe(inner))
    if not isinstance(type_, Group):
        return None
    parts = tuple(map(layout_of, parts_of(type_)))
    parts = parts if any(parts) else ()
    if isinstance(type_, dict):
        return Fields(parts, tuple(type_))
    if hasattr(type_, "_fields"):
        return Fields(parts, type_._fields, type(type_).__name__)
    return Fields(parts) if parts else None
