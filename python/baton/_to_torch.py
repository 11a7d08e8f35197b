"""A model as a layer that PyTorch trains. See docs/gradients.md.

The layer's backward pass is Baton's `vjp` of the model. That is again a Relay function, and is
called in the same way, so it too can be differentiated.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from baton import _native
from baton._errors import Error
from baton._function import Function
from baton._layout import Signature, dress
from baton._model import Model, Settings, open_handle
from baton._values import Data


def to_torch(model: Model | Function) -> torch.nn.Module:
    """A module that computes @main, or the given function, and that autograd can differentiate.

    Its parameters are copies of the model's float weights, under their names. `to_baton()` gives
    a model with their current values.
    """
    return Layer(model["main"] if isinstance(model, Model) else model)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same tuples, lists and data, with `change` of each leaf. None is no leaf."""
    if isinstance(value, Data):
        return Data(value.constructor, *mapped(change, value.fields))
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(mapped(change, v) for v in value)
    return None if value is None else change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def rebuilt(like: Any, parts: Iterator[Any]) -> Any:
    return mapped(lambda _: next(parts), like)


def as_array(leaf: Any) -> Any:
    return leaf.numpy(force=True) if isinstance(leaf, torch.Tensor) else leaf


def as_tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.require(array, requirements="W"))


def without_names(type_text: str) -> str:
    """With `?` for each named size, which only the function that declares it may spell."""

    def shape(found: re.Match[str]) -> str:
        sizes = [size.strip() for size in found[1].split(",") if size.strip()]
        return f"Tensor[({', '.join(size if size.isdigit() else '?' for size in sizes)})"

    return re.sub(r"Tensor\[\(([^)]*)\)", shape, type_text)


class Differentiable:
    """A function of a program, with the backward functions that have been asked of it."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.function = model, model[name]
        self.backwards: dict[tuple[bool, ...], Differentiable] = {}

    def __call__(self, arguments: Sequence[Any]) -> Any:
        call = Call(self, tuple(arguments))
        outputs = Application.apply(call, *leaves(arguments))
        return rebuilt(call.result, iter(outputs))

    def backward(self, wanted: tuple[bool, ...]) -> Differentiable:
        """Takes the arguments and the result's cotangent, and gives those of the `wanted` ones."""
        if wanted not in self.backwards:
            name = f"{self.function.name}.backward"
            while name in self.model:
                name += "_"
            types = [*self.function.parameters.values(), self.function.result]
            typed = ", ".join(f"%x{i}: {without_names(text)}" for i, text in enumerate(types))
            every = ", ".join(f"%x{i}" for i in range(len(wanted)))
            chosen = ", ".join(f"%x{i}" for i, is_wanted in enumerate(wanted) if is_wanted)
            definition = (
                f"def @{quoted(name)}({typed}) {{\n"
                f"  vjp(fn ({chosen}) {{ @{quoted(self.function.name)}({every}) }})"
                f"({chosen}, %x{len(wanted)}).1\n}}\n"
            )
            program, mark, constants = self.model.relay.partition("\n#[metadata]")
            text = f"{program}\n{definition}{mark}{constants}".encode(errors="surrogateescape")
            settings = self.model._settings
            handle = open_handle("<to_torch>", text, settings.flags)
            self.backwards[wanted] = Differentiable(Model(handle, settings), name)
        return self.backwards[wanted]


def quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Call:
    """The structure of one call's arguments and result, without their tensors."""

    def __init__(self, function: Differentiable, arguments: tuple[Any, ...]) -> None:
        self.function = function
        self.arguments = mapped(lambda _: ..., arguments)
        self.result: Any = None


