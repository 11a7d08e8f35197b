"""At least one expression for each row of the ATen table. `aten` is `torch.ops.aten`."""

import math

import torch

torch.manual_seed(1)
OPERANDS = {
    "a": torch.randn(3, 4),
    "b": torch.randn(3, 4),
    "p": torch.rand(3, 4) * 0.9 + 0.05,
    "t": torch.randn(2, 3, 4),
    "v": torch.randn(4),
    "w": torch.randn(5, 4),
    "s": torch.tensor(1.5, dtype=torch.float64),
    "e": torch.tensor(
        [-2.5, -0.5, -0.0, 0.0, 1e-9, 0.5, 1.5, 2.5, 40, math.inf, -math.inf, math.nan]
    ),
    "i": torch.tensor([[7, -7, 0, 2**40], [-1, 3, 9, -8], [5, 5, -2, 1]]),
    "j": torch.tensor([2, -2, 3, -5], dtype=torch.int32),
    "k": torch.tensor([2, 0, 1]),
    "g": torch.tensor([[2, 0], [1, 3], [3, 0]]),
    "m": torch.tensor([[1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 1, 0]]).bool(),
    "n": 3,
    "d": -7,
    "r": 2.5,
    "y": True,
}


def each(template, words):
    return [template.replace("$", word) for word in words.split()]


