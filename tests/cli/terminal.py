"""Drives the REPL on a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from support import BATON, CommandTest

PROMPT, MORE_PROMPT = "baton> ", "  ...> "
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
PATIENCE = 60


class Terminal:
    """`raw` is all that the program has written."""

    def __init__(self, folder, *words, **environment):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 50, 80, 0, 0))
        usual = {"HOME": str(folder), "TERM": "xterm", "INPUTRC": os.devnull, "LC_ALL": "C.UTF-8"}
        self.process = subprocess.Popen(
            [BATON, *words],
            cwd=folder,
            env=usual | environment,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.raw = self.unread = b""
        self.greeting = self.until(PROMPT)

    def press(self, keys):
        keys = keys.encode()
        while keys:
            readable, writable, _ = select.select([self.master], [self.master], [], PATIENCE)
            if readable:
                self.receive()
            elif writable:
                keys = keys[os.write(self.master, keys[:256]) :]
            else:
                raise AssertionError("the program takes no input")

    def receive(self):
        more = os.read(self.master, 1 << 16)
        self.raw += more
        self.unread += more

    def until(self, *endings):
        """Gives the unread text, without escapes, once it has one of the endings."""
        deadline = time.monotonic() + PATIENCE
        while True:
            text = ESCAPE.sub("", self.unread.decode(errors="replace")).replace("\r", "")
            if text.endswith(endings):
                self.unread = b""
                return text
            if not select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise AssertionError(f"waited for {endings}, but got {text!r}")
            self.receive()

    def enter(self, keys):
        """Types a line, and gives the answer without the echo. `prompt` is then the next prompt."""
        self.press(keys + "\r")
        text = self.until("\n" + PROMPT, "\n" + MORE_PROMPT)
        self.prompt = text[-len(PROMPT) :]
        return text[text.index("\n") + 1 : -len(PROMPT)]

    def wait_until_busy(self):
        """Returns once the program has used the processor for a while."""

        def ticks():
            with open(f"/proc/{self.process.pid}/stat") as stat:
                return int(stat.read().rpartition(")")[2].split()[11])

        start, deadline = ticks(), time.monotonic() + PATIENCE
        while ticks() < start + 40 and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)


class TerminalTest(CommandTest):
    def terminal(self, *words, **environment):
        terminal = Terminal(self.folder, *words, **environment)
        self.addCleanup(terminal.close)
        return terminal
