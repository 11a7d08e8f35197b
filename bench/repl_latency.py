"""Times one line of the REPL after 50 definitions and after 5,000, each calling the one before.

    python3 bench/repl_latency.py [PATH_TO_BATON]

There are two such chains, one with annotations and one without. It exits with 1 if a kind of
line is more than twice as slow in the larger session.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

SIZES = (50, 5000)
ROUNDS = 300
LIMIT = 2.0

# From the number of definitions and that of the round, a line that is answered with one line.
LINES: dict[str, Callable[[int, int], str]] = {
    "an expression": lambda size, n: f"{n} + 1",
    "a binding": lambda size, n: f"let %x = ones(shape=[4]) * {n}f",
    "a call": lambda size, n: f"@f3({n})",
    "a prelude call": lambda size, n: f"@sum(@map(@f1, Cons({n}, Nil)))",
    "a definition": lambda size, n: f"def @g(%x: int32) {{ @f{size}(%x) + {n} }}",
    "an untyped one": lambda size, n: f"def @h(%x) {{ @u{size}(%x) + %x }}",
    ":type": lambda size, n: f":type @f{size}({n})",
}


class Session:
    def __init__(self, baton: str, size: int) -> None:
        self.size = size
        self.process = subprocess.Popen(
            [baton], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.ask("def @f0(%x: int32) { %x }")
        self.ask("def @u0(%x) { %x + %x }")
        for i in range(size):
            self.ask(f"def @u{i + 1}(%x) {{ @u{i}(%x) + %x }}")
            self.ask(f"def @f{i + 1}(%x: int32) {{ @f{i}(%x) + 1 }}")

    def ask(self, line: str) -> float:
        """Gives the seconds until the answer."""
        assert self.process.stdin and self.process.stdout
        start = time.perf_counter()
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        seconds = time.perf_counter() - start
        if not answer or b"error" in answer:
            sys.exit(f"{line} failed: {answer.decode()}")
        return seconds


def main() -> int:
    sessions = [Session(sys.argv[1] if sys.argv[1:] else "build/baton", size) for size in SIZES]
    print(f"{'median, us':16}" + "".join(f"{size:8}" for size in SIZES) + "   ratio")
    worst = 0.0
    for name, line in LINES.items():
        # The sessions take turns, so that a busy moment of the machine falls on both.
        rounds = [[s.ask(line(s.size, n)) for s in sessions] for n in range(ROUNDS)]
        few, many = (statistics.median(times) for times in zip(*rounds, strict=True))
        worst = max(worst, many / few)
        print(f"{name:16}{few * 1e6:8.0f}{many * 1e6:8.0f}{many / few:8.2f}")
    for session in sessions:
        session.process.communicate()
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
