"""Limits, threads, signals and forks. Each use of signals has a process of its own."""

import pickle
import subprocess
import sys
import textwrap
import unittest
from concurrent.futures import ThreadPoolExecutor

import baton
import numpy as np

# A negative count is never reached.
LOOPS = """
def @count(%i: int64, %end: int64, %x: float32) -> float32 {
  if (%i == %end) { %x } else { @count(%i + 1i64, %end, tanh(%x) + 1f) }
}
def @main(%end: int64) { @count(0i64, %end, 0f) }
def @fib(%n: int32) -> int32 { if (%n < 2) { %n } else { @fib(%n - 1) + @fib(%n - 2) } }
def @hoard(%xs: List[Tensor[(?), float32]], %x: Tensor[(?), float32]) -> int32 {
  if (@length(%xs) < 0) { 0 } else { @hoard(Cons(%x, %xs), %x + 1f) }
}
"""

PREAMBLE = f"""
import os, signal, sys, threading, time
import baton
signal.signal(signal.SIGINT, signal.default_int_handler)
model = baton.parse({LOOPS!r}, jit="always")
fixed = model(1000)

def later(number, seconds=0.2):
    threading.Timer(seconds, os.kill, (os.getpid(), number)).start()

def raises(kind, call, *args, **options):
    try:
        call(*args, **options)
    except kind:
        return
    sys.exit(f"no {{kind}}")
"""


class Limits(unittest.TestCase):
    def test_timeout(self):
        for options in [{"executor": "interp"}, {"jit": "never"}, {"jit": "always"}]:
            with self.subTest(**options):
                model = baton.parse(LOOPS, **options)
                with self.assertRaises(TimeoutError) as caught:
                    model(-1, timeout=0.05)
                self.assertIsInstance(pickle.loads(pickle.dumps(caught.exception)), baton.Timeout)
                self.assertEqual(model(1), 1)
                self.assertEqual(model(1, timeout=float("inf")), 1)

    def test_memory(self):
        model = baton.parse(LOOPS)
        with self.assertRaises(MemoryError) as caught:
            model.hoard([], np.ones(10_000, "float32"), max_memory=20e6, timeout=60)
        self.assertIsInstance(pickle.loads(pickle.dumps(caught.exception)), baton.OutOfMemory)
        self.assertEqual(model(1, max_memory=20e6), 1)

    def test_memory_does_not_count_compiling_or_packing(self):
        text = """def @main(%x: Tensor[(1, 1000), float32], %w: Tensor[(1000, 1000), float32]) {
          @iterate(fn (%h) { tanh(nn.dense(%h, %w)) }, 4)(%x)
        }"""
        model = baton.parse(text, params={"w": np.eye(1000, dtype="float32")}, jit="always")
        x = np.ones((1, 1000), "float32")
        np.testing.assert_allclose(model(x, max_memory=200_000), 0.5127, rtol=1e-3)

    def test_memory_counts_what_follows_compiling(self):
        model = baton.parse(LOOPS, jit="always")
        with self.assertRaises(MemoryError):
            model.hoard([], np.ones(10, "float32"), max_memory=1e6, timeout=60)


class Threads(unittest.TestCase):
    def test_they_share_a_model(self):
        model = baton.parse("def @main(%x: Tensor[(?), int32]) { (sum(%x * %x), @unstack(%x)) }")
        inputs = [np.arange(n % 50, dtype="int32") for n in range(400)]
        with ThreadPoolExecutor(4) as pool:
            for x, (total, items) in zip(inputs, pool.map(model, inputs), strict=True):
                self.assertEqual((total, items), (x @ x, list(x)))


