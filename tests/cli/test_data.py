"""Tables, JSON and pipes as inputs; tables and sound as outputs; and progress on a terminal."""

import json
import os
import pty
import subprocess
import wave

import numpy as np
from support import BATON, CommandTest, npy_bytes

ROWS = [[0, 21.5, 1200.25], [1, -3.25, 1350.5], [2, 22, 980]]
CLEAN = "0,21.5,1200.25\n1,-3.25,1350.5\n2,22,980\n"
HEADER = "time,temp,flow\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
MATRIX, VECTOR = "Tensor[(?, 3), float32]", "Tensor[(?), float32]"


class DataTest(CommandTest):
    def read(self, text, kind=MATRIX, *flags, name="x.csv", **options):
        data = text if isinstance(text, bytes) else text.encode()
        (self.folder / name.partition(":")[0]).write_bytes(data)
        program = f"def @main(%x: {kind}) {{ %x }}"
        shown = self.run_main(program, "--input", f"x={name}", "--format=json", *flags, **options)
        return shown if options else json.loads(shown)


class Tables(DataTest):
    def test_every_way_of_saving_gives_the_same_numbers(self):
        for text in (
            CLEAN,
            CLEAN.strip(),
            HEADER + CLEAN,
            "\ufeff" + CLEAN.replace("\n", "\r\n"),
            (HEADER + CLEAN).replace("\n", "\r"),
            (HEADER + CLEAN).replace(",", "\t"),
            (HEADER + CLEAN).replace(",", ", "),
            "# time temp flow\n" + CLEAN.replace(",", "   "),
            "Run 7\n\nExported,2024,\n,,\n" + HEADER + "s,°C,l/min\n" + CLEAN + ",,\n\n",
            "Pump data\n" + CLEAN,
            (HEADER + CLEAN).replace("\n", ",\n"),
            "sep=;\nZeit;Temperatur, innen;Fluss\n" + GERMAN,
            GERMAN.replace("1200", "1.200").replace("1350", "1\u00a0350"),
            '"0","21,5","1200,25"\n"1","-3,25","1350,5"\n"2","22","980"\n',
            CLEAN.replace("1200.25", '"1,200.25"').replace("-", "\u2212"),
            "," + HEADER + "".join(f"{7 + i},{row}\n" for i, row in enumerate(CLEAN.split())),
            ",0,1,2\n" + "".join(f"{i},{row}\n" for i, row in enumerate(CLEAN.split())),
            "t\xe9mp,b,c\n".encode("latin-1") + CLEAN.encode(),
        ):
            with self.subTest(text):
                self.assertEqual(self.read(text), ROWS)

    def test_doubt_and_damage_name_the_line_and_the_cause(self):
        for text, kind, words in (
            (HEADER + "0,,3\n" + CLEAN, MATRIX, "x.csv:2: column `temp` has no value"),
            ("0,NA,3\n" + CLEAN, MATRIX, "x.csv:1: column 2 holds `NA`"),
            ("#REF!,1,3\n" + CLEAN, MATRIX, "x.csv:1: column 1 holds `#REF!`"),
            (CLEAN + HEADER + CLEAN, MATRIX, "x.csv:4: column 1 holds `time`"),
            (HEADER + CLEAN + "1,2,5,3\n", MATRIX, "x.csv:5: this row has 4 cells"),
            (CLEAN + '1,"2,3\n' + CLEAN, MATRIX, "x.csv:4: a quote is never closed"),
            ("1;1,200;3\n2;1,350;4\n", MATRIX, "x.csv:1: `1,200` may have decimals or thousands"),
            ("1;1,5;3\n2;1.25;4\n", MATRIX, "x.csv:2: column 2 holds `1.25`"),
            ("day,a,b,c\nMon,1,2,3\n", MATRIX, "x.csv:2: column `day` holds `Mon`"),
            ("about 2.5\n1\n2\n", VECTOR, "x.csv:1: column 1 holds `about 2.5`"),
            ('1\n""\n2\n', VECTOR, "x.csv:2: column 1 has no value"),
            ("1,5\n2,5\n", VECTOR, "--decimal comma"),
            ("a\n1,5\n2,5\n", "Tensor[?, float32]", "--decimal comma or --decimal point"),
            ("1\n2.5\n", "Tensor[(?), int32]", "x.csv:2: column 1 must be int32"),
            ("1\n256\n", "Tensor[(?), uint8]", "`256` is out of range"),
            ("1e39\n", VECTOR, "`1e39` is out of range"),
            (CLEAN, "Tensor[(?, 2), float32]", "3 rows of 3 numbers"),
            (CLEAN.encode("utf-16"), MATRIX, "UTF-16"),
            (HEADER, MATRIX, "holds no numbers"),
        ):
            with self.subTest(text):
                self.assertIn(words, self.read(text, kind, status=1))

    def test_a_name_in_another_encoding_is_called_that(self):
        text = "Preis (€);Zahl\n1,5;2\n3,5;4\n".encode("cp1252")
        message = self.read(text, VECTOR, name="x.csv:Preis (€)", status=1)
        self.assertIn("x.csv:1: this header is not UTF-8", message)
        self.assertEqual(self.read(text, VECTOR, name="x.csv:1"), [1.5, 3.5])
        self.assertEqual(self.read(text, VECTOR, name="x.csv:Zahl"), [2, 4])

    def test_a_flag_or_the_type_settles_the_decimal_mark(self):
        self.assertEqual(self.read("level\n1,5\n2\n3,25\n", VECTOR), [1.5, 2, 3.25])
        self.assertEqual(self.read("1,5\n2,5\n", VECTOR, "--decimal=comma"), [1.5, 2.5])
        self.assertEqual(self.read("1,5\n2,5\n", "Tensor[(?, ?), int32]"), [[1, 5], [2, 5]])
        self.assertEqual(self.read("1;1,250\n", VECTOR, "--decimal=comma"), [1, 1.25])
        self.assertEqual(self.read("1;1,250\n", VECTOR, "--decimal=point"), [1, 1250])

    def test_a_header_of_numbers_is_never_taken_for_data(self):
        for header, rows in (
            ("0,1,2", ROWS),
            ("0,1", [[0.5, 1.5]]),
            ("0", [[0.5], [1.0]]),
            ("2019,2020", [[0.5, 1.0], [2.5, 1e-07]]),
        ):
            with self.subTest(header):
                text = "".join(f"{line}\n" for line in [header, *(str(r)[1:-1] for r in rows)])
                kind, names = "Tensor[(?, ?), float64]", json.loads(f"[{header}]")
                self.assertIn("x.csv:1: this row may name", self.read(text, kind, status=1))
                self.assertEqual(self.read(text, kind, "--header=yes"), rows)
                self.assertEqual(self.read(text, kind, "--header=no"), [names, *rows])
        years = "land,2019,2020\nA,1.5,2.5\nB,3.5,4.5\n"
        self.assertIn("--header yes", self.read(years, VECTOR, name="x.csv:2", status=1))
        self.assertEqual(self.read(years, VECTOR, "--header=yes", name="x.csv:2020"), [2.5, 4.5])
        self.assertEqual(self.read(HEADER + CLEAN, MATRIX, "--header=yes"), ROWS)
        self.assertEqual(self.read("0,1,2\n3,4,5\n"), [[0, 1, 2], [3, 4, 5]])
        self.assertEqual(self.read("0\n0.5\n1\n", VECTOR), [0, 0.5, 1])
        self.assertIn("no row below", self.read("1,2,3\n", MATRIX, "--header=yes", status=1))

    def test_the_type_decides_elements_and_shape(self):
        ends = [-(2**63), 2**63 - 1, 3000]
        self.assertEqual(self.read(f"{ends[0]}\n{ends[1]}.0\n3e3\n", "Tensor[(?), int64]"), ends)
        self.assertEqual(self.read("TRUE\nfalse\n1\n", "Tensor[(?), bool]"), [True, False, True])
        self.assertEqual(self.read("nan,-inf\n", VECTOR), ["NaN", "-Infinity"])
        self.assertEqual(self.read("gain\n0.5\n", "float64"), 0.5)
        self.assertEqual(self.read(CLEAN, "Tensor[(?, 1, 3), float32]"), [[row] for row in ROWS])
        self.assertEqual(self.read("1\n2\n", "Tensor[(1, ?), int8]"), [[1, 2]])
        self.assertEqual(self.read("1,2,3,4\n", "Tensor[(?, 2, ?), int8]"), [[[1, 2], [3, 4]]])

    def test_columns_by_name_or_number(self):
        text = 'day,"a, b",Temp\n2024-01-01,1,2.5\n2024-01-02,3,4.5\n'
        pairs = "Tensor[(?, 2), float32]"
        self.assertEqual(self.read(text, pairs, name='x.csv:temp,"a, b"'), [[2.5, 1], [4.5, 3]])
        self.assertEqual(self.read(text, VECTOR, name="x.csv:2"), [1, 3])
        for more, name, words in (
            ("", "x.csv:rain", "no column `rain`; it has day, a, b, Temp"),
            ("Total,4,7\n", "x.csv:Temp", "x.csv:4: this row seems to be a total"),
        ):
            self.assertIn(words, self.read(text + more, VECTOR, name=name, status=1))
        gap = text.replace("2.5", "")
        self.assertIn("x.csv:2:", self.read(gap, VECTOR, name="x.csv:Temp", status=1))

    def test_in_the_repl(self):
        (self.folder / "n.csv").write_text("a;b\n1;2,5\n3;4,5\n")
        shown = self.baton(input=":input %n: int32 n.csv:a\n:input n.csv\n:output o.tsv %n * 2f\n")
        self.assertIn("%n: Tensor[(2), int32] = [1, 3]", shown)
        self.assertEqual((self.folder / "o.tsv").read_text(), "2.0\t5.0\n6.0\t9.0\n")


