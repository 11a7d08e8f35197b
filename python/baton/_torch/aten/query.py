"""What a script may ask about a tensor or about PyTorch. Baton is a CPU without gradients."""

from __future__ import annotations

from baton._torch.aten.create import as_kind
from baton._torch.numbers import calculate
from baton._torch.pairs import is_complex
from baton._torch.table import ALL, Alias, row
from baton._torch.values import BOOL_NUMBER, DTYPES, Number, Tensor, Value, is_float, require

CPU = "cpu"

row("prim::device", "device", ignores=ALL)(lambda: CPU)
row("prim::layout", ignores=ALL)(lambda: 0)
row("is_floating_point")(lambda x: is_float(x.dtype))
row("is_complex")(is_complex)
row("is_signed")(lambda x: x.dtype not in ("bool", "uint8"))
row("prim::is_cpu", "is_contiguous", ignores=ALL)(lambda: True)
row(
    *(f"prim::is_{word}" for word in ("cuda", "mps", "xpu", "meta", "nested", "quantized")),
    *("prim::is_sparse", "prim::is_sparse_csr", "prim::is_mkldnn", "prim::requires_grad"),
    *("is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled"),
    "has_torch_function",
    ignores=ALL,
)(lambda: False)
row("warn", ignores=ALL)(lambda: None)
row("requires_grad", alias=Alias.SAME)(lambda x: x)
row("prim::type")(lambda device: device)


@row("prim::dtype")
def dtype_number(x: Tensor) -> int:
    return BOOL_NUMBER if x.dtype == "bool" else DTYPES.index(x.dtype)


@row("__range_length")
def range_length(start: Number, stop: Number, step: Number) -> Value:
    """The distance over the step, rounded up."""
    distance = calculate("subtract", stop, start)
    if step != 1:
        shortfall = calculate("floor_divide", calculate("subtract", 0, distance), step)
        distance = calculate("subtract", 0, shortfall)
    return calculate("maximum", distance, 0)


@row("__derive_index")
def derive_index(iteration: Number, start: Number, step: Number) -> Value:
    return calculate("add", start, calculate("multiply", iteration, step))


@row("_assert_async", "_assert_scalar")
def check(condition: Value, message: str = "an assertion failed") -> None:
    require(as_kind(bool, condition), message)
