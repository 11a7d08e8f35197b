"""What torch.export writes in place of views and writes, and its promises about sizes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from baton._torch.aten import index, join, shape
from baton._torch.aten.create import arange, filled
from baton._torch.aten.reduce import all_distances
from baton._torch.numbers import calculate
from baton._torch.table import ALL, layer_row, row
from baton._torch.values import Number, Tensor, Value, require, size_of

COPIED_VIEWS: dict[str, Callable[..., Value]] = {
    "view": shape.reshape,
    "permute": shape.permute,
    "transpose": shape.transpose,
    "t": shape.reverse_axes,
    "expand": shape.expand,
    "squeeze": shape.squeeze,
    "unsqueeze": shape.unsqueeze,
    "select": index.select,
    "slice": index.slice_of,
    "narrow": index.narrow,
    "diagonal": index.diagonal,
    "unfold": index.unfold,
    "unbind": join.unbind,
    "split": join.split,
    "split_with_sizes": join.split,
}
for name, view in COPIED_VIEWS.items():
    row("view_copy.default" if name == "view" else f"{name}_copy")(view)

layer_row("_cdist_forward", ignores=["compute_mode"])(all_distances)


row("empty_strided", "empty_permuted", ignores=["stride", "physical_layout"])(partial(filled, 0))


@row("diagonal_scatter")
def diagonal_scatter(x: Tensor, part: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    steps = arange(size_of(part, part.rank - 1))
    places = [steps + max(-offset, 0), steps + max(offset, 0)]
    matrices = shape.movedim(x, [dim1, dim2], [-2, -1])
    changed = index.index_put(matrices, [*[None] * (x.rank - 2), *places], part)
    return shape.movedim(changed, [-2, -1], [dim1, dim2])


@row("sym_constrain_range", "sym_constrain_range_for_size")
def constrain(size: Number, *, min: int | None, max: int | None) -> None:
    if min is not None:
        require(calculate("greater_equal", size, min), f"a size must be at least {min}")
    if max is not None:
        require(calculate("less_equal", size, max), f"a size must be at most {max}")


# The types of the parameters already make sure of this.
row("_assert_tensor_metadata", ignores=ALL)(lambda: None)