class Json(DataTest):
    def test_it_reads_back_what_it_writes(self):
        for kind, value in (
            (MATRIX, ROWS),
            (MATRIX, []),
            ("(int64, List[Option[Tensor[(?), float64]]], ())", [2**60 + 1, [{"None": []}], []]),
            ("List[Option[Tensor[(?), float32]]]", [{"Some": [[0.1, "NaN"]]}, {"Some": [[]]}]),
        ):
            self.assertEqual(self.read(json.dumps(value), kind, name="x.json"), value)

    def test_members_and_records(self):
        self.assertEqual(self.read('{"a": [1, 2], "b": "c"}', VECTOR, name="x.json:a"), [1, 2])
        records = json.dumps([dict(zip("abc", row, strict=True)) for row in ROWS])
        self.assertEqual(self.read(records, name="x.json:a,b,c"), ROWS)
        self.assertIn("has the members a, b, c", self.read(records, name="x.json", status=1))

    def test_faults(self):
        for text, words in (
            ("[[1, 2, 3], [4, 5]]", "[1] is an array of 2, where an array of 3 is wanted"),
            ("[[1, 2, null]]", "[0][2] must be float32, but is null"),
            ("[[1, 2, 3],\n]", "x.json:2:1: this is not JSON"),
            ("[[1, 2, NaN]]", "near 'NaN'; put it in double quotes"),
            ("[1, 2, 3]\n[4, 5, 6]\n", "as in JSON Lines"),
            ("[[1, 2]]", "shape (1, 2)"),
        ):
            self.assertIn(words, self.read(text, name="x.json", status=1))


