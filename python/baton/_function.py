"""One function of a model: matching Python's arguments to its parameters, and calling it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from baton import _native
from baton._errors import ArgumentError
from baton._group import Group
from baton._layout import Layout, Signature, dress
from baton._parameters import Parameters
from baton._stream import Stream

if TYPE_CHECKING:
    from baton._model import Model

# In the order of `baton_format`.
FORMATS = ("table", "json", "trace")
LIMITS = ("timeout", "max_memory")


class Function:
    """Arguments go by position or by name.

    A keyword such as `timeout` is an option, unless it names a parameter that has no argument yet.
    """

    __module__ = "baton"

    def __init__(self, model: Model, name: str, signature: Signature) -> None:
        self._model = model._copy()  # no cycle, so that the last user frees the weights at once
        self._handle = _native.find(model._handle, name)
        parameters, result = _native.describe(self._handle)
        self.name = name
        self.parameters: Mapping[str, str] = dict(parameters)
        self.result: str = result
        self._parameters = Parameters(name, parameters, signature)
        self._result_layout = signature.result

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Options: `timeout` in seconds, and `max_memory` in bytes."""
        if kwargs or len(args) != self._parameters.plain_count:
            arguments = self._parameters.arrange(args, kwargs, LIMITS)
            result = _native.call(self._handle, arguments, *limits(**kwargs))
        else:
            result = _native.call(self._handle, args, 0.0, 0)
        return result if self._result_layout is None else dress(self._result_layout, result)

    def profile(self, /, *args: Any, **kwargs: Any) -> str:
        """Calls it until it is warm, and describes one call, kernel by kernel.

        Options: those of a call, and `format`, which is "table", "json" or "trace".
        """
        arguments = self._parameters.arrange(args, kwargs, (*LIMITS, "format"))
        wanted = kwargs.pop("format", "table")
        if wanted not in FORMATS:
            raise ArgumentError(f"format is {wanted!r}, which is none of {', '.join(FORMATS)}")
        return _native.profile(self._handle, arguments, *limits(**kwargs), FORMATS.index(wanted))

    def stream(self, /, *args: Any, **kwargs: Any) -> Stream:
        """Keeps state between calls. The arguments are the first state and a frame like the rest.

        Options: `feed` maps each parameter that is state to the field of the result that it takes
        next, `capacity` is the size up to which a state may grow, and `reserve` is the bytes that
        a push may use.
        """
        return Stream(*self._open(0, args, kwargs, ("feed", "capacity", "reserve")))

    def group(self, size: int, /, *args: Any, **kwargs: Any) -> Group:
        """Up to `size` streams that take their pushes together. The rest is as for one stream.

        Options: `feed` and `reserve`.
        """
        return Group(*self._open(positive_count("size", size), args, kwargs, ("feed", "reserve")))

    def _open(
        self, size: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Sequence[str]
    ) -> tuple[_native.Handle, Parameters, Layout]:
        """A group of that size, or for 0 a stream."""
        arguments = self._parameters.arrange(args, kwargs, options)
        feed = dict(kwargs.get("feed") or {})
        feeds = tuple((self._field(output), name) for name, output in feed.items())
        reserve = positive_bytes("reserve", kwargs.get("reserve"))
        asked = kwargs.get("capacity")
        capacity = 0 if asked is None else positive_count("capacity", asked)
        handle = _native.stream_new(self._handle, arguments, feeds, capacity, reserve, size)
        return handle, self._parameters.without(feed), self._result_layout

    def _entry(self, example: Any) -> tuple[_native.Handle, tuple[Any, ...] | None]:
        """This function as `Model.save` passes it on."""
        if example is None:
            return self._handle, None
        arguments = example if isinstance(example, tuple) else (example,)
        return self._handle, self._parameters.arrange(arguments, {})

    def _field(self, output: Any) -> int:
        """The place of a field of the result, which a dictionary's key may stand for."""
        keys: Sequence[Any] = getattr(self._result_layout, "keys", None) or ()
        if output in keys:
            return keys.index(output)
        if not isinstance(output, int) or output < 0:
            raise ArgumentError(f"the result of @{self.name} has no field {output!r}")
        return output

    def __repr__(self) -> str:
        parameters = ", ".join(f"%{name}: {text}" for name, text in self.parameters.items())
        return f"@{self.name}({parameters}) -> {self.result}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self._model).__getitem__, (self._model, self.name)


def limits(timeout: float | None = None, max_memory: int | None = None) -> tuple[float, int]:
    """As the library takes them, where 0 is no limit."""
    if timeout is not None and not timeout > 0:
        raise ArgumentError(f"timeout is {timeout!r}, but must be None or more than 0 seconds")
    return float(timeout or 0), positive_bytes("max_memory", max_memory)


def positive_count(name: str, count: object) -> int:
    if not (isinstance(count, Integral) and 0 < int(count) < 2**31):
        raise ArgumentError(f"{name} is {count!r}, but must be a positive int")
    return int(count)


def positive_bytes(name: str, size: float | None) -> int:
    if size is not None and not size >= 1:
        raise ArgumentError(f"{name} is {size!r}, but must be None or at least 1 byte")
    return int(min(size or 0, 2**62))
