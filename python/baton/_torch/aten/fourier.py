"""Fourier transforms along one axis, and short-time ones."""

from __future__ import annotations

from functools import partial

from baton._torch.aten.complex import parts
from baton._torch.aten.create import arange, full, full_like
from baton._torch.aten.index import pick, slice_of, unfold
from baton._torch.aten.resize import pad
from baton._torch.aten.sample import col2im
from baton._torch.aten.shape import expand, movedim, reshape, squeeze, transpose, unsqueeze
from baton._torch.aten.subscripts import Index
from baton._torch.emitter import Raises, Refused, current
from baton._torch.numbers import are_equal, calculate
from baton._torch.pairs import is_complex, pair
from baton._torch.table import row
from baton._torch.values import (
    Tensor,
    Value,
    arithmetic,
    as_float,
    call_text,
    cast,
    op,
    require,
    size_of,
    sizes_of,
    unary,
    where,
)

# The real and the imaginary part, with the axis to transform last.
Signal = list[Tensor]


def signal_of(x: Tensor, dim: int) -> Signal:
    real, imaginary = parts(x if is_complex(x) else as_float(x))
    imaginary = full_like(real, 0) if imaginary is None else imaginary
    return [movedim(part, dim, -1) for part in (real, imaginary)]


def length_of(x: Tensor) -> Value:
    return size_of(x, x.rank - 1)


def one_side(length: Index) -> Value:
    return calculate("add", calculate("floor_divide", length, 2), 1)


def fitted(x: Tensor, length: Index) -> Tensor:
    """Cut to that length, or filled up with zeros."""
    if are_equal(length, length_of(x)):
        return x
    return pad(x, [0, calculate("subtract", length, length_of(x))])


def transformed(signal: Signal, is_inverse: bool, norm: str | None) -> Signal:
    if norm not in (None, "backward", "forward", "ortho"):
        raise Raises(f"{norm!r} is no normalisation of a Fourier transform")
    first = signal[0]
    require(calculate("greater", length_of(first), 0), "a Fourier transform needs a point")
    texts = current().let_fields(call_text("dft", *signal, inverse=is_inverse or None), 2)
    results = [Tensor(text, first.dtype, first.shape) for text in texts]
    if norm in (None, "backward"):
        return results
    factor = cast(length_of(first), first.dtype)
    factor = unary("sqrt", factor) if norm == "ortho" else factor
    return [part * factor if is_inverse else part / factor for part in results]


def mirrored(side: Signal, length: Index) -> Signal:
    """The whole spectrum of a real signal, whose second side is the conjugate of its first."""
    bins = arange(length)
    sources = arithmetic("minimum", bins, length - bins)
    real, imaginary = (pick(fitted(x, one_side(length)), x.rank - 1, sources) for x in side)
    return [real, where(sources < bins, -imaginary, imaginary)]


def fft(is_inverse: bool, x: Tensor, length: Index | None, dim: int, norm: str | None) -> Tensor:
    signal = signal_of(x, dim)
    signal = signal if length is None else [fitted(part, length) for part in signal]
    return pair(*(movedim(part, -1, dim) for part in transformed(signal, is_inverse, norm)))


row("fft_fft")(partial(fft, False))
row("fft_ifft")(partial(fft, True))


@row("fft_rfft")
def rfft(x: Tensor, length: Index | None, dim: int, norm: str | None) -> Tensor:
    whole = parts(fft(False, x, length, dim, norm))
    return pair(*(slice_of(p, dim, None, one_side(size_of(p, dim % p.rank))) for p in whole))


@row("fft_irfft")
def irfft(x: Tensor, length: Index | None, dim: int, norm: str | None) -> Tensor:
    side = signal_of(x, dim)
    if length is None:
        length = calculate("multiply", calculate("subtract", length_of(side[0]), 1), 2)
    return movedim(transformed(mirrored(side, length), True, norm)[0], -1, dim)