class Kinds(DataTest):
    def test_pipes(self):
        (self.folder / "main.relay").write_text(f"def @main(%x: {MATRIX}) {{ %x }}")
        for data in (CLEAN.encode(), json.dumps(ROWS).encode(), npy_bytes(np.float32(ROWS))):
            for name in ("-", "/dev/stdin"):
                words = [BATON, "run", "main.relay", f"--input=x={name}", "--format=json"]
                shown = subprocess.check_output(words, cwd=self.folder, input=data)
                self.assertEqual(json.loads(shown), ROWS)
        self.assertIn("only once", self.baton("run", "-", "--input=x=-", status=2))

    def test_other_kinds_are_called_that(self):
        self.assertIn("a spreadsheet", self.read("PK\3\4", name="x.xlsx", status=1))
        self.assertIn("does not read", self.read("\1\0\2", name="x.bin", status=1))
        self.assertIn(
            "cannot read y.dat", self.baton("run", "main.relay", "--input=x=y.dat", status=1)
        )
        self.assertEqual(self.read(CLEAN, name="x.txt"), ROWS)
        self.assertIn("a table, not a program", self.baton("run", "x.csv", status=1))

    def test_a_file_named_like_a_number_hides_no_expression(self):
        (self.folder / "3").write_text("4\n")
        self.assertEqual(self.run_main("fn (%n: int32) { %n }", "--input=n=3"), "3\n")


