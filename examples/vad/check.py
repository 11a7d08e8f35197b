"""Checks that vad.relay gives what ONNX Runtime gives when it is called frame by frame.

Needs numpy and onnxruntime, and espeak-ng and sox unless a recording is given.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

FOLDER = Path(__file__).resolve().parent
RATE, HOP, CONTEXT = 16000, 512, 64
TOLERANCE = 1e-4
EXECUTORS = [["--executor", "interp"], ["--jit", "never"], ["--jit", "always"], []]

Floats = NDArray[np.float32]


def read_samples(path: Path) -> Floats:
    with wave.open(str(path)) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (RATE, 1, 2):
            sys.exit(f"{path} must have one channel of 16-bit samples at {RATE} Hz")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return np.array(samples / 32768, np.float32)


def frame_by_frame(model: Path, samples: Floats) -> Floats:
    session = onnxruntime.InferenceSession(model)
    state, frame = np.zeros((2, 1, 128), np.float32), np.zeros(CONTEXT, np.float32)
    speech = []
    for start in range(0, len(samples), HOP):
        new = samples[start : start + HOP]
        frame = np.concatenate([frame[-CONTEXT:], np.pad(new, (0, HOP - len(new)))])
        inputs = {"input": frame[None], "state": state, "sr": np.array(RATE)}
        output, state = session.run(None, inputs)
        speech.append(output.item())
    return np.array(speech, np.float32)


def check(baton: Path, model: Path, recording: Path | None, folder: Path) -> None:
    script = shutil.copy(FOLDER / "vad.relay", folder)
    (folder / "silero_vad.onnx").symlink_to(model.resolve())
    if not recording:
        recording = folder / "talk.wav"
        subprocess.run([FOLDER / "speak", recording], check=True)
    expected = frame_by_frame(model, read_samples(recording))
    print(f"ONNX Runtime hears speech in {(expected > 0.5).sum()} of {len(expected)} frames")
    for flags in EXECUTORS:
        command = [str(baton), "run", str(script), f"--input=sound={recording}", "--format=json"]
        speech = np.array(json.loads(subprocess.check_output(command + flags)), np.float32)
        np.testing.assert_allclose(speech, expected, rtol=0, atol=TOLERANCE, strict=True)
        difference = np.abs(speech - expected).max(initial=0)
        print(f"{' '.join(['baton run', *flags])} differs by at most {difference:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="Silero VAD's .onnx file")
    parser.add_argument("recording", type=Path, nargs="?", help="a .wav file")
    parser.add_argument("--baton", type=Path, default=FOLDER.parents[1] / "build/baton")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(options.baton, options.model, options.recording, Path(folder))


if __name__ == "__main__":
    main()
