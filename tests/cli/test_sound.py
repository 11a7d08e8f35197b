"""Sound files as inputs."""

import ctypes
import json
import struct
import wave

import numpy as np
from support import CommandTest

IDENTITY = "fn (%x: Tensor[?, float32]) { %x }"


# libsndfile's codes for a container and its encoding.
FORMATS = {
    "pcm.wav": 0x10002,
    "float.wav": 0x10006,
    "adpcm.wav": 0x10012,
    "big.wav": 0x20010002,
    "extended.wav": 0x130003,
    "rf64.wav": 0x220002,
    "sphere.wav": 0x70002,
    "a.aiff": 0x20002,
    "a.au": 0x30002,
    "little.au": 0x10030002,
    "a.w64": 0xB0002,
    "a.caf": 0x180002,
    "a.flac": 0x170002,
    "a.ogg": 0x200060,
    "a.opus": 0x200064,
    "a.mp3": 0x230082,
}


def encode(path, code, count=48000):
    """Writes noise, and gives the file's bytes."""
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    info = ctypes.create_string_buffer(struct.pack("qiiiii4x", 0, 16000, 1, code, 0, 0))
    file = ctypes.c_void_p(library.sf_open(bytes(path), 0x20, info))
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, count).astype("float32")
    assert library.sf_write_float(file, noise.tobytes(), ctypes.c_int64(count)) == count
    library.sf_close(file)
    return path.read_bytes()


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

    def test_a_file_that_was_cut_short(self):
        for name, code in FORMATS.items():
            whole = encode(self.folder / name, code)
            with self.subTest(name):
                self.assertAlmostEqual(len(self.read(name)), 48000, delta=1000)
            sizes = [30, len(whole) // 3, len(whole) - 2]
            if whole.startswith(b"OggS"):
                sizes.append(whole.rindex(b"OggS"))
            if name == "a.mp3":
                sizes.append(whole.rindex(whole[:2]))
            for size in sizes:
                with self.subTest(name, size=size):
                    (self.folder / name).write_bytes(whole[:size])
                    self.assertRegex(self.read(name, status=1), f"{name}( is cut short|: libsnd)")

    def test_a_file_that_was_written_to_a_pipe(self):
        """Each case gives the places of the lengths, and what writers leave there."""
        wav = [(0xFFFFFFFF,) * 2, (0x7FFFF024, 0x7FFFF000), (0x80000024, 0x80000000)]
        wav += [(36, 0), (0, 0)]
        for name, layout, marks, placeholders in [
            ("pcm.wav", "<I", [(b"RIFF", 4), (b"data", 4)], wav),
            ("rf64.wav", "<q", [(b"ds64", 8), (b"ds64", 16)], [(0, 0), (-1, -1)]),
            (
                "a.aiff",
                ">I",
                [(b"FORM", 4), (b"COMM", 10), (b"SSND", 4)],
                [(0, 0, 0), (0x7F00002E, 0x3F800000, 0x7F000008)],
            ),
            ("a.au", ">i", [(b".snd", 8)], [(-1,), (0,)]),
            ("a.caf", ">q", [(b"data", 4)], [(-1,)]),
            ("a.w64", "<q", [(b"riff", 16), (b"data", 16)], [(-1, 2**63 - 1), (0, 24)]),
            ("a.flac", ">I", [(b"fLaC", 22)], [(0,)]),
        ]:
            content = bytearray(encode(self.folder / name, FORMATS[name]))
            expected = self.read(name)
            for lengths in placeholders:
                for (mark, offset), length in zip(marks, lengths, strict=True):
                    struct.pack_into(layout, content, content.index(mark) + offset, length)
                (self.folder / name).write_bytes(content)
                with self.subTest(name, lengths=lengths):
                    np.testing.assert_array_equal(self.read(name), expected)
        (self.folder / "a.flac").write_bytes(content[:-100])
        self.assertIn("a.flac", self.read("a.flac", status=1))

    def test_tags_are_no_samples(self):
        tag = b"ID3\4\0\0\0\0\1\0" + bytes(128)
        content = encode(self.folder / "a.mp3", FORMATS["a.mp3"])
        (self.folder / "a.mp3").write_bytes(tag + content + b"TAG" + bytes(125))
        self.assertEqual(len(self.read("a.mp3")), 48000)
        (self.folder / "a.mp3").write_bytes(tag + content[:-2])
        self.assertIn("cut short", self.read("a.mp3", status=1))

    def test_a_chain_of_streams_is_not_read_in_part(self):
        (self.folder / "a.ogg").write_bytes(2 * encode(self.folder / "a.ogg", FORMATS["a.ogg"]))
        self.assertIn("several Ogg streams", self.read("a.ogg", status=1))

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
