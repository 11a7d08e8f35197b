"""A function that is called once per frame, and keeps its state in between."""

from __future__ import annotations

from typing import Any

from baton import _native
from baton._layout import Layout, dress
from baton._parameters import Parameters


class Stream:
    """`Model.stream` and `Function.stream` make one. It serves one thread at a time."""

    __module__ = "baton"

    def __init__(self, handle: _native.Handle, frame: Parameters, layout: Layout) -> None:
        self._handle = handle
        self._frame = frame
        self._layout = layout

    def push(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the parameters that are not fed, and gives the function's result.

        One that is left out has the value that the stream was made with, and one that is given may
        be shorter than that. A state that grows or is no tensor stays inside, and its field is
        None. A push that fails leaves the state as it was.
        """
        if kwargs or len(args) != self._frame.plain_count:
            kept = dict.fromkeys(self._frame.names[len(args) :], ...)
            args = self._frame.arrange(args, kept | kwargs)
        result = _native.stream_push(self._handle, args)
        return result if self._layout is None else dress(self._layout, result)

    def reset(self) -> None:
        """Goes back to the first state."""
        _native.stream_reset(self._handle)

    def clone(self) -> Stream:
        """A stream that goes on by itself from the same state."""
        return Stream(_native.stream_clone(self._handle), self._frame, self._layout)

    __copy__ = clone

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a baton.Stream cannot be pickled; pickle its model")
