"""A program with its weights: loading, inspecting, saving and pickling it."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, Unpack

from baton import _native
from baton._errors import ArgumentError, Error
from baton._function import Function
from baton._group import Group
from baton._layout import Signature
from baton._stream import Stream

Path = str | os.PathLike[str]
Weights = Path | Mapping[str, Any]


class Options(TypedDict, total=False):
    """Each means what that flag of `baton run` does, and None is its default."""

    threads: int | None
    target: str | None
    jit: Literal["auto", "always", "never"] | None
    executor: Literal["vm", "interp"] | None
    backend: Path | Sequence[Path] | None
    seed: int | None
    weights: Literal["int8", "int4", "float16", "bfloat16"] | None
    keep: str | Sequence[str] | None


def load(path: Path, *, params: Weights | None = None, **options: Unpack[Options]) -> Model:
    """Reads Relay text, or a file whose name ends in .onnx, .bvm or .so.

    `params` binds parameters as constants: a .npz or safetensors file, the index of safetensors
    shards, or a mapping from names to values, which are copied.
    """
    return open_model(path, None, params, options)


def parse(
    text: str | bytes,
    *,
    name: str = "<string>",
    params: Weights | None = None,
    **options: Unpack[Options],
) -> Model:
    """Reads Relay text from memory, as `load` would from the file `name`.

    With a name that ends in .onnx or .bvm, it reads the bytes of such a file.
    """
    data = (
        text.encode(errors="surrogateescape") if isinstance(text, str) else bytes(memoryview(text))
    )
    return open_model(name, data, params, options)


def open_model(path: Path, data: bytes | None, params: Weights | None, options: Options) -> Model:
    flags = flags_of(options)
    from_file = [] if params is None or isinstance(params, Mapping) else [flag("params", params)]
    model = Model(open_handle(path, data, (*flags, *from_file)), Settings(flags))
    for line in model.warnings.splitlines():
        if line.startswith("warning: "):  # of the weights: the program's own start with a place
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    return model.bind(params) if isinstance(params, Mapping) and params else model


def open_handle(path: Path, data: bytes | None, flags: Sequence[str]) -> _native.Handle:
    return _native.load(os.fsencode(path), data, tuple(map(os.fsencode, flags)))


def flag(name: str, value: object) -> str:
    return f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


def flags_of(options: Mapping[str, object]) -> tuple[str, ...]:
    flags: list[str] = []
    for name, value in options.items():
        if name not in Options.__annotations__:
            known = ", ".join(["params", *Options.__annotations__])
            raise ArgumentError(f"there is no option `{name}`; there are {known}")
        if value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            flags += [flag(name, each) for each in values]
    return tuple(flags)


@dataclass(frozen=True)
class Settings:
    """What a model has beyond its program and weights."""

    flags: tuple[str, ...]
    signatures: Mapping[str, Signature] = field(default_factory=dict)

    def portable(self) -> Settings:
        """For another machine: a target keeps its libraries, and loses its CPU.

        The weights travel as they are, so they are not encoded again.
        """
        flags = [
            " ".join(w for w in text.split() if not w.startswith(("-mcpu", "-mattr", "-mtriple")))
            if text.startswith("target=")
            else text
            for text in self.flags
            if not text.startswith(("weights=", "keep="))
        ]
        return replace(self, flags=tuple(flags))


class Model:
    """`model(...)` calls @main; `model.encode` and `model["encode"]` are @encode.

    `load`, `parse` and `from_torch` make one. It never changes, and threads may share it.
    """

    __module__ = "baton"

    def __init__(self, handle: _native.Handle, settings: Settings) -> None:
        self._handle = handle
        self._settings = settings
        self._found: dict[str, Function] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls @main. Options: `timeout` in seconds, and `max_memory` in bytes."""
        return (self._found.get("main") or self["main"])(*args, **kwargs)

    def __getitem__(self, name: str) -> Function:
        if name not in self._found:
            signature = self._settings.signatures.get(name) or Signature()
            self._found[name] = Function(self, name, signature)
        return self._found[name]

    def __getattr__(self, name: str) -> Function:
        if "_found" in self.__dict__ and (name in self._found or name in self.functions):
            return self[name]
        raise AttributeError(
            f"the model has no function or attribute {name!r}", name=name, obj=self
        )

    def __contains__(self, name: object) -> bool:
        return name in self.functions

    __iter__ = None  # Python would otherwise try model[0], model[1], ...

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self.functions)]

    def __repr__(self) -> str:
        return f"<baton.Model: {', '.join('@' + name for name in self.functions)}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython shows each function's signature."""
        printer.text("\n  ".join(["baton.Model", *(repr(self[name]) for name in self.functions)]))

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the program's functions."""
        return _native.functions(self._handle)

    @property
    def relay(self) -> str:
        """The program as Relay text, in which bound weights are still parameters."""
        return _native.text(self._handle)

    @property
    def warnings(self) -> str:
        """What `baton check` would warn of, and the arrays of `params` that bind nothing."""
        return _native.warnings(self._handle)

    def ops(self) -> dict[str, int]:
        """How often the program uses each operator, commonest first."""
        return _native.operators(self._handle)

    def profile(self, /, *args: Any, **kwargs: Any) -> str:
        """`Function.profile` of @main."""
        return self["main"].profile(*args, **kwargs)

    def stream(self, /, *args: Any, **kwargs: Any) -> Stream:
        """`Function.stream` of @main."""
        return self["main"].stream(*args, **kwargs)

    def group(self, size: int, /, *args: Any, **kwargs: Any) -> Group:
        """`Function.group` of @main."""
        return self["main"].group(size, *args, **kwargs)

    def bind(self, params: Mapping[str, Any]) -> Model:
        """A model in which copies of these values replace the parameters of their names."""
        names = tuple(str(name).encode() for name in params)
        return Model(_native.bind(self._handle, names, tuple(params.values())), self._settings)

    def save(
        self,
        path: Path,
        *,
        inputs: tuple[Any, ...] | Mapping[str, tuple[Any, ...] | None] | None = None,
        target: str | None = None,
        strip: bool = False,
    ) -> None:
        """Writes a .relay, .bvm or .so file that holds the weights too.

        A .so also gets kernels for the shapes of `inputs`: a tuple of arguments for @main, or a
        mapping from the functions to save to such tuples. `strip` keeps only the definitions and
        weights that a run needs in a .bvm or .so.
        """
        if not isinstance(inputs, Mapping):
            inputs = dict.fromkeys(self._offered()) | ({} if inputs is None else {"main": inputs})
        entries = tuple(self[name]._entry(example) for name, example in inputs.items())
        _native.save(self._handle, os.fsencode(path), entries, target, strip)

    def __reduce__(self) -> tuple[Any, ...]:
        entries = tuple(self[name]._entry(None) for name in self._offered())
        return unpickle, (_native.serialise(self._handle, entries), self._settings.portable())

    def _offered(self) -> list[str]:
        """The functions that a file or a pickle keeps."""
        names = list(self._settings.signatures)
        for name in () if names else self.functions:
            # One that means something else by a weight's name serves only its callers.
            with contextlib.suppress(*([] if name == "main" else [Error])):
                names.append(self[name].name)
        return names

    def _copy(self) -> Model:
        return Model(self._handle, self._settings)

    __copy__ = _copy

    def __deepcopy__(self, memo: object) -> Model:
        return self._copy()

    def _with_signatures(self, signatures: Mapping[str, Signature]) -> Model:
        """For frontends: see _layout.py. Files and pickles keep the functions named here."""
        return Model(self._handle, replace(self._settings, signatures=dict(signatures)))


def unpickle(content: bytes, settings: Settings) -> Model:
    return Model(open_handle("<pickle>.bvm", content, settings.flags), settings)
