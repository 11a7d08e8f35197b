"""The exceptions. They pickle, so that a worker's error reaches its client whole."""

from typing import Any


class Error(Exception):
    """The program, a file, an option or an argument is at fault.

    `message` is one line. `file`, `line` and `column` are None if the error has no place. Its
    text is what the `baton` command would print, with source lines, notes and calls.
    """

    __module__ = "baton"

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        report: str | None = None,
    ) -> None:
        super().__init__((report or message).rstrip())
        self.message = message
        self.file = file
        self.line = line
        self.column = column

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return str(self).splitlines()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, self.__dict__


class ArgumentError(Error, TypeError):
    """A Python value cannot stand for a parameter, or one is missing or left over."""

    __module__ = "baton"


class Timeout(Error, TimeoutError):
    """A call ran longer than its `timeout`."""

    __module__ = "baton"


class OutOfMemory(Error, MemoryError):
    """A call needed more than its `max_memory`, or more than there is."""

    __module__ = "baton"