class Outputs(CommandTest):
    PROGRAM = "def @main(%x: Tensor[?, float32]) { %x }"

    def tone(self, rate):
        return np.sin(np.arange(rate) * 2 * np.pi * 440 / rate) / 2

    def test_sound_is_resampled_and_written(self):
        with wave.open(str(self.folder / "in.wav"), "wb") as sound:
            sound.setparams((1, 2, 44100, 0, "NONE", ""))
            sound.writeframes(np.int16(self.tone(44100) * 32768).tobytes())
        for flags in (["--input=x=in.wav", "--rate=16000"], ["--input=x=in.wav:16000"]):
            self.run_main(self.PROGRAM, *flags, "--output=out.wav")
            samples = json.loads(self.run_main(self.PROGRAM, "--input=x=out.wav", "--format=json"))
            self.assertIn("16000 Hz, 1 channel, 16000 samples", self.result.stderr)
            np.testing.assert_allclose(samples[200:-200], self.tone(16000)[200:-200], atol=1e-3)

    def test_int16_is_plain_pcm(self):
        self.run_main("[[1i16, 2i16], [3i16, 4i16], [5i16, 6i16]]", "--output=o.wav", "--rate=8000")
        with wave.open(str(self.folder / "o.wav")) as sound:
            self.assertEqual(sound.getparams()[:4], (2, 2, 8000, 3))
            self.assertEqual(sound.readframes(3), np.arange(1, 7, dtype="int16").tobytes())

    def test_refusals_leave_no_file(self):
        for program, flags, words in (
            ("[1f, 2f]", [], "needs a sample rate"),
            ("[1f, 0f / 0f]", ["--rate=8000"], "element 1 is"),
            ("zeros(shape=[2, 100])", ["--rate=8000"], "(samples, channels)"),
            ("([1f], [2f])", ["--rate=8000"], "one tensor"),
        ):
            self.assertIn(words, self.run_main(program, "--output=o.wav", *flags, status=1))
            self.assertFalse((self.folder / "o.wav").exists())

    def test_a_table_never_replaces_its_input(self):
        (self.folder / "x.csv").write_text(HEADER + CLEAN)
        self.run_main(self.PROGRAM, "--input=x=x.csv", "--output=x.csv", status=1)
        self.run_main(self.PROGRAM, "--input=x=x.csv", "--output=y.csv")
        self.assertEqual(np.loadtxt(self.folder / "y.csv", delimiter=",").tolist(), ROWS)


class Progress(CommandTest):
    def test_a_terminal_shows_it_and_a_message_erases_it(self):
        (self.folder / "main.relay").write_text("def @f() -> int32 { @f() } def @main() { @f() }")
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        words = [BATON, "run", "main.relay", "--timeout=1.6"]
        subprocess.run(words, cwd=self.folder, stderr=slave, env=os.environ | {"TERM": "xterm"})
        os.close(slave)
        shown, _, message = os.read(master, 1 << 16).decode().rpartition("\r\x1b[K")
        self.assertRegex(shown, r"working \(\d+ s\)")
        self.assertIn("--timeout", message)
        self.assertNotIn("working", message)