def lines(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


ELEMENTWISE = [
    *each(
        "a $ b, a $ 2, 2 $ a, i $ j, j $ 2.5, a $ s, j $ s, a $ n, j $ r", "+ - * / < <= > >= == !="
    ),
    *each("torch.$(a, v), torch.$(i, j), torch.$(j, 3)", "remainder fmod floor_divide true_divide"),
    *each(
        "torch.$(a, b)", "subtract multiply divide less less_equal greater greater_equal not_equal"
    ),
    *each("torch.$(a, v)", "maximum minimum max min atan2 arctan2 hypot logaddexp rsub isclose"),
    *each("torch.$(i, j), torch.$(m, m[0])", "bitwise_and bitwise_or bitwise_xor"),
    *each("torch.$(a, m)", "logical_and logical_or logical_xor"),
    *each("torch.$(j, 2)", "bitwise_left_shift bitwise_right_shift"),
    *each("i $ j, m $ m[0], n $ d, y $ (n > 5)", "& | ^"),
    *each("j $ 2, n $ 2", "<< >>"),
    *each(
        "torch.$(e), torch.$(j)", "exp log sqrt rsqrt erf erfc sigmoid log1p expm1 log2 log10 exp2"
    ),
    *each(
        "torch.$(e), torch.$(j)", "reciprocal isnan isinf isfinite round floor ceil trunc sign sgn"
    ),
    *each("torch.$(e), torch.$(j)", "abs absolute neg negative square nan_to_num logical_not tanh"),
    *each("torch.$(p)", "sin cos tan sinh cosh asin acos atan asinh atanh logit frac"),
    *each("d $ n, n $ d, d $ r, r $ 2, d $ 2, 7 $ d, -7 $ 2", "+ - * / // % < == >="),
    *each("aten.$(r), aten.$(2.5), aten.$(n)", "sqrt exp log floor ceil round fabs"),
    *each("aten.$(p)", "arcsin arccos arctan arcsinh arctanh special_expit deg2rad rad2deg sinc"),
    *each("aten.$(e)", "isposinf isneginf signbit"),
    *each("aten.$(e, e.roll(3))", "fmax fmin xlogy heaviside"),
    *lines("""
    aten.floor(aten.log10(r * 400)), aten.floor(aten.log10(1000.0)), aten.atan2(r, -1.0)
    aten.arccosh(p + 1); aten.copysign(a, b), aten.copysign(j, -0.0); divmod(d, n), divmod(r, 2.0)
    torch.acosh(p + 1); torch.logit(p, 0.2); torch.round(a, decimals=1)
    torch.atan2(e, e.flip(0)[3])
    torch.add(a, b, alpha=2), torch.sub(i, j, alpha=3), torch.add(a, 1, 2)
    m + m[0], m * m[0], m * 2
    torch.div(i, j, rounding_mode="floor"), torch.div(i, j, rounding_mode="trunc")
    torch.div(a, v, rounding_mode="floor"), torch.div(a, v, rounding_mode="trunc")
    torch.floor_divide(torch.ones(1), 0.1), torch.floor_divide(a, 0.0), i % 3, a % -0.3
    a ** 2, a ** 3, p ** 0.5, p ** -1.5, 2 ** a, j ** 2, j ** 5, p ** b, j ** 2.0, n ** 2, r ** n
    ~m, ~i, not y, -n, -r, abs(d), abs(-r), max(n, d), min(n, r), max([n, d, 1]), aten.fmod(d, n)
    a.clamp(-0.5, 0.5), e.clamp(min=0.0), j.clamp(max=1.5), a.clip(b, b + 1), j.clamp(-n, n)
    a.clamp_min(0.1), a.clamp_max(v)
    torch.where(m, a, v), torch.where(m, i, 0.5), torch.where(m, 1.0, 0.0), torch.where(m, 1, 2)
    torch.lerp(a, b, 0.3), torch.lerp(a, b, p), torch.addcmul(a, b, p, value=2), a.addcdiv(b, p)
    torch.allclose(a, a + 1e-9), torch.allclose(a, b), torch.isclose(e, e, equal_nan=True)
    j.to(torch.uint8) + 250, j.to(torch.int8) * j.to(torch.uint8), j.half() + j, a.double() * a
    i + 2 ** 2, i * 2 + 4611686018427387904, j + torch.tensor(5), torch.tensor(5) + s
    """),
]

ACTIVATIONS = [
    *each(
        "aten.$(e)", "relu relu6 hardsigmoid selu celu elu leaky_relu hardtanh softplus log_sigmoid"
    ),
    *each("aten.$(a * 3)", "silu mish hardswish gelu hardshrink softshrink rrelu"),
    *each("aten.$(t, 1), aten.$(a, -1, torch.float64), aten.$(s, 0)", "softmax log_softmax"),
    *each("aten.$(t, 0, False)", "_softmax _log_softmax"),
    *each("aten.$(t, 0.5, False)", "dropout feature_dropout alpha_dropout feature_alpha_dropout"),
    *lines("""
    aten.gelu(a, approximate="tanh"); aten.softplus(a * 9, 2.0, 3.0); aten.threshold(a, 0.1, 20.0)
    aten.glu(t, -1); aten.prelu(t, v[:3]), aten.prelu(v, v[:1]); aten.native_dropout(e, 0.5, False)
    """),
]

REDUCTIONS = [
    *each("t.$(), t.$(1), t.$(-1, True), m.$(0), s.$()", "sum prod all any"),
    *each("t.$(), t.$([0, 2]), t.$(-1, True)", "sum mean amax amin"),
    *each("t.$(), t.$(1), t.$(-1, True), i.$(1), e.$(0)", "max min argmax argmin median"),
    *each("torch.$(t), torch.$(t, [1], False, True)", "var std var_mean std_mean"),
    *each("torch.$(t, [0, 2], correction=2)", "var std"),
    *each("t.$(1), j.$(0), m.$(-1), s.$(0)", "cumsum cumprod"),
    *each("aten.norm(t, $, [1], True)", "0 1 2 3.5 float('inf') -float('inf')"),
    *lines("""
    e[:9].nansum(), (a / m * m).nansum(1), (a / m * m).nanmean(1), torch.aminmax(t, dim=1)
    t.kthvalue(n), t.kthvalue(1, 0, True); t.sort(1, y), a.var(y), aten.isin(i, j, invert=y)
    j.sum(), j.sum(dtype=torch.float32), m.count_nonzero(), a.count_nonzero(1), j.byte().any()
    aten.norm(t), aten.frobenius_norm(t, [1, 2]), aten.linalg_vector_norm(t, 1, [0])
    aten.linalg_norm(a), aten.linalg_norm(a, 1, [1]), aten.linalg_norm(a, "fro")
    aten.dist(a, b), aten.pairwise_distance(a, b), aten.cdist(a, w), aten.cosine_similarity(a, b)
    t.logsumexp([1]), t.logsumexp([0, 2], True), (a - float("inf")).logsumexp([1])
    torch.equal(a, a), torch.equal(a, b), torch.equal(a, v), torch.equal(a, w)
    t.topk(2), t.topk(n, 1, False), a.topk(0), t.sort(1), t.sort(-1, True), a.argsort()
    i.sort(stable=True, dim=1, descending=True), i.argsort(stable=True, dim=1)
    torch.searchsorted(v.sort()[0], a), torch.searchsorted(k.sort()[0], j, right=True)
    torch.bucketize(a, v.sort()[0], out_int32=True); m.nonzero(), torch.argwhere(i)
    """),
]

SHAPES = [
    *each("aten.$(t, [4, -1])", "view reshape _unsafe_view"),
    *each("aten.$(t, 0, 2)", "transpose swapaxes swapdims movedim moveaxis"),
    *each("aten.$(a)", "t numpy_T matrix_H mT mH adjoint ravel flipud fliplr"),
    *each("aten.$(s), aten.$(v)", "atleast_1d atleast_2d"),
    *each("aten.$(a, [2, 3, 4])", "expand broadcast_to"),
    *lines("""
    t.size(), t.size(-1), len(t), t.dim(), t.numel(), t.shape[1:], aten.sym_size(t, 0)
    aten.sym_numel(t); t.view(t.size(0), -1); t.view(-1, t.size(2)); t.reshape(n, -1, 2)
    t.view(t.size(0) * t.size(1), 2, t.size(2) // 2); t.view(t.size(1), t.size(0), t.size(2))
    a[:0].reshape(4, 0); a[:0].flatten(); t[:, :0].flatten(0, 1); s.flatten(); s.view(1, 1)
    t.view_as(t.flatten()); t.transpose(0, 1).reshape_as(t); t.flatten(1); t.flatten(0, -2)
    t.unflatten(2, [2, -1]); t.unsqueeze(-1); t.unsqueeze(1).squeeze(1); t[:1].squeeze(0)
    a.unsqueeze(0).squeeze(); t.unsqueeze(0).squeeze([0]); t.permute(2, 0, -2); v.t()
    t.movedim([0, 1], [2, 0]); a.unsqueeze(1).expand(-1, n, -1); v.expand_as(t)
    torch.broadcast_tensors([v, t, a[:, :1]]); a.repeat(2, 1, n); v.repeat(1); t.tile([2])
    a.repeat_interleave(2, 1); a.repeat_interleave(n); a.repeat_interleave(n, 0); t.flip(0, -1)
    torch.pixel_shuffle(t.permute(2, 0, 1), 2)
    """),
]

CREATION = [
    *each(
        "torch.$(2, n), torch.$([2], dtype=torch.int32), torch.$_like(j), j.new_$([n])",
        "zeros ones",
    ),
    *each("aten.$(a)", "clone contiguous detach alias lift_fresh lift_fresh_copy alias_copy cpu"),
    *each("aten.$(a)", "detach_copy resolve_conj resolve_neg positive conj real zero triu tril"),
    *lines("""
    torch.empty(2, n).fill_(1), torch.empty_like(a).zero_(), j.new_empty([2]).fill_(s)
    torch.full([2, n], r), torch.full([2], 7), torch.full([2], True), torch.full([], 0.1)
    torch.full_like(j, 2.9), a.new_full([1], n), torch.scalar_tensor(n), a.data
    torch.tensor([[1, 2], [n, d]]), torch.tensor([r, 1.0]), torch.tensor(y), torch.tensor(r)
    torch.as_tensor(a); torch.as_tensor([1, 2], dtype=torch.float64)
    torch.arange(n), torch.arange(2, 9, n), torch.arange(0, 1, 0.25), torch.arange(n, d, -2)
    torch.arange(r), torch.arange(a.size(0), dtype=torch.float32, device=a.device), torch.arange(0)
    torch.linspace(-1, r, 5), torch.linspace(0, 1, 1), torch.eye(n), torch.eye(2, 3)
    torch.hann_window(n + 4), torch.hann_window(1), torch.hamming_window(6, False)
    t.triu(1), m.tril(-1), i.tril(n); aten.meshgrid([v, v[:2]], indexing="xy")
    aten.meshgrid([k, k[:2], k]); aten.copy(a, j)
    aten._to_copy(a, dtype=torch.int64); a.to(torch.float32); a.to(torch.float32, False, True)
    a.to(j), a.long(), e.to(torch.bool), m.float(), a.to(a.device)
    a.to("cpu", torch.float64), a.to(s.dtype)
    a.type_as(b); a.type_as(j); a.to(dtype=torch.int32, device=a.device); a.float()
    s.item(), k[0].item(), int(s), float(k[:1]), bool(a[0, 0]), int(-r), float(n), bool(n), int(y)
    aten._local_scalar_dense(s), aten.is_nonzero(s)
    a + torch.zeros(1).fill_(aten.ScalarImplicit(s))
    aten.IntImplicit(k[0]), aten.FloatImplicit(s), torch.ops.prim.NumToTensor(n) * 2
    """),
]

INDEXING = lines("""
    t[1]; t[-1, -2]; t[:, n - 1]; t[..., -n]; t[None, 0]; t[:, 1:]; t[..., ::2]; t[:, -n:-1]; a[:]
    t[..., d:n]; t[5:]; t[:, 2:1]; a[:, ::n]; t.narrow(1, -2, 2); t.narrow(2, 1, n); a[k[0]]
    a[k]; a[:, g]; t[:, k, k]; t[k[1:], :, k[1:]]; t[:, k.unsqueeze(1), g]; a[-k]; a[m]; t[:, m]
    a[m[:, 0]]; a[m[:, 0], k[:2]]; a[[0, 2]]; aten._unsafe_index(a, [k]); a.take(-g)
    torch.embedding(w, g); t.index_select(1, k); t.index_select(-1, k[0]); a.gather(1, g)
    a.gather(0, k.unsqueeze(0)); a.take_along_dim(g[:1], 1); a.take_along_dim(g)
    a.scatter(1, g, b); a.scatter(1, g, 2.0); a.scatter_add(1, g * 0, b)
    a.scatter(1, g, 2.0, reduce="multiply")
    a.scatter_reduce(1, g * 0, b, "amax", include_self=False)
    a.scatter_reduce(1, g * 0, b, "prod"); a.scatter_reduce(1, g * 0, b, "sum", include_self=False)
    a.index_put([k], v); a.index_put([k * 0, k], v[:3], True); a.index_put([m], v[0])
    a.index_put([m], a[m] * 2); aten._unsafe_index_put(a, [k], b); a.clone().index_put_([k], b)
    a.index_copy(0, k, b); a.index_add(1, k * 0, b[:, :3], alpha=2); a.index_fill(1, k - 1, 5)
    a.masked_fill(m, float("-inf")); i.masked_fill(m[0], k[0]); a.masked_select(m[0])
    a.masked_scatter(m, w); torch.where(m); aten.nonzero_numpy(i); aten.one_hot(g, 5)
    aten.one_hot(k); t.select_scatter(a, 0, -1); t.select_scatter(t[:, 0] * 2, 1, n - 1)
    a.slice_scatter(b[:, :2], 1, 1, 3); a.slice_scatter(b[:, :2], 1, 0, None, 2)
    a.slice_scatter(b[:, :1], 1, n); a.diagonal(); t.diagonal(1, 2, 1); a.diagonal(-1); a.diag(1)
    v.diag(); a.diag_embed(); a.trace(); t.unfold(2, 2, 1); t.unfold(1, 2, n); t.roll(1, 2)
    t.roll([-1, n], [1, 2]); a.roll(d); a.diff(); t.diff(2, 1)
    """)

JOINING = [
    *each("torch.$([a, i, b], -1)", "cat concat concatenate stack"),
    *each("torch.$([v, v]), torch.$([a, b])", "vstack row_stack hstack"),
    *each("aten.$(t, 3, 2)", "split unsafe_split chunk unsafe_chunk tensor_split"),
    *each("aten.$(t, [1, n], -1)", "split split_with_sizes unsafe_split_with_sizes tensor_split"),
    *lines("""
    torch.cat([torch.zeros(0), a, w]); torch.cat([a]); torch.stack([s, s]); t.unbind(1)
    t.unbind(1)[-1]; t.chunk(2, 1)[1]; t.chunk(n, 2); t.split(n); a[:0].chunk(2)
    torch.stack(t.unbind(2), 1); torch.cat(t.unbind(0), 1); torch.cat(t.split(1, 1), 1)
    torch.cat(t.split(n, 2), 2); torch.vstack(a.unbind(0))
    """),
]

PRODUCTS = [
    *each("aten.$(a, w.t())", "matmul mm linalg_matmul"),
    *each("aten.$(v, v)", "matmul dot vdot outer ger"),
    *each("torch.einsum('$', [t, w])", "bij,kj->bik bij,kj ...j,kj->k ...j,kj->k... bij,kl->il"),
    *lines("""
    aten.linear(t, w, w[:, 0]), aten.linear(v, w), aten.linear(a, v); t @ v, v @ w.t(), v[:3] @ t
    t @ w.t(), a.t() @ t, t.unsqueeze(1) @ t.mT, i[1:] @ i[1:].t(); torch.mv(a, v); t.bmm(t.mT)
    torch.addmm(w[:, 0], a, w.t(), beta=2, alpha=3), torch.addmv(v[:3], a, v)
    torch.baddbmm(e[-1], t, t.mT, beta=0); aten.bilinear(a[:, :3], b, t, v[:2])
    aten.tensordot(t, a, [2, 1], [1, 0]); torch.einsum("ii->i", [a[:, :3]])
    torch.inner(t, w); torch.cross(a, b, 0), aten.linalg_cross(a[:, 1:], b[:, 1:])
    torch.matrix_power(t[..., 1:], n), aten.linalg_matrix_power(a[:, 1:], 0)
    torch.linalg.solve(a[:, :3], b), torch.linalg.solve(a[:, :3], t[..., :3], left=False)
    torch.linalg.solve(a[:, :3], v[:3]), torch.linalg.solve(t[..., :3], t[..., 3])
    torch.linalg.inv(t[..., :3]), torch.inverse(a[:, :3])
    torch.linalg.cholesky(a @ a.t()), torch.linalg.cholesky((t @ t.mT).triu(), upper=True)
    torch.einsum("ij->ji", [a]); torch.einsum("bij,bkj,k->bi", [t, t, v[:3]])
    torch.einsum("...j,...j->...", [t, a]); torch.einsum("ij,ij->", [a, b])
    """),
]

QUERIES = [
    *each("a.$", "is_cuda is_cpu is_mps is_xpu is_meta is_nested is_quantized is_sparse is_mkldnn"),
    *lines("""
    a.is_sparse_csr, a.requires_grad, a.is_complex(), a.is_contiguous(), a.is_signed(), a.layout
    a.is_floating_point(), j.is_floating_point(), a.dtype, m.dtype, j.dtype == torch.int32
    a.device.type == "cpu", a.device == torch.device("cpu")
    torch.is_grad_enabled(), torch.is_autocast_enabled(), torch.is_autocast_cpu_enabled()
    torch.device(a.device.type) == a.device; aten.warn("", 2)
    aten.has_torch_function(a); a.clone().requires_grad_(False)
    [x for x in range(d, n, 4)], [x for x in range(n, d, -n)], len([x for x in range(n, 0)])
    """),
]

RAGGED = lines("""
    aten.repeat_interleave(k); a.repeat_interleave(k, 0); a.repeat_interleave(k[:1])
    aten.unique_consecutive(i, True, True); aten.unique_consecutive(k[:0])
    aten._unique2(g, True, True, True)
    aten.bincount(g.flatten()); aten.bincount(k, v[:3], 5)
    aten.isin(i, j), aten.isin(i, 5, invert=True)
    aten.pad_sequence([a, w], True, 2.0); aten._pack_padded_sequence(t[:, :2], k[::2] + 0, False)
    aten._pad_packed_sequence(a, k[::2] + 0, True, 1.0, 4)
    """) + [
    *each(
        "aten.$(w, g.flatten(), k.sort()[0] * 2, False, 1)[0]",
        "embedding_bag _embedding_bag _embedding_bag_forward_only",
    ),
    *each(
        "aten.embedding_bag(w, g.flatten(), k.sort()[0], False, $, False, None, False, 2)[0]",
        "0 1 2",
    ),
]

LOSSES = [
    *each("aten.$(a, b, 0), aten.$(a, b, 1), aten.$(a, b, 2)", "mse_loss l1_loss"),
    *each("aten.$(a, b, 0, 0.7), aten.$(a, b)", "huber_loss smooth_l1_loss"),
    *each("aten.$(a, k), aten.$(a, k, v, 0, 1), aten.$(a, k, v, 1, 2)", "nll_loss nll_loss_nd"),
    *lines("""
    aten.cross_entropy_loss(a, k), aten.cross_entropy_loss(t.permute(1, 2, 0), g, v, 0, 1)
    aten.kl_div(a, p * m, 0), aten.kl_div(a, b, log_target=True)
    aten.binary_cross_entropy(p * m, p.flip(0), v, 0), aten.binary_cross_entropy(p, m.float())
    aten.binary_cross_entropy_with_logits(a, p, v, b, 0)
    aten.binary_cross_entropy_with_logits(a, p)
    """),
]

RUNNING = each(
    "torch.$(t, 1), torch.$(e.flip(0)[2:], 0), torch.$(a.round(), -1)", "cummax cummin logcumsumexp"
)

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
RECURRENT = [
    call.format(
        kind=kind, w=f"w[:4].repeat({gates}, 1)", h="[$, $]" if gates == 4 else "$"
    ).replace("$", h)
    for kind, gates in GATES.items()
    for call, h in [
        ("aten.{kind}_cell(a, {h}, {w}, -{w})", "b"),
        ("aten.{kind}(t, {h}, [{w}, -{w}], False, 1, 0.0, False, False, False)", "b[None]"),
        (
            "aten.{kind}(a, k[::2] + 0, {h}, [{w}, -{w}], False, 1, 0.0, False, False)",
            "b[None, :2]",
        ),
    ]
]

# TorchScript rewrites or drops these, so only torch.export reaches their rows.
EXPORTED = [
    *each("aten.$(a, p)", "subtract rsub divide true_divide multiply arctan2 clip"),
    *each("aten.$(a, p)", "less less_equal not_equal greater greater_equal"),
    *each(
        "aten.$(p)", "negative absolute arcsin arccos arctan arcsinh arctanh special_expit adjoint"
    ),
    *each("aten.$(t, 0, 2)", "swapaxes swapdims moveaxis"),
    *each("aten.$([a, b])", "concat concatenate row_stack"),
    *lines("""
    aten.arccosh(p + 1); aten.linalg_matmul(a, v); aten.ger(v, v); aten.matrix_power(a[:, 1:], 3)
    a.view(torch.int32); aten._assert_async(p[0, 0], "no")
    aten._assert_scalar(p.sum().item() > 0, "no")
    """),
]

# Only test_opinfo.py takes the next two. It evaluates them eagerly, in each element type.
LAYERS = [
    *each("aten.$_copy(t, 0, 1)", "select transpose slice diagonal"),
    *each("aten.$(t[None], [2, 3])", "_adaptive_avg_pool2d"),
    *each("aten.$(t[None], [1, 2, 3])", "_adaptive_avg_pool3d"),
    *each("aten._weight_norm(a, p[:, :1], 0), aten._weight_norm(t, p[:1, :1], $)", "-1"),
    *lines("""
    aten._native_batch_norm_legit(t, v[:3], None, True, 0.1, 0.01)
    aten._native_batch_norm_legit_no_training(t, v[:3], None, v[1:], p[0, :3], 0.1, 0.01)
    aten._weight_norm_interface(a, p[:1], 1); aten.norm_except_dim(t, 2, 1)
    aten._fused_rms_norm(t * 300, [4], v, None); aten.layer_norm(t * 300, [4], v.float(), v.float())
    aten._convolution(t, w[:, :3, None], None, [1], [0], [1], False, [0], 1, *[False] * 4)
    aten.view(a, a.dtype); aten.split_copy(t, 2); F.pad(t[None, None], [1] * 6, "reflect")
    aten._native_batch_norm_legit(t, None, None, v[:3], p[0, :3], False, 0.1, 0.01)
    aten.sym_constrain_range(3, min=1, max=5)
    aten.sym_constrain_range_for_size(3, min=1, max=5)
    aten._assert_tensor_metadata(a, None, None, a.dtype)
    aten._nested_tensor_from_mask_left_aligned(t, m[::2, 1:])
    aten._native_multi_head_attention(t, t, t, 4, 2, a.repeat(4, 1), b.flatten(), w[:4], v)
    """),
    "aten._transformer_encoder_layer_fwd(t, 4, 2, a.repeat(4, 1), b.flatten(), w[:4], v, True, "
    "False, 1e-5, v, v, v, v, w[1:], v, w[:4], v)",
    *(
        f"F.interpolate(a.view(12, 1).repeat(1, 1, 1, {width}), None, {scale}, {mode!r})"
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
        for scale in (1.07, 2.08)
        for width in (12, 130)
    ),
]
# Numbers that the element type cannot hold, sums that overflow it, and operands of mixed types.
EXTREMES = [
    *each("a $ 300, a $ -129, a $ 2**40, a $ 1e5, a $ 1e-9, a $ 0.1", "+ - * / // % < <= == != >"),
    *each("a $ torch.tensor(1e5), torch.tensor(1e5) $ a, a $ torch.tensor(300)", "+ * / < =="),
    *each("300 $ a, 1e5 $ a, (a * 0 + 1000) $ 1000.1", "- / // % **"),
    *each("a $ 9, a $ 70, a $ -1, a $ b", "<< >> **"),
    *each("a.clamp($)", "0,255 -200,100 0,2**40 None,300 -300 0.5,1e5 b,a"),
    *each("F.hardtanh(a, $)", "0,255 -0.5,1.5 -300,3"),
    *each("(t * 100).$()", "norm std var mean sum square softmax(0).max logsumexp(1).max"),
    *each("(e * $).erfc(), (e * $).log1p(), (e * $).expm1(), F.softplus(e * $)", "1e-3 3 8"),
    *each("F.$(e * 8)", "silu mish logsigmoid elu celu softshrink hardswish gelu hardshrink"),
    *each("torch.$(a, j.byte() + 200, alpha=2), torch.$(j.byte(), a, alpha=3)", "add sub rsub"),
    *each("torch.$(a, j.byte() + 200, j.byte() + 100)", "addcmul addcdiv"),
    *each("torch.$(e[:, None], e)", "atan2 hypot logaddexp xlogy copysign floor_divide remainder"),
    *each("F.$(a * 200, b.float() * 200)", "mse_loss l1_loss smooth_l1_loss pairwise_distance"),
    *lines("""
    (2 ** torch.arange(40)).log2().long(), (10 ** torch.arange(7.0)).to(a.dtype).log10().long()
    torch.lerp(a * 1e4, b, 1.0); torch.cat([torch.empty(0), a])
    torch.cosine_similarity(a[:, :1], b)
    F.scaled_dot_product_attention(t * 200, t * 200, t); torch.linspace(0, 15, 12, dtype=a.dtype)
    torch.einsum("ij,jk->ik", a[:, :1] / 1, b / 1); torch.tensordot(a, b[:1], ([1], [1]))
    a[:0].cummax(0)
    torch.addmm(a[:, :3] * 100, a * 200, b.t() * 200, alpha=1e-3); a.sum(dtype=torch.float16)
    torch.isclose(i, i + 1, rtol=0), a.isclose(b, atol=1)
    torch.full([2], 0.1), torch.arange(0.5, 3)
    torch.add(1.5, 2), torch.div(1, 2); v.unique_consecutive(dim=0)
    (a * 99).byte(), (a * 99).char()
    torch.arange(-0.9, 5, 2.5, dtype=a.dtype); torch.tensor([0.1]) + a; torch.isin(a, 300)
    torch.bucketize(a, v.sort()[0]); torch.where(m, a, 0.1)
    torch.tensordot(a, b[:, :1], ([1], [1])); torch.inner(a, b); a.nan_to_num(1.0)
    a.round(decimals=3)
    """),
]

Z, W = "torch.complex(a,b)", "torch.polar(p,v)"
COMPLEX = [
    *each(
        "torch.view_as_real($)",
        f"{Z}*{W} {Z}/{W} a/{W} {Z}/p {Z}-{W} a-{W} {Z}+v {Z}*2.5 a*1j (-2j*3.5*a).exp() {Z}/2j "
        f"{Z}.conj()*1 -{Z} {Z}.exp() {Z}@{W}.t() {Z}[1:,::2] {Z}[k] {Z}.sum(0) "
        f"torch.cat([a,{Z},{W}]) {Z}.split([1,2])[1].flatten().contiguous() "
        "torch.view_as_complex(t.view(-1,2))",
    ),
    *lines(f"""
        {Z}.abs(), {Z}.angle(), {Z}.real, {Z}.imag; e.angle(), j.angle()
        {Z}.size(1), {Z}.dim(), {Z}.is_complex(), a.is_complex()
    """),
]

FOURIER = [
    *each(
        f"torch.view_as_real(torch.fft.$({Z})), torch.fft.$(t, 5, 1, 'ortho').imag * 1,"
        "torch.fft.$(j, n, norm='forward').imag * 1",
        "fft ifft",
    ),
    *lines(f"""
        torch.view_as_real(torch.fft.rfft(t)); torch.fft.rfft(t, 7, 0, 'ortho').abs()
        torch.fft.irfft({Z}); torch.fft.irfft({Z}, 5, 0, 'forward'); torch.fft.irfft({Z}, n)
        aten.stft(t.flatten(), 8, return_complex=False)
        aten.stft(t.flatten(), 8, 3, None, None, True, 'reflect', True, None, False)
        torch.view_as_real(aten.stft(t.view(2, 12), 7, 2, 4, v, True, False, True))
        torch.view_as_real(aten.stft({Z}, n, 1, return_complex=True))
        torch.istft({Z}, 4, 2); torch.istft({Z}, 5, 2, 4, p[0], True, True, None, 7)
        torch.istft({Z}, 4, 2, length=11)
        torch.istft(torch.complex(t, t * t), 3, 1, None, None, False, False, False)
    """),
]

SAMPLING = lines("""
    aten.im2col(t, [2, 2], [1, 2], [1, 0], [2, 1])
    aten.im2col(t[None], [1, 3], [1, 1], [0, 2], [1, 2])
    aten.col2im(a, [2, 4], [1, 3], [1, 1], [0, 0], [1, 1])
    aten.col2im(t, [n, 4], [1, 3], [1, 2], [0, 1], [2, 1])
    aten.grid_sampler(t[None], t.view(1, 3, 4, 2), 0, 0, False)
    aten.grid_sampler_2d(t[None], t.view(1, 3, 4, 2), 2, 2, True)
    aten.grid_sampler_3d(t[None, None], t.view(1, 2, 2, 2, 3), 1, 1, False)
""")

FAMILIES = {
    "elementwise": ELEMENTWISE,
    "activation": ACTIVATIONS,
    "reduce": REDUCTIONS,
    "shape": SHAPES,
    "create": CREATION,
    "index": INDEXING,
    "join": JOINING,
    "product": PRODUCTS,
    "ragged": RAGGED,
    "loss": LOSSES,
    "running": RUNNING,
    "recurrent": RECURRENT,
    "query": QUERIES,
    "complex": COMPLEX,
    "fourier": FOURIER,
    "sample": SAMPLING,
}
