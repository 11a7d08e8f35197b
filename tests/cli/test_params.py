"""Files of weights: what they must bind, what they may hold besides, and shards."""

import json

import numpy as np
from support import CommandTest, safetensors_bytes

PROGRAM = """
def @other(%c: float32) { %c }
def @main(%a: float32, %b: float32) { %a - %b }
"""
A, B = np.array(5, "float32"), np.array(2, "float32")


class Params(CommandTest):
    def run_with(self, *names, **options):
        return self.run_main(PROGRAM, *(f"--params={name}" for name in names), **options)

    def test_a_file_that_binds_nothing(self):
        np.savez(self.folder / "good.npz", a=A, b=B)
        for arrays in ({}, {"weights": A}, {"c": A}):
            np.savez(self.folder / "bad.npz", **arrays)
            self.assertIn("bad.npz binds no", self.run_with("good.npz", "bad.npz", status=1))
            for command in ("bench", "profile", "print --bytecode", "compile --entry=main -o m.so"):
                message = self.baton(*command.split(), "main.relay", "--params=bad.npz", status=1)
                self.assertRegex(message, "bad.npz binds no parameter.*%a, %b")

    def test_weights_that_a_compiled_file_has_already(self):
        np.savez(self.folder / "w.npz", a=A, b=B)
        self.baton("compile", "main.relay", "--params=w.npz", "-o", "m.bvm", program=PROGRAM)
        self.assertIn("binds no parameter", self.baton("run", "m.bvm", "--params=w.npz", status=1))

    def test_unused_arrays_of_other_types(self):
        others = {
            "names": np.array(["x"]),
            "z": np.ones(2, "c8"),
            "pickled": np.array([{}]),
            "records": np.zeros(2, [("f", "f4")]),
        }
        np.savez(self.folder / "w.npz", a=A, **others, b=B)
        tiny = safetensors_bytes({"a": A, "tiny": np.ones(3, "u1"), "b": B}).replace(b"U8", b"F8")
        (self.folder / "w.safetensors").write_bytes(tiny)
        for name in ("w.npz", "w.safetensors"):
            self.assertEqual(self.run_with(name), "3.0\n")
            self.assertEqual(self.run_main(PROGRAM, "--inputs", name), "3.0\n")
            self.assertIn("%it: float32 = 3.0", self.baton(input=f":input {name}\n%a - %b"))
        message = self.run_main(
            "fn (%tiny: Tensor[(3), uint8]) { %tiny }", "--params", "w.safetensors", status=1
        )
        self.assertIn("`tiny` in w.safetensors has the dtype F8", message)

    def index(self, start="", **weight_map):
        text = json.dumps({"metadata": {"total_size": 8}, "weight_map": weight_map}, indent=2)
        (self.folder / "hub/m.index.json").write_text(start + text, "utf-8")
        return "hub/m.index.json"

    def test_shards(self):
        (self.folder / "hub").mkdir()
        (self.folder / "hub/1.safetensors").write_bytes(safetensors_bytes({"a": A, "b": A}))
        (self.folder / "blob").write_bytes(safetensors_bytes({"b": B}))
        (self.folder / "hub/2.safetensors").symlink_to("../blob")
        for start in ("", "\ufeff\r\n"):
            index = self.index(start, a="1.safetensors", b="2.safetensors")
            self.assertEqual(self.run_with(index), "3.0\n")
        for shard, words in [
            ("3.safetensors", "no such file"),
            ("2.safetensors", "but it is not"),
            ("../blob", "its own folder"),
            (1, "its own folder"),
            ("m.index.json", "safetensors header"),
        ]:
            self.assertIn(words, self.run_with(self.index(a=shard), status=1))
