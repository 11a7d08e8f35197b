"""Many streams of one function, which take their pushes together."""

from __future__ import annotations

from collections.abc import Iterable
from operator import index
from typing import Any

from baton import _native
from baton._layout import Layout, dress
from baton._parameters import Parameters


class Group:
    """`Model.group` and `Function.group` make one. It serves one thread at a time."""

    __module__ = "baton"

    def __init__(self, handle: _native.Handle, frame: Parameters, layout: Layout) -> None:
        self._handle = handle
        self._frame = frame
        self._layout = layout

    def join(self) -> int:
        """Starts a stream at the first state, and gives its number."""
        return _native.group_join(self._handle)

    def leave(self, member: int) -> None:
        """Ends a stream. Its number may be given to the next that joins."""
        _native.group_leave(self._handle, member)

    def reset(self, member: int) -> None:
        """Takes one stream back to the first state."""
        _native.group_reset(self._handle, member)

    def push(self, members: Iterable[int], /, *args: Any, **kwargs: Any) -> Any:
        """`Stream.push` for those members. Each argument and result has a row for each of them."""
        if kwargs or len(args) != self._frame.plain_count:
            kept = dict.fromkeys(self._frame.names[len(args) :], ...)
            args = self._frame.arrange(args, kept | kwargs)
        result = _native.group_push(self._handle, tuple(map(index, members)), args)
        return result if self._layout is None else dress(self._layout, result)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a baton.Group cannot be pickled; pickle its model")
