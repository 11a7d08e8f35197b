"""Decides whether a model's result differs from PyTorch's by more than rounding explains."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from baton._errors import Error
from baton._torch.check.results import Output, outputs_of
from baton._torch.check.sensitivity import Plain, other_results
from baton._torch.eager import Eager

# An error may be this many times what noise in PyTorch's own operators causes.
MARGIN = 8
# A model that takes a minute and this many times PyTorch's time is in a loop that does not end.
SLOWEST = 1000


@dataclass(frozen=True)
class Difference:
    text: str
    fault: Error | None = None


def difference(eager: Eager, run_model: Callable[[float], Any]) -> Difference | None:
    """None also if there is nothing to compare with. `run_model` takes a timeout."""
    start = time.monotonic()
    try:
        wanted = list(outputs_of(eager.run()))
    except Exception:
        return None
    try:
        got = list(outputs_of(run_model(60 + SLOWEST * (time.monotonic() - start))))
    except Error as fault:
        return Difference(f"PyTorch gives a result, but the model fails: {fault.message}", fault)
    if mismatch(wanted, got, {}) is None:
        return None
    text = unexplained(eager, got)
    return Difference(text) if text else None


def unexplained(eager: Eager, got: Sequence[Output]) -> str | None:
    """Measures the module's sensitivity, until that explains every error or the runs are spent."""
    plain = Plain()
    try:
        wanted = list(outputs_of(eager.run(lambda _: plain)))
    except Exception:
        return None
    spreads: dict[int, NDArray[Any] | None] = {}
    text = mismatch(wanted, got, spreads)
    for other in other_results(eager, plain.count) if text else ():
        if other is None or len(other) != len(wanted):
            return None
        for index, (one, moved) in enumerate(zip(wanted, other, strict=True)):
            spread = spreads.get(index, 0)
            if spread is not None:
                is_stable = one.fits(moved)
                spreads[index] = np.maximum(spread, one.distances(moved)) if is_stable else None
        if (text := mismatch(wanted, got, spreads)) is None:
            break
    return text


def mismatch(
    wanted: Sequence[Output], got: Sequence[Output], spreads: dict[int, NDArray[Any] | None]
) -> str | None:
    """`spreads` has how far noise has moved each element of an output, or None if its shape."""
    if len(wanted) != len(got):
        return f"the result has {len(got)} tensors and numbers, but in PyTorch {len(wanted)}"
    for index, (theirs, ours) in enumerate(zip(wanted, got, strict=True)):
        spread = spreads.get(index, np.zeros(theirs.array.shape))
        if spread is None:
            continue
        if not theirs.fits(ours):
            return f"{theirs.path} is {ours.type_text()}, but in PyTorch {theirs.type_text()}"
        errors = theirs.errors(ours)
        # It is chance which near ties flip, so errors and spreads are paired by their rank.
        if errors.any() and (np.sort(errors, None) > MARGIN * np.sort(spread, None)).any():
            return first_wrong(theirs, ours, errors > MARGIN * spread)
    return None


def first_wrong(theirs: Output, ours: Output, is_wrong: NDArray[Any]) -> str:
    at = np.unravel_index(np.argmax(is_wrong), is_wrong.shape)
    element = f"[{', '.join(map(str, at))}]" if at else ""
    count = f" ({is_wrong.sum()} of {is_wrong.size} elements differ)" if is_wrong.size > 1 else ""
    return (
        f"{theirs.path}{element} is {ours.array[at]!s}, but in PyTorch {theirs.array[at]!s}{count}"
    )
