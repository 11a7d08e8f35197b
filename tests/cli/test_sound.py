"""Sound files as inputs."""

import json
import struct
import wave

import numpy as np
from support import CommandTest

IDENTITY = "fn (%x: Tensor[?, float32]) { %x }"


class Sound(CommandTest):
    def record(self, name, shape, rate=16000):
        """Gives the samples as Baton should read them."""
        samples = np.random.default_rng(0).integers(-32768, 32768, shape).astype("<i2")
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((shape[1] if len(shape) > 1 else 1, 2, rate, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        return samples.astype("float32") / 32768

    def read(self, name, *flags, status=0):
        words = ["--input", f"x={name}", "--output", "out.npy", *flags]
        errors = self.baton("run", "main.relay", *words, program=IDENTITY, status=status)
        return errors if status else np.load(self.folder / "out.npy")

    def test_lengths_and_channels(self):
        for shape in [(0,), (5,), (65536,), (200001,), (7, 2), (50000, 3)]:
            with self.subTest(shape):
                expected = self.record("a.WAV", shape)
                np.testing.assert_array_equal(self.read("a.WAV"), expected, strict=True)

    def test_the_rate_goes_to_standard_error(self):
        self.record("a.wav", (4000, 2), rate=8000)
        words = "a.wav: 8000 Hz, 2 channels, 4000 samples (0.50 s)"
        self.read("a.wav")
        self.assertEqual((self.result.stdout, self.result.stderr), ("", f"note: {words}\n"))
        self.read("a.wav", "--error-format", "json")
        note = json.loads(self.result.stderr)
        self.assertEqual((note["severity"], note["message"]), ("note", words))

    def test_floats_are_kept_as_they_are(self):
        samples = np.array([0.25, -3, 1e-9], ">f4")
        header = struct.pack(">4s5I", b".snd", 24, samples.nbytes, 6, 44100, 1)
        (self.folder / "a.au").write_bytes(header + samples.tobytes())
        np.testing.assert_array_equal(self.read("a.au"), samples)

    def test_what_is_no_sound(self):
        (self.folder / "folder.wav").mkdir()
        (self.folder / "empty.wav").touch()
        (self.folder / "text.wav").write_text("not a sound" * 10)
        cases = {"no": "no such file", "folder": "directory", "empty": "empty", "text": "Format"}
        for name, words in cases.items():
            with self.subTest(name):
                self.assertRegex(self.read(f"{name}.wav", status=1), f"{name}.wav.*: .*{words}")

    def test_channels_are_not_mixed(self):
        self.record("a.wav", (9, 2))
        program = "fn (%x: Tensor[(?), float32]) { %x }"
        errors = self.baton("run", "main.relay", "--input", "x=a.wav", program=program, status=1)
        self.assertIn("(9, 2)", errors)

    def test_repl(self):
        self.record("talk.wav", (160,))
        output = self.baton(input=":input talk.wav\n:input %x talk.wav")
        self.assertRegex(output, r"(?s)%talk: Tensor\[\(160\), float32\].*%x: Tensor")
        self.assertEqual(self.result.stderr.count("16000 Hz, 1 channel, 160 samples"), 2)
