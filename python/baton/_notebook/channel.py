"""The `baton` program that holds a notebook's session. repl/cells.c describes the messages."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from baton._errors import Error
from baton._values import Data

PROGRAM = Path(__file__).resolve().parents[1] / "baton"
Message = dict[str, Any]


def as_array(value: Any) -> NDArray[Any] | None:
    """None if it is no array. Python's own numbers become what Relay's literals are."""
    if hasattr(type(value), "detach") and hasattr(type(value), "numpy"):
        value = value.numpy(force=True)
    is_plain = type(value) in (bool, int, float, list)
    if not is_plain and not hasattr(type(value), "__array__"):
        return None
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or array.ndim > 16:
        return None
    if is_plain and array.dtype.kind == "f":
        return array.astype(np.float32)
    if is_plain and array.dtype.kind == "i" and np.array_equal(array, array.astype(np.int32)):
        return array.astype(np.int32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def outline(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Of an array or of tuples of them, which it appends. None for any other value."""
    if isinstance(value, tuple):
        fields = [outline(field, arrays) for field in value]
        return None if None in fields else fields
    array = as_array(value)
    if array is None:
        return None
    arrays.append(array)
    return {"dtype": array.dtype.name, "shape": array.shape}


class Channel:
    def __init__(self, flags: list[str]) -> None:
        # In a session of its own, since Jupyter interrupts the kernel's whole group.
        self.process = subprocess.Popen(
            [PROGRAM, "repl", "--cells", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.requests = cast(IO[bytes], self.process.stdin)
        self.answers = cast(IO[bytes], self.process.stdout)
        self.lock = threading.Lock()
        self.receive()

    def close(self) -> str:
        """Gives the program's last words."""
        self.process.kill()
        with contextlib.suppress(OSError):
            self.requests.close()
        words = cast(IO[bytes], self.process.stderr).read().decode(errors="replace")
        with self.process:
            return words.strip()

    def ended(self) -> Error:
        return Error(f"the session has ended, and the next cell starts a new one\n{self.close()}")

    def read_value(self, shape: Any) -> Any:
        if shape is None:
            return None
        if isinstance(shape, list):
            return tuple(map(self.read_value, shape))
        if "list" in shape:
            return list(map(self.read_value, shape["list"]))
        if "constructor" in shape:
            return Data(shape["constructor"], *map(self.read_value, shape["fields"]))
        array = np.empty(shape["shape"], shape["dtype"])
        if cast(Any, self.answers).readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
            raise self.ended()
        return array[()]

    def receive(self) -> Message:
        line = self.answers.readline()
        if not line.endswith(b"\n"):
            raise self.ended()
        message: Message = json.loads(line)
        message["value"] = self.read_value(message.get("value"))
        return message

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """An interrupt stops the program's run. A second one, if that takes long, ends it."""
        signals = iter([signal.SIGINT])

        def pass_on(*_: object) -> None:
            self.process.send_signal(next(signals, signal.SIGKILL))

        is_main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGINT, pass_on) if is_main else None
        try:
            yield
        finally:
            if is_main:
                signal.signal(signal.SIGINT, before)

    def ask(
        self, request: Message, arrays: list[NDArray[Any]], handle: Callable[[Message], None]
    ) -> None:
        """Hands on each answer. The program's errors are raised once it is done."""
        errors = []
        line = json.dumps(request | {"folder": os.getcwd()})
        with self.lock, self.interruptible():
            try:
                self.requests.write(line.encode() + b"\n")
                for array in arrays:
                    self.requests.write(array.tobytes())
                self.requests.flush()
                while (message := self.receive())["kind"] != "done":
                    if message["kind"] == "error":
                        errors.append(message["text"])
                    else:
                        handle(message)
            except BrokenPipeError:
                raise self.ended() from None
            except BaseException:
                self.process.kill()  # its answers would be taken for those of the next request
                self.process.wait()
                raise
        if errors:
            raise Error(errors[0].splitlines()[0].rpartition("error: ")[2], report="".join(errors))