class Signals(unittest.TestCase):
    def script(self, body, status=0):
        command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(body)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    # The timer is a Python thread, so these pass only if a call releases the GIL.
    def test_ctrl_c_stops_every_kind_of_call(self):
        self.script("""
            for call, argument, options in [
                (model, -1, {}), (model, -1, {"timeout": 600}), (model.fib, 90, {}),
                (model.profile, -1, {}),
            ]:
                later(signal.SIGINT)
                raises(KeyboardInterrupt, call, argument, **options)
                assert model(1000) == fixed
                signal.signal(signal.SIGINT, signal.default_int_handler)  # as notebooks do
            # Before anything could notice that the handler is new.
            model(1)
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            raises(KeyboardInterrupt, model, -1)
        """)

    def test_an_uncaught_ctrl_c_ends_the_process(self):
        result = self.script("later(signal.SIGINT); model(-1)", status=-2)
        self.assertIn("KeyboardInterrupt", result.stderr)

    def test_the_hosts_handlers_run_and_may_raise(self):
        self.script(
            """
            seen = []
            def handle(number, frame):
                seen.append(model(1000))
                if len(seen) == 5:
                    raise LookupError
            signal.signal(signal.SIGALRM, handle)
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            raises(LookupError, model, -1)
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert seen[:5] == [fixed] * 5
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
            later(signal.SIGTERM)
            model(-1)
        """,
            status=7,
        )

    def test_a_call_outlasts_handlers_that_return(self):
        self.script("""
            seen = set()
            for number in (signal.SIGINT, signal.SIGALRM, signal.SIGUSR1):
                signal.signal(number, lambda number, _: seen.add(number))
            signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
            assert model(5_000_000) == fixed
            later(signal.SIGINT, 0.05)
            later(signal.SIGUSR1, 0.05)
            raises(baton.Timeout, model, -1, timeout=0.5)
            signal.setitimer(signal.ITIMER_REAL, 0)
            while len(seen) < 3:
                time.sleep(0.01)
        """)

    def test_a_handler_in_c_stays_in_the_chain(self):
        result = self.script("""
            import faulthandler
            faulthandler.register(signal.SIGINT, all_threads=False, chain=True)
            for _ in range(2):
                later(signal.SIGINT)
                raises(KeyboardInterrupt, model, -1)
        """)
        self.assertEqual(result.stderr.count("Stack (most recent"), 2)

    def test_an_ignored_ctrl_c_stays_ignored(self):
        self.script("""
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            later(signal.SIGINT, 0.05)
            raises(baton.Timeout, model, -1, timeout=0.3)
        """)

    def test_an_event_loop_still_gets_its_signals(self):
        self.script("""
            import asyncio
            async def main():
                came = asyncio.Event()
                asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, came.set)
                for in_a_call in (True, False):
                    later(signal.SIGUSR1, 0.05)
                    if in_a_call:
                        raises(baton.Timeout, model, -1, timeout=0.3)
                    await came.wait()
                    came.clear()
            asyncio.run(main())
        """)

    def test_a_forked_child_has_its_own_ctrl_c(self):
        self.script("""
            if os.fork() == 0:
                assert model(1000) == fixed
                later(signal.SIGINT)
                raises(KeyboardInterrupt, model, -1)
                os._exit(0)
            assert os.wait()[1] == 0
        """)

    def test_python_exits_while_a_thread_is_in_a_call(self):
        self.script(
            "threading.Thread(target=model, args=(-1,), daemon=True).start(); time.sleep(0.1)"
        )

    def test_numpy_is_the_only_import(self):
        self.script("assert not {'torch', 'onnx', 'distributed'} & set(sys.modules)")


class Memory(unittest.TestCase):
    def test_what_a_large_call_took_goes_back_with_its_model(self):
        script = """
            import baton
            def resident():
                return int(open("/proc/self/statm").read().split()[1]) >> 8
            model = baton.parse("def @main(%n: int32) { cumsum(dyn.ones([%n]))[-1] }", jit="never")
            before = resident()
            model(40_000_000)
            assert resident() > before + 200
            del model
            assert resident() < before + 50
        """
        subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
