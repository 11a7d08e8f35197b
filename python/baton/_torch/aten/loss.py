"""Losses."""

from __future__ import annotations

from baton._torch.aten.activation import log_sigmoid, log_softmax
from baton._torch.aten.elementwise import clamp, log1p, xlogy
from baton._torch.aten.index import gather, pick
from baton._torch.aten.reduce import mean, total
from baton._torch.aten.shape import squeeze, unsqueeze
from baton._torch.emitter import Refused
from baton._torch.sizes import constant
from baton._torch.table import arithmetic_row, layer_row
from baton._torch.values import (
    Number,
    Tensor,
    cast,
    compare,
    unary,
    where,
)


def reduced(losses: Tensor, how: int) -> Tensor:
    """ATen numbers the reductions: none, mean, sum."""
    return losses if constant(how, "a reduction") == 0 else (mean if how == 1 else total)(losses)


arithmetic_row("mse_loss")(lambda x, target, how: reduced((x - target) * (x - target), how))
arithmetic_row("l1_loss")(lambda x, target, how: reduced(unary("abs", x - target), how))


@layer_row("nll_loss", "nll_loss_nd")
def nll_loss(
    x: Tensor, target: Tensor, weights: Tensor | None, how: int, ignored: Number
) -> Tensor:
    counts, axis = compare("not_equal", target, ignored), min(x.rank - 1, 1)
    target = where(counts, target, 0)
    scale = cast(counts, x.dtype) if weights is None else pick(weights, 0, target) * counts
    picked = squeeze(gather(x, axis, unsqueeze(target, axis)), axis)
    losses = where(counts, -picked * scale, 0)
    return total(losses) / total(scale) if how == 1 else reduced(losses, how)


@layer_row("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weights: Tensor | None, how: int, ignored: Number, smoothing: Number
) -> Tensor:
    if smoothing != 0 or target.rank == x.rank:
        raise Refused("Baton's cross_entropy takes class indices, without label smoothing")
    return nll_loss(log_softmax(x, min(x.rank - 1, 1)), target, weights, how, ignored)


@arithmetic_row("huber_loss")
def huber(x: Tensor, target: Tensor, how: int, delta: Number) -> Tensor:
    gap = unary("abs", x - target)
    inside = clamp(gap, None, delta)
    return reduced(inside * (gap - inside * 0.5), how)


@arithmetic_row("smooth_l1_loss")
def smooth_l1(x: Tensor, target: Tensor, how: int, beta: Number) -> Tensor:
    gap = unary("abs", x - target)
    return reduced(
        where(gap < beta, gap * gap * 0.5 / beta, gap - cast(beta, gap.dtype) * 0.5), how
    )


@arithmetic_row("kl_div")
def kl_div(x: Tensor, target: Tensor, how: int, *, log_target: bool) -> Tensor:
    losses = (
        unary("exp", target) * (target - x) if log_target else xlogy(target, target) - target * x
    )
    return reduced(losses, how)


@layer_row("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weights: Tensor | None, how: int) -> Tensor:
    yes, no = (clamp(each, -100) for each in (unary("log", x), log1p(-x)))
    losses = (target - 1) * no - target * yes
    return reduced(losses if weights is None else losses * weights, how)


@layer_row("binary_cross_entropy_with_logits")
def with_logits(
    x: Tensor, target: Tensor, weights: Tensor | None, positive: Tensor | None, how: int
) -> Tensor:
    losses = (target - 1) * log_sigmoid(-x) - (
        target if positive is None else target * positive
    ) * log_sigmoid(x)
    return reduced(losses if weights is None else losses * weights, how)
