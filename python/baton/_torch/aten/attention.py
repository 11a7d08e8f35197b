"""Attention, and the fused paths of nn.MultiheadAttention and nn.TransformerEncoderLayer."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from baton._torch.aten.activation import dropout, gelu, relu, softmax
from baton._torch.aten.create import arange
from baton._torch.aten.join import chunk
from baton._torch.aten.normalisation import layer_norm
from baton._torch.aten.product import linear
from baton._torch.aten.reduce import logsumexp, mean, reduction
from baton._torch.aten.shape import flatten, known_length, transpose, unflatten, unsqueeze
from baton._torch.flow import closure
from baton._torch.numbers import calculate
from baton._torch.promotion import Promotion
from baton._torch.sizes import broadcast, with_size
from baton._torch.table import ALL, layer_row, row
from baton._torch.values import (
    Number,
    Tensor,
    Value,
    cast,
    compare,
    dtype_of,
    op,
    op_tuple,
    size_of,
    where,
)

# ATen's number for a mask by batch and key.
PADDING_MASK = 1


@layer_row("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: Value = None) -> Tensor:
    """Gives zeros where all is masked."""
    x = cast(x, dtype_of(dtype, x.dtype))
    return where(reduction("all", compare("equal", x, -math.inf), dim, True), 0, softmax(x, dim))


def bias_of(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: Value) -> Tensor | None:
    """What is added to the scores. A bool mask is true where a query may look."""
    if mask is not None and not mask.rank:
        mask = unsqueeze(mask, 0)
    if mask is not None and mask.dtype == "bool":
        mask = where(mask, cast(0, query.dtype), -math.inf)
    if is_causal is False:
        return mask and cast(mask, query.dtype)
    queries, keys = (arange(size_of(x, x.rank - 2)) for x in (query, key))
    is_later = (keys > unsqueeze(queries, 1)) & is_causal
    return where(is_later, -math.inf, cast(mask or 0, query.dtype))


def biased_softmax(bias: Tensor | None, scores: Tensor) -> Tensor:
    return softmax(scores + bias if bias else scores, -1)


def scale_of(query: Tensor, given: Number | None) -> Tensor:
    if given is None:
        given = calculate("power", size_of(query, query.rank - 1), -0.5)
    return cast(given, query.dtype)


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: Number | None, weigh: Callable[..., Tensor]
) -> list[Tensor]:
    """The result, the weights that `weigh` makes of the scores, and those scores."""
    rows = (*broadcast(query.shape[:-2], key.shape[:-2]), query.shape[-2])
    scores = Tensor("", query.dtype, (*rows, key.shape[-2]))
    weights = closure(lambda scores: [weigh(scores)], scores=scores)
    shape = (*broadcast(rows[:-1], value.shape[:-2]), rows[-1], value.shape[-1])
    operands = query, key, value, scale_of(query, scale), weights
    return op_tuple("@nn.attention", operands, query.dtype, shape, scores.shape, scores.shape)


def for_each_head(x: Tensor, query: Tensor) -> Tensor:
    """Keys or values, of which several heads of the query may share one."""
    if x.shape[-3] in (1, query.shape[-3]):
        return x
    shape = with_size(x.shape, x.rank - 3, query.shape[-3])
    return op("@nn.repeat_heads", [x, query], x.dtype, shape)


def attend_at_once(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: Number | None,
    mask: Tensor | None,
    is_causal: Value,
    enable_gqa: bool,
) -> Tensor | None:
    """The result, by one operator. None unless the batches are known to need no broadcasting."""
    batch_rank = max(query.rank - 2 - enable_gqa, 0)
    if not (
        query.rank == key.rank == value.rank
        and query.shape[:batch_rank] == key.shape[:batch_rank]
        and key.shape[:-2] == value.shape[:-2]
        and (batch_rank == query.rank - 2 or query.shape[-3] != 1)
        and isinstance(is_causal, bool)
    ):
        return None
    bias = bias_of(query, key, mask, False) or cast(0, query.dtype)
    operands: list[Value] = [query, key, value, scale_of(query, scale), bias]
    if is_causal:
        operands.append(cast(0, "int64"))
    return op("nn.attend", operands, query.dtype, (*query.shape[:-1], value.shape[-1]))


@row("_scaled_dot_product_flash_attention_for_cpu", promotion=Promotion.STATISTICS)
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: Number,
    is_causal: Value,
    *,
    attn_mask: Tensor | None,
    scale: Number | None,
    enable_gqa: bool = True,
) -> tuple[Tensor, Tensor]:
    result = attend_at_once(query, key, value, scale, attn_mask, is_causal, enable_gqa)
    if enable_gqa:
        key, value = for_each_head(key, query), for_each_head(value, query)
    bias = bias_of(query, key, attn_mask, is_causal)

    def weigh(scores: Tensor) -> Tensor:
        if attn_mask is None:
            return biased_softmax(bias, scores)
        return op("@nn.masked_softmax", [scores, bias], scores.dtype, scores.shape)

    by_steps, _, scores = attend(query, key, value, scale, weigh)
    result = dropout(result or by_steps, dropout_p, True)
    return result, logsumexp(scores + bias if bias else scores, -1)


layer_row("scaled_dot_product_attention")(
    lambda query, key, value, mask, *options, scale, enable_gqa: flash_attention(
        query, key, value, *options, attn_mask=mask, scale=scale, enable_gqa=enable_gqa
    )[0]
)


@layer_row("_native_multi_head_attention", ignores=["embed_dim"])
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    """The batch comes first. Whatever its type, the mask hides the keys where it is not zero."""
    if query == key == value:
        parts = known_length(chunk(linear(query, in_weight, in_bias), 3, -1))
    else:
        layers = (known_length(chunk(each, 3)) for each in (in_weight, in_bias))
        parts = list(map(linear, (query, key, value), *layers))
    query, key, value = (transpose(unflatten(x, -1, [heads, -1]), 1, 2) for x in parts)
    if mask is not None and mask_type == PADDING_MASK:
        mask = unsqueeze(unsqueeze(mask, 1), 1)
    bias = bias_of(query, key, mask and ~mask, False)
    seen, weights, _ = attend(query, key, value, None, partial(biased_softmax, bias))
    result = linear(flatten(transpose(seen, 1, 2), 2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, mean(weights, 1) if averages_weights else weights


@layer_row("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    uses_gelu: bool,
    is_norm_first: bool,
    eps: Number,
    gain_1: Tensor,
    shift_1: Tensor,
    gain_2: Tensor,
    shift_2: Tensor,
    weight_1: Tensor,
    bias_1: Tensor,
    weight_2: Tensor,
    bias_2: Tensor,
    mask: Tensor | None,
    mask_type: int | None,
) -> Tensor:
    def self_attention(x: Tensor) -> Tensor:
        layers = in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, heads, *layers, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = linear(x, weight_1, bias_1)
        return linear(gelu(hidden) if uses_gelu else relu(hidden), weight_2, bias_2)

    for part, gain, shift in ((self_attention, gain_1, shift_1), (feed_forward, gain_2, shift_2)):
        if is_norm_first:
            x = x + part(layer_norm(x, [width], gain, shift, eps))
        else:
            x = layer_norm(x + part(x), [width], gain, shift, eps)
    return x


# This keeps nn.TransformerEncoder off nested tensors, and on the path that it takes in training.
row("_nested_tensor_from_mask_left_aligned", ignores=ALL)(lambda: False)
