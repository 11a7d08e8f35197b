"""Drives `baton run` with files that numpy writes, and reads its results back with numpy."""

import io
import json
import os
import pickle
import resource
import struct
import zipfile

import numpy as np
from support import CommandTest, npy_bytes, safetensors_bytes

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
MARKER = np.zeros(0, "float32")


def sample(dtype, shape=(2, 3, 4)):
    generator = np.random.default_rng(0)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = generator.normal(size=shape)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


class FileTest(CommandTest):
    def echo(self, type_, *flags, **options):
        return self.run_main(f"def @main(%x: {type_}) {{ %x }}", *flags, **options)

    def echo_array(self, array, *flags):
        np.save(self.folder / "x.npy", array)
        return self.echo(f"Tensor[?, {array.dtype.name}]", "--input", "x=x.npy", *flags)

    def save(self, arrays, name="in.npz"):
        np.savez(self.folder / name, **arrays)

    def assert_output(self, expected):
        with np.load(self.folder / "out.npz") as got:
            self.assertEqual(sorted(got), sorted(expected))
            for key, array in expected.items():
                self.assertEqual((got[key].dtype, got[key].shape), (array.dtype.name, array.shape))
                np.testing.assert_array_equal(got[key], array)

    def assert_refused(self, type_, flags, *words):
        message = self.echo(type_, *flags, "--output", "out.npz", status=1)
        for word in words:
            self.assertIn(word, message.splitlines()[0])
        self.assertFalse((self.folder / "out.npz").exists())


class Reading(FileTest):
    def test_every_element_type_in_both_byte_orders_and_layouts(self):
        for dtype in DTYPES:
            for order in "<>":
                for layout in "CF":
                    with self.subTest(dtype=dtype, order=order, layout=layout):
                        array = sample(dtype).astype(np.dtype(dtype).newbyteorder(order), layout)
                        self.echo_array(array, "--output", "out.npz")
                        self.assert_output({"out": array})

    def test_scalars_empty_arrays_and_large_transposed_ones(self):
        for shape in [(), (0,), (3, 0, 2), (1,) * 16, (301, 7, 53)]:
            with self.subTest(shape=shape):
                array = sample("float32", shape).T
                self.echo_array(array, "--output", "out.npz")
                self.assert_output({"out": array})

    def test_compressed_archives_even_of_zeros(self):
        for array in (sample("float32", (300, 300)), np.zeros(1 << 24, "float32")):
            np.savez_compressed(self.folder / "in.npz", x=array)
            self.echo("Tensor[?, float32]", "--inputs", "in.npz", "--output", "out.npz")
            self.assert_output({"out": array})

    def test_an_empty_archive(self):
        self.save({})
        self.assertEqual(self.run_main("1", "--inputs", "in.npz"), "1\n")

    def test_params_from_either_format_beside_inputs(self):
        weights = np.float32([1, 2])
        self.save({"x": np.float32(3)})
        self.save({"layer/w": weights}, "w.npz")
        (self.folder / "w.safetensors").write_bytes(safetensors_bytes({"layer/w": weights}))
        program = "def @main(%x: float32, %layer/w: Tensor[(2), float32]) { (%x, %layer/w) }"
        for name in ("w.npz", "w.safetensors"):
            output = self.run_main(program, "--inputs", "in.npz", "--params", name)
            self.assertEqual(output, "(3.0, [1., 2.])\n")

    def test_a_name_that_extends_another(self):
        self.save({"a": np.int32(1), "a/b": np.int32(2)})
        program = "def @main(%a: int32, %a/b: int32) { (%a, %a/b) }"
        self.assertEqual(self.run_main(program, "--inputs", "in.npz"), "(1, 2)\n")

    def test_structured_values_go_in_and_come_out(self):
        parts = {"0/0/Some/0": np.int32(4), "0/1/None": MARKER, "1/Nil": MARKER, "2/()": MARKER}
        self.save({f"x/{path}": array for path, array in parts.items()})
        type_ = "(List[Option[int32]], List[bool], ())"
        self.assertEqual(self.echo(type_, "--inputs", "in.npz"), "([Some(4), None], [], ())\n")
        self.echo(type_, "--inputs", "in.npz", "--output", "out.npz")
        self.assert_output({f"out/{path}": array for path, array in parts.items()})

    def test_more_entries_than_plain_zip_can_count(self):
        count = 66000
        with zipfile.ZipFile(self.folder / "in.npz", "w") as archive:
            item = npy_bytes(np.int32(7)[...])
            for index in range(count):
                archive.writestr(f"x/{index}.npy", item)
        self.echo("List[int32]", "--inputs", "in.npz", "--output", "out.npz")
        with np.load(self.folder / "out.npz") as got:
            self.assertEqual((len(got.files), got[f"out/{count - 1}"]), (count, 7))


