"""`--threads`, and `--target "llvm -libs=cblas"`."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
from support import BATON, CommandTest

BLAS = "--target=llvm -libs=cblas"
MODES = ("--jit=auto", "--jit=always", "--jit=never")

# A recurrent layer whose product reads size * size weights an iteration.
LOOP = """\
def @main(%w: Tensor[({size}, {size}), float32], %h: Tensor[(1, {size}), float32], %n: int32) {{
  let %go = fn (%i: int32, %state: Tensor[(1, {size}), float32]) {{
    if (%i == %n) {{ %state }} else {{
      %go(%i + 1, tanh(nn.dense(%state, %w)))
    }}
  }};
  %go(0, %h)
}}
"""


class LoopTest(CommandTest):
    def prepare(self, size, steps):
        """Gives the words that run LOOP."""
        random = np.random.default_rng(0)
        self.w = (random.standard_normal((size, size)) / size**0.5).astype("float32")
        self.h = random.standard_normal((1, size)).astype("float32")
        np.savez(self.folder / "params.npz", w=self.w)
        np.savez(self.folder / "inputs.npz", h=self.h)
        (self.folder / "main.relay").write_text(LOOP.format(size=size))
        return ["main.relay", "--params=params.npz", "--inputs=inputs.npz", f"--input=n={steps}"]

    def result_of(self, *words):
        self.baton("run", *words, "--output=out.npz")
        return np.load(self.folder / "out.npz")["out"]

    def runners(self, *words, **options):
        """Who ran the kernels that hold the product."""
        kernels = json.loads(self.baton("profile", *words, "--json", **options))["kernels"]
        return {kernel["ran_by"] for kernel in kernels if "nn.dense" in kernel["operators"]}

    def require_two_cores(self):
        if self.runners(*self.prepare(1024, 2), "--jit=always") == {"LLVM"}:
            self.skipTest("this process may use one core")

    def threads_until_interrupted(self, *flags):
        """Runs an endless loop for a second of its own time, and gives its threads' names."""
        words = [BATON, "run", *self.prepare(1024, -1), *flags]
        with subprocess.Popen(words, cwd=self.folder) as child:
            try:
                process = Path(f"/proc/{child.pid}")
                while int((process / "stat").read_text().split()[13]) < os.sysconf("SC_CLK_TCK"):
                    self.assertIsNone(child.poll())
                    time.sleep(0.05)
                names = sorted(path.read_text().strip() for path in process.glob("task/*/comm"))
                child.send_signal(signal.SIGINT)
                self.assertEqual(child.wait(timeout=60), -signal.SIGINT)
            finally:
                child.kill()
        return names


class Threads(LoopTest):
    def test_results_do_not_depend_on_them(self):
        words = self.prepare(1000, 20)
        for flags in (["--jit=auto"], ["--jit=always"], [BLAS]):
            results = [self.result_of(*words, *flags, f"--threads={n}") for n in (1, 2, 3)]
            self.assertEqual(len({result.tobytes() for result in results}), 1)

    def test_profile_counts_them(self):
        self.require_two_cores()
        words = [*self.prepare(1024, 5), "--jit=always"]
        self.assertEqual(self.runners(*words, "--threads=1"), {"LLVM"})
        self.assertEqual(self.runners(*words, "--threads=2"), {"LLVM, 2 threads"})
        report = self.baton("profile", *words, "--threads=2")
        self.assertIn("the VM shares this work between threads", report)

    def test_small_work_stays_on_one(self):
        self.assertEqual(self.runners(*self.prepare(128, 5), "--jit=always"), {"LLVM"})

    def test_affinity_bounds_them(self):
        core = min(os.sched_getaffinity(0))
        words = [*self.prepare(1024, 5), "--jit=always", "--threads=8"]
        runners = self.runners(*words, preexec_fn=lambda: os.sched_setaffinity(0, {core}))
        self.assertEqual(runners, {"LLVM"})

    def test_timeout_names_the_line(self):
        message = self.baton("run", *self.prepare(1024, -1), "--timeout=0.5", status=1)
        self.assertRegex(message, r"^main.relay:\d+:\d+: error: .*--timeout")

    def test_interrupt(self):
        self.require_two_cores()
        self.assertEqual(self.threads_until_interrupted("--threads=2"), ["baton", "baton-worker"])


class Blas(LoopTest):
    def test_takes_products_in_every_mode(self):
        for size in (5, 700):
            words = self.prepare(size, 3)
            expected = self.h
            for _ in range(3):
                expected = np.tanh(expected.astype("float64") @ self.w.T)
            for mode in MODES:
                with self.subTest(size=size, mode=mode):
                    np.testing.assert_allclose(
                        self.result_of(*words, mode, BLAS), expected, atol=1e-5
                    )
                    runners = self.runners(*words, mode, BLAS)
                    self.assertEqual({runner[:4] for runner in runners}, {"BLAS"})

    def test_leaves_integers_alone(self):
        (self.folder / "main.relay").write_text(
            "def @main(%x: Tensor[(1, 2), int32]) { nn.dense(%x, %x) }"
        )
        words = ["main.relay", "--input=x=[[1, 2]]", BLAS]
        self.assertEqual(self.runners(*words, "--jit=never"), {"stock"})
        self.assertEqual(self.runners(*words, "--jit=always"), {"LLVM"})

    def test_a_lone_product_has_no_code_to_list(self):
        program = "def @main(%x: Tensor[(?, 4), float32]) { nn.dense(%x, %x) }"
        listing = self.baton("print", "main.relay", "--asm", BLAS, program=program)
        self.assertIn("BLAS does all of it", listing)

    def test_is_loaded_only_on_request(self):
        words = self.prepare(5, 3)
        for flags in ([], [BLAS], ["--target=llvm -libs=cblas -mcpu=generic"]):
            self.baton("run", *words, *flags, env=os.environ | {"LD_DEBUG": "files"})
            self.assertEqual("libopenblas" in self.result.stderr, bool(flags))
            self.assertNotIn("libLLVM", self.result.stderr)

    def test_starts_no_threads_of_its_own(self):
        self.assertEqual(self.threads_until_interrupted(BLAS, "--threads=1"), ["baton"])

    def test_missing_library_is_an_error_at_the_start(self):
        for library, reason in (("./absent.so", "absent.so"), ("libm.so.6", "cblas_")):
            environment = os.environ | {"BATON_BLAS": library}
            message = self.baton("run", "main.relay", BLAS, program="1", status=1, env=environment)
            self.assertIn("libopenblas0-pthread", message)
            self.assertIn(reason, message)

    def test_other_libraries_are_refused(self):
        for name in ("mkl", "cblas,mkl", ""):
            flag = f"--target=llvm -libs={name}"
            message = self.baton("run", "main.relay", flag, program="1", status=1)
            self.assertIn(f"the library '{name}' is unknown", message)
