"""Exports three TensorFlow loops to ONNX, and records what TensorFlow computes for them.

Needs tensorflow-cpu and tf2onnx. Beside this script it writes NAME.onnx, and NAME.npz with the
arrays `CASE/in/PARAMETER` and `CASE/out/RESULT` for a few cases.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from numpy.typing import NDArray

FOLDER = Path(__file__).parent
OPSET = 18
FEATURES, HIDDEN, VOCABULARY = 4, 8, 12
PADDING, START, STOP = 0, 1, 4

Array = NDArray[Any]
random = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1.0) -> Array:
    return random.normal(scale=scale, size=shape).astype(np.float32)


def export(
    name: str, function: Callable[..., Any], signature: list[Any], cases: list[list[Array]]
) -> None:
    traced = tf.function(function, input_signature=signature, autograph=False)
    tf2onnx.convert.from_function(
        traced, input_signature=signature, opset=OPSET, output_path=str(FOLDER / f"{name}.onnx")
    )
    arrays: dict[str, Any] = {}
    for case, arguments in enumerate(cases):
        for spec, argument in zip(signature, arguments, strict=True):
            arrays[f"{case}/in/{spec.name}"] = argument
        for index, result in enumerate(traced(*arguments)):
            arrays[f"{case}/out/{index}"] = result.numpy()
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def masked_gru() -> None:
    """A GRU that skips the padding, wherever in a row that is."""
    tokens = keras.Input((None,), dtype="int32")
    embedded = keras.layers.Embedding(
        VOCABULARY, FEATURES, mask_zero=True, embeddings_initializer="he_normal"
    )(tokens)
    gru = keras.layers.GRU(HIDDEN, return_sequences=True, return_state=True)
    model = keras.Model(tokens, gru(embedded))
    rows = [
        [[3, 5, 7, PADDING, PADDING], [4, PADDING, 9, 1, 11], [PADDING] * 5],
        [[6]],
        random.integers(VOCABULARY, size=(2, 40)).tolist(),
    ]
    export(
        "masked_gru",
        lambda tokens: model(tokens),
        [tf.TensorSpec((None, None), tf.int32, name="tokens")],
        [[np.array(row, np.int32)] for row in rows],
    )


def tensor_array() -> None:
    """A recurrence that reads one TensorArray and fills another."""
    w, u = normal(FEATURES, HIDDEN, scale=0.5), normal(HIDDEN, HIDDEN, scale=0.3)

    def recur(xs: Any) -> tuple[Any, Any]:
        steps = tf.shape(xs)[0]
        inputs = tf.TensorArray(tf.float32, steps, element_shape=(1, FEATURES)).unstack(xs)

        def step(t: Any, h: Any, outputs: Any) -> tuple[Any, Any, Any]:
            h = tf.tanh(inputs.read(t) @ w + h @ u)
            return t + 1, h, outputs.write(t, h)

        empty = tf.TensorArray(tf.float32, steps, element_shape=(1, HIDDEN))
        _, h, outputs = tf.while_loop(
            lambda t, *_: t < steps, step, (0, tf.zeros((1, HIDDEN)), empty)
        )
        return outputs.stack(), h

    signature = [tf.TensorSpec((None, 1, FEATURES), tf.float32, name="xs")]
    export("tensor_array", recur, signature, [[normal(n, 1, FEATURES)] for n in (1, 7, 50)])


def decoder() -> None:
    """Greedy decoding, until the token STOP or `limit` tokens."""
    embedding, u = normal(VOCABULARY, HIDDEN), normal(HIDDEN, HIDDEN, scale=0.5)
    head = normal(HIDDEN, VOCABULARY)

    def decode(state: Any, limit: Any) -> tuple[Any, Any]:
        def goes_on(t: Any, token: Any, h: Any, tokens: Any) -> Any:
            return tf.logical_and(t < limit, tf.not_equal(token[0], STOP))

        def step(t: Any, token: Any, h: Any, tokens: Any) -> tuple[Any, Any, Any, Any]:
            h = tf.tanh(tf.gather(embedding, token) + h @ u)
            token = tf.argmax(h @ head, axis=1, output_type=tf.int32)
            return t + 1, token, h, tokens.write(t, token)

        empty = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=(1,))
        _, _, h, tokens = tf.while_loop(goes_on, step, (0, tf.constant([START]), state, empty))
        return tokens.stack(), h

    signature = [
        tf.TensorSpec((1, HIDDEN), tf.float32, name="state"),
        tf.TensorSpec((), tf.int32, name="limit"),
    ]
    cases = [[normal(1, HIDDEN), np.array(limit, np.int32)] for limit in (2, 30, 30, 30, 30, 30)]
    export("decoder", decode, signature, cases)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    masked_gru()
    tensor_array()
    decoder()
