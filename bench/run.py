#!/usr/bin/env python3
"""Times Baton beside the peers that are installed, for docs/internals/performance.md.

It needs numpy, and uses onnx with onnxruntime, torch and jax if it finds them. Every answer is
checked. The contestants take turns on the same cores, and each keeps its best median.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--baton", default=str(Path(__file__).parents[1] / "build/baton"))
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=float, default=0.2, help="for each contestant in a round")
parser.add_argument("--chart", type=Path, metavar="FILE.svg")
parser.add_argument("words", nargs="*", help="run only the cases or tables with one in their name")
options = parser.parse_args()

# The peers' libraries choose their threads and kernels when they are loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
os.environ["BATON_CACHE"] = ""

import cases  # noqa: E402
import chart  # noqa: E402
import machine  # noqa: E402
import numpy as np  # noqa: E402
from cells import Array, Call  # noqa: E402

Timer = Callable[[], float]


class Baton:
    """One case, saved as files."""

    def __init__(self, case: cases.Case) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name)
        (self.path / "main.relay").write_text(case.source)
        self.files = []
        for kind, arrays in (("params", case.params), ("inputs", case.inputs)):
            np.savez(self.path / f"{kind}.npz", **arrays)
            self.files += [f"--{kind}={self.path / kind}.npz"] if arrays else []
        self.compile_ms = float("inf")

    def command(self, name: str, *flags: str) -> list[str]:
        threads = f"--threads={options.threads}"
        return [options.baton, name, str(self.path / "main.relay"), *self.files, threads, *flags]

    def answer(self) -> Array:
        output = self.path / "out.npz"
        subprocess.run(self.command("run", "--jit=always", f"--output={output}"), check=True)
        return np.load(output)["out"]

    def median_us(self) -> float:
        command = self.command("bench", f"--seconds={options.seconds}", "--json")
        report = json.loads(subprocess.check_output(command))
        self.compile_ms = min(self.compile_ms, report["compile_ms"])
        return float(report["median_us"])

    def peak_megabytes(self) -> float:
        command = ["/usr/bin/time", "--format=%M", *self.command("run", "--jit=always")]
        return int(subprocess.run(command, capture_output=True, check=True).stderr) / 1024


def require_right(who: str, answer: Array, expected: Array) -> None:
    if not np.allclose(np.ravel(answer), np.ravel(expected), rtol=1e-3, atol=1e-4):
        sys.exit(f"{who} gives a wrong answer")


def best_times(timers: dict[str, Timer]) -> dict[str, float]:
    rounds = [{who: timer() for who, timer in timers.items()} for _ in range(options.rounds)]
    return {who: min(times[who] for times in rounds) for who in timers}


def installed_peers(case: cases.Case) -> dict[str, Call]:
    calls = {}
    for name, prepare in case.peers.items():
        try:
            if call := prepare(options.threads):
                calls[name] = call
        except ModuleNotFoundError:
            continue
    return calls


def limit_us(case: cases.Case) -> float:
    rate = machine.operations_per_us(options.seconds / 4)
    step = max(machine.read_us(case.step_bytes, options.seconds / 4), case.step_operations / rate)
    return case.operations / rate + case.steps * step


def print_row(*texts: str) -> None:
    print("|", " | ".join(texts), "|", flush=True)


def print_heading(*texts: str) -> None:
    print()
    print_row(*texts)
    print("|" + "---|" * len(texts))


def race(name: str, case: cases.Case) -> tuple[str, float, str]:
    baton, peers = Baton(case), installed_peers(case)
    expected = next(iter(peers.values()))()
    for who, call in {"Baton": baton.answer, **peers}.items():
        require_right(f"{name}: {who}", call(), expected)
    timers: dict[str, Timer] = {
        who: partial(machine.median_us, call, options.seconds) for who, call in peers.items()
    }
    times = best_times(timers | {"Baton": baton.median_us, "limit": partial(limit_us, case)})
    own, limit = times["Baton"], times["limit"]
    peer = min(peers, key=times.__getitem__)
    has_limit = limit > own / 10 and options.threads == 1  # else latency is what bounds it
    print_row(
        name,
        f"{own:,.0f}",
        f"{peer} {times[peer]:,.0f}",
        f"{times[peer] / own:.2f}",
        f"{limit:,.0f} (+{own / limit - 1:.0%})" if has_limit else "",
        f"{baton.compile_ms:.0f}",
    )
    return name, times[peer] / own, peer


def compare_spellings() -> None:
    runs = {}
    for path in sorted(cases.PROGRAMS.glob("lstm_*.relay")):
        case = cases.recurrent(path.stem, *cases.STREAM)
        runs[path.stem] = Baton(case)
        require_right(path.name, runs[path.stem].answer(), installed_peers(case)["numpy"]())
    times = best_times({name: baton.median_us for name, baton in runs.items()})
    print_heading("spelling", "µs", "times the quickest")
    for name, time in sorted(times.items(), key=lambda item: item[1]):
        print_row(f"`{name}`", f"{time:,.0f}", f"{time / min(times.values()):.2f}")


def compare_lengths() -> None:
    runs = {f"{steps:,}": Baton(cases.state_only(steps)) for steps in (10**5, 10**6, 10**7)}
    times = best_times({steps: baton.median_us for steps, baton in runs.items()})
    print_heading("steps", "ms", "peak MiB")
    for steps, baton in runs.items():
        print_row(steps, f"{times[steps] / 1000:,.1f}", f"{baton.peak_megabytes():.0f}")


def is_chosen(name: str) -> bool:
    return not options.words or any(word.lower() in name.lower() for word in options.words)


def main() -> None:
    if chosen := list(filter(is_chosen, cases.CASES)):
        print_heading("case", "Baton µs", "fastest peer µs", "speed-up", "limit µs", "compile ms")
        rows = [race(name, cases.CASES[name]()) for name in chosen]
        if options.chart:
            options.chart.write_text(
                chart.speed_chart("Baton's speed against the fastest peer", rows)
            )
    if is_chosen("spellings"):
        compare_spellings()
    if is_chosen("lengths"):
        compare_lengths()


if __name__ == "__main__":
    main()
