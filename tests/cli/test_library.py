"""The shared library as a host's build sees it, and the C programs in docs/."""

import re
import subprocess
import unittest

from support import BATON, IS_SANITIZED, ROOT, CommandTest

LIBRARY = BATON.with_name("libbaton.so")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT / 'api'}", f"-I{ROOT / 'runtime'}"]


def output_of(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, check=True, **options).stdout


@unittest.skipIf(IS_SANITIZED, "a plain host cannot load the sanitizers' build")
class Library(CommandTest):
    def run_c(self, text, *flags, compiler="cc"):
        program = self.folder / "host"
        link = [f"-L{BATON.parent}", f"-Wl,-rpath,{BATON.parent}", "-lbaton", "-o", program]
        language = "c" if compiler == "cc" else "c++"
        output_of(compiler, *STRICT, "-x", language, "-", *link, *flags, input=text)
        return output_of(program, cwd=self.folder).strip()

    def test_programs_in_the_manual(self):
        pages = "".join(page.read_text() for page in sorted((ROOT / "docs").rglob("*.md")))
        programs = re.findall(r"^```c\n((?:(?!```).*\n)*)// prints: (.*)\n```", pages, re.M)
        self.assertGreater(len(programs), 1)
        for text, printed in programs:
            with self.subTest(printed):
                self.assertEqual(self.run_c(text), printed)

    def test_headers_serve_c_and_cpp(self):
        text = """
            #include <baton.h>
            #include <baton_backend.h>
            #include <stdio.h>
            int main(void) { return puts(baton_version()) < 0; }
        """
        version = self.baton("--version").split()[1]
        self.assertEqual(self.run_c(text, "-std=c99"), version)
        self.assertEqual(self.run_c(text, "-std=c++11", compiler="c++"), version)

    def test_it_exports_the_header_and_nothing_else(self):
        header = re.sub(r"/\*.*?\*/", "", (ROOT / "api/baton.h").read_text(), flags=re.S)
        symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
        declared = {f"{name}@@BATON_0" for name in re.findall(r"\b(baton_\w+)\(", header)}
        self.assertEqual(set(symbols), declared | {"BATON_0"})
        needs = output_of("readelf", "--dynamic", LIBRARY)
        self.assertIn("[libbaton.so.0]", needs)
        self.assertNotRegex(needs, "LLVM|readline|sndfile")

    def test_a_small_stack_is_enough(self):
        text = r"""
            #include <baton.h>
            #include <pthread.h>
            #include <stdio.h>
            static void *run(void *path) {
                const char *options[] = {"jit=always", NULL};
                baton_error *error = NULL;
                baton_model *model = baton_load(path, options, &error);
                const baton_function *f = model ? baton_find(model, "main", NULL) : NULL;
                baton_value *y = f ? baton_call(f, NULL, 0, NULL, &error) : NULL;
                puts(y ? baton_value_text(y, NULL) : error->message);
                return NULL;
            }
            int main(void) {
                pthread_attr_t small;
                pthread_t thread;
                pthread_attr_init(&small);
                pthread_attr_setstacksize(&small, 256 << 10);
                for (int i = 0; i < 2; i++) {
                    pthread_create(&thread, &small, run, i ? "nested.relay" : "deep.relay");
                    pthread_join(thread, NULL);
                }
            }
        """
        (self.folder / "deep.relay").write_text("""
            def @depth(%n: int32) -> int32 { if (%n == 0) { 0 } else { 1 + @depth(%n - 1) } }
            def @main() {
              let %rows = ones(shape=[9, 4], dtype="int32");
              @depth(1000000) + @scan(fn (%s, %x) { (%s + sum(%x), %s) }, 0, %rows).0
            }
        """)
        (self.folder / "nested.relay").write_text("(" * 900 + "1" + ",)" * 900)
        deep, nested = self.run_c(text, "-lpthread").splitlines()
        self.assertEqual(deep, "1000036")
        self.assertIn("nested too deeply", nested)

    def test_a_host_without_libm_may_load_it_late(self):
        text = r"""
            #include <baton.h>
            #include <dlfcn.h>
            #include <stdio.h>
            #define LATE(name) (__extension__(__typeof__(&name)) dlsym(library, #name))
            int main(void) {
                void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
                const char *options[] = {"jit=always", NULL};
                baton_model *model = LATE(baton_load)("sine.relay", options, NULL);
                DLTensor zeros = {(float[2]){0}, {kDLCPU, 0}, 1, {kDLFloat, 32, 1},
                                  (int64_t[]){2}, NULL, 0};
                baton_value *x = LATE(baton_tensor)(&zeros, NULL);
                baton_error *error = NULL;
                baton_value *y =
                    LATE(baton_call)(LATE(baton_find)(model, "main", NULL), &x, 1, NULL, &error);
                puts(y ? LATE(baton_value_text)(y, NULL) : error->message);
            }
        """
        (self.folder / "sine.relay").write_text(
            "def @main(%x: Tensor[(?), float32]) { sin(%x) + cos(%x) }"
        )
        program = self.folder / "host"
        output_of("cc", *STRICT, f'-DLIBRARY="{LIBRARY}"', "-xc", "-", "-o", program, input=text)
        self.assertEqual(output_of(program, cwd=self.folder), "[1., 1.]\n")

    def test_the_hosts_locale_changes_no_number(self):
        text = r"""
            #define _POSIX_C_SOURCE 200809L
            #include <baton.h>
            #include <locale.h>
            #include <stdio.h>
            #include <stdlib.h>
            int main(void) {
                setenv("LOCPATH", ".", 1);
                setlocale(LC_NUMERIC, "comma");
                baton_error *error = NULL;
                baton_model *model = baton_load_memory("a.relay", "1.5f * 0.5f", 11, NULL, &error);
                baton_value *y =
                    model ? baton_call(baton_find(model, "main", NULL), NULL, 0, NULL, NULL) : NULL;
                printf("%s %.2f", y ? baton_value_text(y, NULL) : error->message, 0.25);
            }
        """
        characters = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128))
        (self.folder / "map").write_text(
            f"<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n{characters}END CHARMAP\n"
        )
        (self.folder / "rules").write_text(
            'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
        )
        # It warns of the other categories, and so exits with 1.
        words = ["localedef", "-c", "-f", "./map", "-i", "./rules", "./comma"]
        subprocess.run(words, cwd=self.folder, capture_output=True, check=False)
        self.assertEqual(self.run_c(text), "0.75 0,25")

    def test_a_host_that_uses_libgc_is_told(self):
        text = r"""
            #include <baton.h>
            #include <gc.h>
            #include <stdio.h>
            int main(void) {
                GC_INIT();
                baton_error *error = NULL;
                if (!baton_load_memory("a.relay", "1", 1, NULL, &error))
                    puts(error->message);
                baton_error_free(error);
            }
        """
        self.assertIn("already uses libgc", self.run_c(text, "-lgc"))