class Application(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: Call, *given: Any) -> tuple[torch.Tensor, ...]:
        result = call.function.function(*rebuilt(call.arguments, map(as_array, given)))
        call.result = mapped(lambda _: ..., result)
        outputs = tuple(map(as_tensor, leaves(result)))
        context.call = call
        context.plain = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in given]
        context.save_for_backward(*(leaf for leaf in given if isinstance(leaf, torch.Tensor)))
        context.mark_non_differentiable(*(t for t in outputs if not t.is_floating_point()))
        return outputs

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        call, saved = context.call, iter(context.saved_tensors)
        given = (next(saved) if leaf is None else leaf for leaf in context.plain)
        needs = rebuilt(call.arguments, iter(context.needs_input_grad[1:]))
        wanted = tuple(any(leaves(each)) for each in needs)
        arguments = (*rebuilt(call.arguments, given), rebuilt(call.result, iter(cotangents)))
        found = iter(call.function.backward(wanted)(arguments))
        gradients: list[torch.Tensor | None] = [None]
        for each, is_wanted in zip(needs, wanted, strict=True):
            pairs = zip(leaves(each), leaves(next(found) if is_wanted else each), strict=True)
            gradients += [gradient if is_needed else None for is_needed, gradient in pairs]
        return tuple(gradients)


class Layer(torch.nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        original = function._model._settings
        handle, values = _native.unbind(function._handle)
        model = Model(handle, Settings(original.portable().flags))
        if "@random." in model.relay:
            raise Error(
                "to_torch cannot take a model that draws random numbers, since its backward pass "
                "would draw others; pass the seed or the noise in as an argument"
            )
        self._name, self._model = function.name, model
        self._signature = original.signatures.get(function.name) or Signature()
        self._arguments, self._differentiable = (
            function._parameters,
            Differentiable(model, self._name),
        )
        self._paths: dict[str, Any] = {}  # for each weight, where its tensors are registered
        for name, value in zip(self._differentiable.function.parameters, values, strict=True):
            if name not in function.parameters:
                self._paths[name] = self._register_each(name, value)

    def _register_each(self, name: str, weight: Any) -> Any:
        """The tensors of a tuple, a list or data are numbered."""
        numbers = itertools.count()
        is_single = not isinstance(weight, tuple | list | Data)
        return mapped(
            lambda leaf: self._register(
                name if is_single else f"{name}.{next(numbers)}",
                as_tensor(leaf).clone(),
                name not in self._signature.frozen,
            ),
            weight,
        )

    def _register(self, name: str, tensor: torch.Tensor, is_trained: bool) -> str:
        """Dots make submodules, so that an imported module's weights get their old keys."""
        owner: torch.nn.Module = self
        path = []
        *folders, last = (word or "_" for word in name.split("."))
        for word in folders:
            while hasattr(owner, word) and word not in owner._modules:
                word += "_"
            if not hasattr(owner, word):
                owner.add_module(word, torch.nn.Module())
            owner = getattr(owner, word)
            path.append(word)
        while hasattr(owner, last):
            last += "_"
        if is_trained and tensor.is_floating_point():
            owner.register_parameter(last, torch.nn.Parameter(tensor))
        else:
            owner.register_buffer(last, tensor)
        return ".".join([*path, last])

    def _weights(self) -> dict[str, Any]:
        def find(path: str) -> Any:
            folder, _, last = path.rpartition(".")
            return getattr(self.get_submodule(folder), last)

        return {name: mapped(find, paths) for name, paths in self._paths.items()}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self._arguments.names, self._arguments.arrange(args, kwargs), strict=True))
        given |= self._weights()
        result = self._differentiable(
            [given[name] for name in self._differentiable.function.parameters]
        )
        return dress(self._signature.result, result)

    def to_baton(self) -> Model:
        """The model with the weights as they are now."""
        weights = {name: mapped(as_array, value) for name, value in self._weights().items()}
        return self._model.bind(weights)._with_signatures({self._name: self._signature})

    def __getstate__(self) -> Mapping[str, Any]:
        return self.__dict__ | {"_differentiable": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._differentiable = Differentiable(self._model, self._name)
