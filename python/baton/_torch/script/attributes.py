"""The attributes of modules during one call.

A model keeps nothing between calls. So a script may assign an attribute only if no call can tell
what an earlier one left there: in every method, each path assigns it before it reads it. In the
same way, it may write to a tensor of the module if no method uses that tensor's first value.
"""

from __future__ import annotations

import torch

from baton._torch.emitter import Place, Refused
from baton._torch.program import storage_of
from baton._torch.script.heap import Cell, Content, Heap, Owner, Root, Write, unseen_write
from baton._torch.script.modules import Attribute, Instance, Outside
from baton._torch.values import Value


class Attributes:
    def __init__(self, outside: Outside, heap: Heap) -> None:
        self.outside, self.heap = outside, heap
        self.initial: dict[tuple[str, str], Value] = {}  # by the holder's path and the name
        # Each holds a dictionary with one item. It is stale unless every path has assigned it.
        self.cells: dict[Attribute, Cell] = {}
        self.storages: dict[int, Root] = {}

    def key(self, holder: Instance, name: str) -> Attribute:
        return self.outside.identities.get(holder.path, holder.path), name

    def get(self, holder: Instance, name: str) -> Value:
        key = self.key(holder, name)
        if key in self.cells and not unseen_write(self.cells[key]):
            return self.heap.read(self.cells[key])[name]
        if key in self.outside.assigned:
            raise kept_between_calls(holder, name)
        self.outside.found.add(key)
        if (holder.path, name) not in self.initial:
            self.initial[holder.path, name] = self.first_value(holder, name)
        return self.initial[holder.path, name]

    def first_value(self, holder: Instance, name: str) -> Value:
        given = holder.handle.getattr(name)
        value = self.outside.plain(given, holder.path_of(name))
        if name == "num_batches_tracked":
            return self.heap.owned(value, Owner.TRAINING)
        if not isinstance(given, torch.Tensor) or not given.is_contiguous():
            return self.heap.owned(value, Owner.MODULE)
        root = self.storages.setdefault(storage_of(given), Root(0, is_tensor=True))
        return Cell(0, frozenset({root}), Content(value, 0), has_views=True)  # its shape must stay

    def overwritten(self) -> dict[int, Place | None]:
        """The storages that the call may have written to, each with the place of a write."""
        return {key: root.state.place for key, root in self.storages.items() if root.state.time}

    def set(self, holder: Instance, name: str, value: Value) -> None:
        key = self.key(holder, name)
        if isinstance(value, Cell) and self.initial.get((holder.path, name)) is value:
            return  # as after `self.total += x`
        if key in self.outside.found or holder.path not in self.outside.identities:
            raise kept_between_calls(holder, name)
        self.outside.assigned.add(key)
        if key not in self.cells:
            earlier_call = Root(0, is_tensor=False, state=Write(self.heap.now()))
            self.cells[key] = Cell(0, frozenset({earlier_call}), Content(None, 0), name=name)
        self.heap.write(self.cells[key], {name: value})


def kept_between_calls(holder: Instance, name: str) -> Refused:
    return Refused(
        f"a call may read what an earlier one assigned to `{holder.path_of(name)}`, but a Baton "
        "model keeps nothing between calls; assign it before it is read, or pass the state in and "
        "return it"
    )
