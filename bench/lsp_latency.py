"""Times `baton lsp` on a file of 2,000 lines: from a change to its errors, and each request."""

import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

BATON = Path(__file__).resolve().parents[1] / "build/baton"
LAYER = """def @layer{i}(%xs: Tensor[(?, 32), float32], %w: Tensor[(64, 32), float32]) {{
  let %step = fn (%h, %x) {{
    let (%a, %b) = split(nn.dense(%h + %x, %w), indices_or_sections=2);
    let %next = sigmoid(%a) * %h + (1f - sigmoid(%a)) * tanh(%b);
    (%next, %next)
  }};
  let %hs = @scan(%step, zeros(shape=[32]), {before}).1;
  nn.softmax(%hs - mean(%hs, axis=[1], keepdims=True))
}}

"""
TEXT = "".join(
    LAYER.format(i=i, before=f"@layer{i - 1}(%xs, %w)" if i else "%xs") for i in range(200)
)


def main() -> None:
    server = subprocess.Popen([BATON, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def exchange(method: str, **message: Any) -> float:
        """Milliseconds until the server's next message."""
        assert server.stdin and server.stdout
        body = json.dumps({"method": method, **message}).encode()
        start = time.perf_counter()
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        server.stdin.flush()
        answer = server.stdout.read(int(server.stdout.readline().split()[1]) + 2)
        assert b'"error":' not in answer, answer
        return 1000 * (time.perf_counter() - start)

    file = {"uri": "file:///layers.relay"}
    span = {"start": {"line": 0, "character": 0}, "end": {"line": 2000, "character": 0}}
    place = {"textDocument": file, "position": {"line": 1997, "character": 14}, "range": span}
    exchange("initialize", id=0)
    exchange("textDocument/didOpen", params={"textDocument": file | {"text": TEXT}})
    times: dict[str, list[float]] = {}
    for turn in range(20):
        time.sleep(0.15)  # between two keys
        edited = TEXT.replace("tanh", "tahn", turn % 2)
        change = {"textDocument": file, "contentChanges": [{"text": edited}]}
        times.setdefault("a change", []).append(exchange("textDocument/didChange", params=change))
        for name in ("hover", "definition", "completion", "inlayHint"):
            times.setdefault(name, []).append(exchange(f"textDocument/{name}", id=1, params=place))
    server.kill()
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.1f} ms, at most {max(each):.1f}")


if __name__ == "__main__":
    main()