class Refusing(FileTest):
    def assert_file_refused(self, content, *words):
        (self.folder / "in.npz").write_bytes(content)
        self.assert_refused("Tensor[?, float32]", ["--inputs", "in.npz"], "in.npz", *words)

    def archive_bytes(self, save=np.savez):
        stream = io.BytesIO()
        save(stream, x=sample("float32", (500,)))
        return bytearray(stream.getvalue())

    def test_elements_that_no_tensor_holds(self):
        for array, words in [
            (np.array([{}, None]), "pickled"),
            (np.zeros(2, "complex64"), "complex"),
            (np.array(["a"]), "strings"),
            (np.zeros(2, "datetime64[s]"), "dates"),
            (np.zeros(2, [("a", "f4")]), "structured"),
        ]:
            self.save({"x": array})
            self.assert_refused("float32", ["--inputs", "in.npz"], "`x` in in.npz", words)

    def test_other_kinds_of_file(self):
        self.assert_file_refused(b"", "empty")
        self.assert_file_refused(b"1,2,3\n", "not a .npy, .npz or safetensors file")
        self.assert_file_refused(pickle.dumps([1.0]), "pickle")
        self.assert_file_refused(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS")

    def test_cut_files(self):
        self.assert_file_refused(self.archive_bytes()[:-30], "cut short")
        (self.folder / "x.npy").write_bytes(npy_bytes(sample("float32"))[:-1])
        self.assert_refused("Tensor[?, float32]", ["--input", "x=x.npy"], "x.npy", "96", "95")

    def test_a_changed_element_fails_the_checksum(self):
        for save in (np.savez, np.savez_compressed):
            content = self.archive_bytes(save)
            content[1000] ^= 1
            self.assert_file_refused(content, "damaged")

    def test_a_size_that_the_archive_cannot_hold(self):
        content = self.archive_bytes(np.savez_compressed)
        struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 4_000_000_000)
        self.assert_file_refused(content, "4000000000")

    def test_arrays_that_do_not_fit_the_parameter(self):
        self.save({"x": np.zeros((2, 37))})
        flags = ["--inputs", "in.npz"]
        self.assert_refused("Tensor[(2, 37), float32]", flags, "main.relay:1:", 'astype("float32")')
        self.assert_refused("Tensor[(?, 41), float64]", flags, "(2, 37)", "(?, 41)")


class Writing(FileTest):
    def test_tensors_print_as_numpy_prints_them(self):
        arrays = [sample(dtype, (3, 30)) for dtype in DTYPES]
        arrays += [
            sample("float32", shape) for shape in [(5,), (2000,), (11, 12, 13), (2, 1, 2, 9)]
        ]
        arrays += [np.float32([0.5, 100, -2.25, np.nan]), np.float64([1e-9, -np.inf, 1e120])]
        for array in arrays:
            with self.subTest(dtype=array.dtype, shape=array.shape):
                self.assertEqual(
                    self.echo_array(array), np.array2string(array, separator=", ") + "\n"
                )

    def test_json_reads_back_bit_for_bit(self):
        for dtype in DTYPES:
            array = sample(dtype, (40, 40))
            got = json.loads(self.echo_array(array, "--format", "json"))
            np.testing.assert_array_equal(np.array(got, dtype), array)

    def test_json_stays_valid_without_finite_numbers(self):
        text = self.echo_array(np.float32([np.nan, np.inf]), "--format", "json")
        self.assertEqual(json.loads(text, parse_constant=self.fail), ["NaN", "Infinity"])

    def test_csv_reads_back_bit_for_bit(self):
        for shape in [(5,), (40, 40)]:
            array = sample("float32", shape)
            text = io.StringIO(self.echo_array(array, "--format", "csv"))
            np.testing.assert_array_equal(np.loadtxt(text, "float32", delimiter=","), array)

    def test_one_tensor_goes_into_a_npy(self):
        self.run_main("2.5f", "--output", "out.npy")
        self.assertEqual(np.load(self.folder / "out.npy"), np.float32(2.5))
        self.assertIn("one array", self.run_main("(1, 2)", "--output", "two.npy", status=1))

    def test_a_function_cannot_be_written(self):
        message = self.run_main("(1, fn () { 1 })", "--output", "out.npz", status=1)
        self.assertIn("function", message)
        self.assertEqual(os.listdir(self.folder), ["main.relay"])

    def test_a_write_that_runs_out_of_room_keeps_the_old_file(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.save({"x": np.zeros(9000, "int8")})
        (self.folder / "out.npz").write_text("old")
        flags = ["--inputs", "in.npz", "--output", "out.npz"]
        message = self.echo("Tensor[?, int8]", *flags, status=1, preexec_fn=limit_files)
        self.assertIn("cannot write out.npz", message)
        self.assertEqual((self.folder / "out.npz").read_text(), "old")
        self.assertEqual(sorted(os.listdir(self.folder)), ["in.npz", "main.relay", "out.npz"])
