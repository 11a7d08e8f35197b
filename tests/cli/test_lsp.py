"""`baton lsp`, message by message. tools/check-editors drives it from Neovim."""

import json
import subprocess

from support import BATON, CommandTest

CELL = """// One step.
def @cell(%h: Tensor[(4), float32], %x: Tensor[(4), float32]) { tanh(%h + %x) }
type Box { Full(int32), Empty }
"""
MAIN = """import "a cell.relay";
def @main(%xs: Tensor[(?, 4), float32]) {
  /* 😀é */ let %first = %xs[0];
  let %hs = @scan(fn (%h, %x) { (@cell(%h, %x), %h) }, %first, %xs).1;
  (sum(%hs, axis=0), Full(1))
}
"""


def place(text, words, skip=0):
    lines = (text[: text.index(words) + skip] + ".").splitlines()
    return {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2 - 1}


class Server(CommandTest):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(
            subprocess.Popen([BATON, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self.addCleanup(self.server.kill)
        self.uri, self.cell = ((self.folder / n).as_uri() for n in ("main.relay", "a cell.relay"))
        (self.folder / "a cell.relay").write_text(CELL)
        self.assertEqual(self.ask("textDocument/hover")["error"]["code"], -32002)
        self.assertTrue(self.ask("initialize")["result"]["capabilities"]["hoverProvider"])

    def write(self, data):
        self.server.stdin.write(data)
        self.server.stdin.flush()

    def send(self, body):
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def receive(self, wanted=lambda message: "id" in message):
        while True:
            length = int(self.server.stdout.readline().split()[1])
            message = json.loads(self.server.stdout.read(length + 2))
            if wanted(message):
                return message

    def tell(self, method, **parameters):
        self.send(json.dumps({"method": method, "params": parameters}).encode())

    def ask(self, method, **parameters):
        self.send(json.dumps({"id": 1, "method": method, "params": parameters}).encode())
        return self.receive()

    def problems(self):
        message = self.receive(lambda m: m.get("params", {}).get("uri") == self.uri)
        return message["params"]["diagnostics"]

    def open(self, text):
        self.text = text
        self.tell("textDocument/didOpen", textDocument={"uri": self.uri, "text": text})
        return self.problems()

    def at(self, method, words, skip=0):
        where = {"textDocument": {"uri": self.uri}, "position": place(self.text, words, skip)}
        return self.ask(f"textDocument/{method}", **where)["result"]

    def hover(self, words, skip=0):
        return self.at("hover", words, skip)["contents"]["value"]

    def test_hover_with_each_line_ending(self):
        for ending in ("\n", "\r\n", "\r"):
            self.assertEqual(self.open(MAIN.replace("\n", ending)), [])
            found = self.at("hover", "%first")
            self.assertIn("%first: Tensor[(4), float32]", found["contents"]["value"])
            self.assertEqual(found["range"]["start"], {"line": 2, "character": 16})
        self.open(MAIN)
        self.assertRegex(self.hover("%hs,", 2), r"%hs: Tensor\[\(\?, 4\), float32\](.|\n)*a \? ")
        self.assertRegex(self.hover("sum("), r"Tensor\[\(4\), float32\](.|\n)*keepdims")
        self.assertIn("// One step.\ndef @cell(", self.hover("@cell", 3))
        self.assertIn("def @scan(", self.hover("@scan"))

    def test_definitions(self):
        self.open(MAIN)
        for words, uri, start in (
            ("%first, ", self.uri, place(MAIN, "%first")),
            ("%h) }", self.uri, place(MAIN, "%h, %x) { (")),
            ("@cell", self.cell, place(CELL, "@cell")),
            ("Full", self.cell, place(CELL, "Full")),
            ("a cell", self.cell, place(CELL, "//")),
        ):
            found = self.at("definition", words)
            self.assertEqual((found["uri"], found["range"]["start"]), (uri, start))
        self.assertIsNone(self.at("definition", "@scan"))

    def test_hints(self):
        self.open(MAIN)
        span = {"start": {"line": 0, "character": 0}, "end": {"line": 99, "character": 0}}
        hints = self.ask("textDocument/inlayHint", textDocument={"uri": self.uri}, range=span)
        self.assertEqual(len(hints["result"]), 4)
        hint = {"position": place(MAIN, "%hs", 3), "label": ": Tensor[(?, 4), float32]", "kind": 1}
        self.assertIn(hint, hints["result"])

    def test_a_broken_file_keeps_what_can_be_known(self):
        text = MAIN.replace("Full(1)", "%first + [1f, 2f]") + "def @f(%own: int32) { sum(%own, "
        found = self.open(text)
        self.assertEqual([p["range"]["start"]["line"] for p in found], [4, 6])
        self.assertIn("Tensor[(?, 4), float32]", self.hover("%hs"))
        offered = {item["label"] for item in self.at("completion", "sum(%own, ", 10)}
        self.assertLessEqual(
            {"axis=", "%own", "@cell", "@f", "@scan", "nn.dense", "Empty"}, offered
        )
        self.assertNotIn("%first", offered)
        signature = self.at("signatureHelp", "sum(%own, ", 10)["signatures"][0]
        self.assertIn("keepdims", signature["documentation"])
        item = self.at("completion", "@cell", 3)[0]
        self.assertEqual(item["textEdit"]["range"]["start"], place(text, "@cell"))

    def test_every_prefix_of_a_file_is_served(self):
        for end in range(1, len(MAIN), 3):
            self.open(MAIN[:end])
            for method in ("hover", "definition", "completion", "signatureHelp"):
                self.assertIsInstance(self.at(method, self.text, end - 1), dict | list | None)

    def test_warnings(self):
        (found,) = self.open("def @f(%x: Option[int32]) { match (%x) { _ => 1, None => 2 } }")
        self.assertEqual((found["severity"], found["message"]), (2, "no value reaches this arm"))

    def test_an_unsaved_import_counts(self):
        self.open(MAIN)
        broken = CELL.replace("tanh", "tahn")
        self.tell("textDocument/didOpen", textDocument={"uri": self.cell, "text": broken})
        (found,) = self.problems()
        self.assertEqual(found["range"]["start"]["line"], 0)
        self.assertRegex(found["message"], "a cell.relay:2:.*tahn")
        change = {"textDocument": {"uri": self.cell}, "contentChanges": [{"text": CELL}]}
        self.tell("textDocument/didChange", **change)
        self.assertEqual(self.problems(), [])

    def test_bad_messages_get_errors_and_end_nothing(self):
        self.open(MAIN)
        hover = {"id": 1, "method": "textDocument/hover"}
        for body, code in (
            (b"{", -32700),
            (b"\xff\0", -32700),
            (b"[" * 100000, -32700),
            (b"[]", -32600),
            (b'{"id": 1, "method": 3}', -32600),
            (b'{"id": 1, "method": "fly"}', -32601),
            (hover, -32602),
            (hover | {"params": {"textDocument": {"uri": self.uri}, "position": 3}}, -32602),
        ):
            self.send(body if isinstance(body, bytes) else json.dumps(body).encode())
            self.assertEqual(self.receive()["error"]["code"], code)
        for header in (b"Content-Length: -4", b"Content-Length: 99999999999", b"Hello"):
            self.write(header + b"\r\n\r\n{}")
            self.assertEqual(self.receive()["error"]["code"], -32700)
        self.tell("textDocument/didChange", textDocument=5)
        self.assertIn("%first", self.hover("%first"))
        self.assertIsNone(self.ask("shutdown")["result"])
        self.tell("exit")
        self.assertEqual(self.server.wait(60), 0)
