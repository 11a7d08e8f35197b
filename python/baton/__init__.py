"""Baton from Python: load or write a model, and call it on arrays. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from baton._errors import ArgumentError, Error, OutOfMemory, Timeout
from baton._function import Function
from baton._group import Group
from baton._model import Model, load, parse
from baton._native import version as __version__
from baton._stream import Stream
from baton._values import Data

# Without `from_torch` and `to_torch`, which would make `from baton import *` need PyTorch.
__all__ = [
    "ArgumentError",
    "Data",
    "Error",
    "Function",
    "Group",
    "Model",
    "OutOfMemory",
    "Stream",
    "Timeout",
    "__version__",
    "load",
    "parse",
]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext baton` calls."""
    notebook = import_module("baton._notebook").Notebook(shell)
    shell.register_magic_function(notebook.run_cell, "cell", "relay")
    shell.register_magic_function(notebook.restart, "line", "relay_reset")


if TYPE_CHECKING:
    from baton._to_torch import to_torch as to_torch
    from baton._torch import from_torch as from_torch
else:

    def __getattr__(name: str) -> object:
        """Imports what needs more than numpy at its first use."""
        if name == "from_torch":
            import_module("baton._torch_version").require_torch()
            return import_module("baton._torch").from_torch
        if name == "to_torch":
            return import_module("baton._to_torch").to_torch
        if name in ("dask", "onnx_backend"):
            return import_module(f"baton.{name}")
        raise AttributeError(f"module 'baton' has no attribute {name!r}")