def whole_window(window: Tensor | None, length: Index | None, size: Index, dtype: str) -> Tensor:
    """A shorter one stands in the middle of a frame."""
    length = size if length is None else length
    if window is None:
        window = full([length], 1, dtype=dtype)
    if is_complex(window):
        raise Refused("Baton takes only a real window")
    require(calculate("equal", size_of(window, 0), length), "the window must have win_length")
    gap = calculate("subtract", size, length)
    require(calculate("greater_equal", gap, 0), "win_length must be at most n_fft")
    before = calculate("floor_divide", gap, 2)
    return (
        window if are_equal(gap, 0) else pad(window, [before, calculate("subtract", gap, before)])
    )


def hop_or_default(hop: Index | None, size: Index) -> Value:
    return calculate("floor_divide", size, 4) if hop is None else hop


@row("stft.default")
def stft(
    x: Tensor,
    size: Index,
    hop: Index | None,
    window_length: Index | None,
    window: Tensor | None,
    is_normalised: bool,
    is_one_sided: bool | None,
    gives_complex: bool | None,
) -> Tensor:
    if x.rank not in (1, 2):
        raise Raises(f"stft takes a tensor of rank 1 or 2, not {x.rank}")
    signal = signal_of(x, -1)
    weights = whole_window(window, window_length, size, signal[0].dtype)
    frames = [unfold(part, -1, size, hop_or_default(hop, size)) * weights for part in signal]
    spectra = transformed(frames, False, "ortho" if is_normalised else None)
    if not is_complex(x) if is_one_sided is None else is_one_sided:
        spectra = [slice_of(part, -1, None, one_side(size)) for part in spectra]
    real, imaginary = (transpose(part, -1, -2) for part in spectra)
    if gives_complex is False:
        return op("stack", [(real, imaginary)], real.dtype, (*real.shape, 2), axis=-1)
    return pair(real, imaginary)


@row("stft.center")
def centred_stft(
    x: Tensor,
    size: Index,
    hop: Index | None,
    window_length: Index | None,
    window: Tensor | None,
    is_centred: bool,
    mode: str,
    is_normalised: bool,
    is_one_sided: bool | None,
    gives_complex: bool | None,
) -> Tensor:
    if is_centred:
        x = pad(x, [calculate("floor_divide", size, 2)] * 2, mode)
    return stft(x, size, hop, window_length, window, is_normalised, is_one_sided, gives_complex)


def overlap_add(frames: Tensor, hop: int, length: Index) -> Tensor:
    """From (batch, samples, frames) to (batch, length)."""
    image = col2im(frames, [1, length], [1, size_of(frames, 1)], [1, 1], [0, 0], [1, hop])
    return reshape(image, [size_of(frames, 0), length])


@row("istft")
def istft(
    x: Tensor,
    size: Index,
    hop: Index | None,
    window_length: Index | None,
    window: Tensor | None,
    is_centred: bool,
    is_normalised: bool,
    is_one_sided: bool | None,
    length: Index | None,
) -> Tensor:
    if not is_complex(x) or x.rank not in (2, 3):
        raise Raises("istft takes a complex tensor of rank 2 or 3")
    spectra = [part if x.rank == 3 else unsqueeze(part, 0) for part in signal_of(x, -2)]
    _, count, bins = sizes_of(spectra[0])
    fits = [calculate("equal", bins, n) for n in (size, one_side(size))]
    fit = calculate("logical_or", *fits) if is_one_sided is None else fits[is_one_sided]
    require(fit, "the number of frequencies does not fit n_fft")
    # Of a whole spectrum, too, PyTorch reads only the first side.
    frames = transformed(mirrored(spectra, size), True, "ortho" if is_normalised else None)[0]
    weights, hop = (
        whole_window(window, window_length, size, frames.dtype),
        hop_or_default(hop, size),
    )
    total = calculate("add", size, calculate("multiply", hop, calculate("subtract", count, 1)))
    sums = overlap_add(transpose(frames * weights, 1, 2), hop, total)
    squares = expand(unsqueeze(weights * weights, 1), [1, size, count])
    start = calculate("floor_divide", size, 2) if is_centred else 0
    end = calculate("subtract", total, start) if length is None else calculate("add", start, length)
    sums, envelope = (slice_of(y, 1, start, end) for y in (sums, overlap_add(squares, hop, total)))
    require(op("all", [envelope >= 1e-11], "bool", ()), "the windows leave a gap between them")
    result = sums / envelope if length is None else fitted(sums / envelope, length)
    return result if x.rank == 3 else squeeze(result, 0)
