"""`%load_ext baton` and its `%%relay` cells. See docs/notebooks.md."""

from baton._notebook.magic import Notebook

__all__ = ["Notebook"]
