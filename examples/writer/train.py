"""Has train.relay learn a text, and saves the weights under the names that writer.relay takes.

    python train.py TEXT

It needs baton and safetensors, and takes about two minutes on one core.

The weights beside it learnt from Isaac Newton's Opticks (fourth edition, 1730), which is in the
public domain, as transcribed by Suzanne Lybarger, Steve Harris, Josephine Paolucci and the Online
Distributed Proofreading Team. Debian's golang-1.19-src has that text, as
/usr/share/go-1.19/src/testdata/Isaac.Newton-Opticks.txt.
"""

import re
import sys
from pathlib import Path

import baton
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

HERE = Path(__file__).parent
NAMES = ("embed", "w_x", "w_h", "bias", "w_out", "b_out")
STEPS = 4000


def prose(path: Path) -> NDArray[np.int32]:
    """The ASCII codes of the text on one line, without its markup, tables and formulas."""
    text = re.sub(r"\[.*?\]|_", "", path.read_text(encoding="utf-8").replace("æ", "ae"))
    sentences = re.split(r"(?<=\.) ", " ".join(text.split()))
    plain = [s for s in sentences if re.fullmatch(r"[A-Za-z ,;:'?-]{20,}\.", s)]
    line = " ".join(s for s in plain if not re.search("[A-Z]{2}", s))
    return np.array(list(line.encode()), np.int32)


def main() -> None:
    weights, losses = baton.load(HERE / "train.relay")(prose(Path(sys.argv[1])), STEPS)
    print("nats a character:", losses.reshape(10, -1).mean(axis=1).round(2))
    save_file(dict(zip(NAMES, weights, strict=True)), HERE / "weights.safetensors")


if __name__ == "__main__":
    main()
