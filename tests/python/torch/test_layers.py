"""Attention, windows, padding, interpolation and normalisation against PyTorch, by each route."""

import baton
import torch
import torch.nn.functional as F
from comparing import Comparing
from torch import nn
from torch.jit._script import script

torch.manual_seed(2)
OPERANDS = {
    "a": torch.randn(2, 4, 9),
    "b": torch.randn(2, 4, 7, 6),
    "c": torch.randn(1, 4, 5, 4, 3),
    "q": torch.randn(2, 4, 3, 8),
    "k": torch.randn(2, 4, 5, 8),
    "m": torch.tensor([[1, 0, 0, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1]]).bool(),
}
WEIGHTS = {
    "u": torch.randn(4, 2, 3),
    "w": torch.randn(4, 4, 3, 2),
    "z": torch.randn(4, 4, 2, 2, 2),
    "g": torch.rand(4) + 0.5,
    "h": torch.randn(4),
    "l": torch.randn(7, 6),
}
NOTHING = "None, None"
FAMILIES = {
    "attention": [
        "F.scaled_dot_product_attention(q, k, k + 1)",
        "F.scaled_dot_product_attention(q, k, k, m)",
        "F.scaled_dot_product_attention(q, k, k, m.float() * 3, scale=0.2)",
        "F.scaled_dot_product_attention(q[0], k[0], k[1], is_causal=True)",
        "F.scaled_dot_product_attention(q, k[:, :2], k[:, 2:], enable_gqa=True)",
        "aten._scaled_dot_product_flash_attention_for_cpu(q, k, k, 0.0, True)",
        "aten._safe_softmax(m.float().log(), 1)",
    ],
    "convolutions": [
        "F.conv1d(a, u, h, 2, 1, 2, 2)",
        "F.conv1d(a[0], u, None, 1, 'same', 2, 2)",
        "F.conv2d(b, w, h, [2, 1], [1, 0])",
        "F.conv2d(b, w, None, [1, 1], 'same')",
        "F.conv2d(b, w, None, [1, 1], 'valid')",
        "F.conv2d(b, w[:, :1], h, 1, 1, 1, 4)",
        "F.conv3d(c, z, h, 1, 1)",
        "F.conv_transpose1d(a, u, h, 2, 1, 1, 2, 2)",
        "F.conv_transpose2d(b, w, h, [2, 3], [1, 0], [0, 2])",
        "F.conv_transpose3d(c[0], z, None, 2)",
        "torch.convolution(b, w, h, [2], [1], [1], True, [1], 1)",
    ],
    "pools": [
        "F.max_pool1d(a, 2)",
        "F.max_pool1d_with_indices(a[0], 3, 2, 1, 2)",
        "F.max_pool2d(b, [3, 2], [2, 2], [1, 1], 1, True)",
        "F.max_pool2d_with_indices(b, 2, 2, 0, 1, True)",
        "F.max_pool3d(c, 2)",
        "F.max_pool3d_with_indices(c, 2, 1)",
        "F.avg_pool1d(a, 4, 3, 1, True, True)",
        "F.avg_pool2d(b, 3, 2, 1, True, False)",
        "F.avg_pool2d(b, 3, 2, 1, True, True)",
        "F.avg_pool2d(b[0], 3, 2, 1, False, False, 5)",
        "F.avg_pool3d(c, 2)",
        "F.adaptive_avg_pool1d(a, 4)",
        "F.adaptive_avg_pool2d(b, 1)",
        "F.adaptive_avg_pool2d(b, [b.size(2), 1])",
        "F.adaptive_avg_pool2d(b[0], [3, 8])",
        "F.adaptive_avg_pool3d(c, [2, 3, 1])",
        "torch.adaptive_max_pool1d(a, [4])",
        "aten.adaptive_max_pool2d(b, [3, 4])",
        "aten.adaptive_max_pool3d(c, [1, 1, 1])",
    ],
    "padding": [
        "F.pad(b, [1, 2, 0, -1], 'constant', 1.5)",
        "F.pad(m, [1, 0])",
        "F.pad(a, [0, a.size(0), 1, 0])",
        *(
            f"F.pad({x}, {[2, 1, 0, 2, 1, 1][: 2 * count]}, '{mode}')"
            for mode in ("reflect", "replicate", "circular")
            for count, x in enumerate("abc", 1)
        ),
        *(
            f"aten.{kind}_pad{count}d({x}, {[2, -1, 0, 2, 1, 1][: 2 * count]})"
            for kind in ("reflection", "replication")
            for count, x in enumerate("abc", 1)
        ),
    ],
    "interpolation": [
        *(
            f"F.interpolate({x}, {size}, mode='{mode}'{corners})"
            for x, smooth in (
                ("a", ["linear"]),
                ("b", ["bilinear", "bicubic"]),
                ("c", ["trilinear"]),
            )
            for size in ("5", "scale_factor=2.3")
            for mode, corners in [
                ("nearest", ""),
                ("nearest-exact", ""),
                *((m, "") for m in smooth),
            ]
        ),
        "F.interpolate(b, [1, 11], mode='bilinear', align_corners=True)",
        "F.interpolate(b, [9, 4], mode='bicubic', align_corners=True)",
        "F.interpolate(a, scale_factor=1.1, mode='linear')",
        "F.interpolate(a, [a.size(2) * 2])",
        "F.interpolate(b, [3, 4], mode='area')",
        "aten.upsample_nearest2d(b, [14, 9], 2.0, 1.5)",
    ],
    "normalisation": [
        "F.layer_norm(b, [7, 6], l, l + 1, 0.1)",
        "F.layer_norm(b, [6], l[0], l[1])",
        "F.layer_norm(a, [9])",
        "torch.native_layer_norm(b, [6], l[0], None, 0.1)",
        "torch.rms_norm(b, [7, 6], l)",
        "aten._fused_rms_norm(a, [9], None, 0.5)",
        "F.batch_norm(b, h, g, g + 1, h * 2)",
        "F.batch_norm(a[..., 0], h, g)",
        f"F.batch_norm(a, {NOTHING}, g, h, True)",
        f"torch.native_batch_norm(a, g, h, {NOTHING}, True, 0.1, 0.2)",
        "aten._native_batch_norm_legit(a, g, h, True, 0.1, 0.2)",
        "aten._native_batch_norm_legit_no_training(a, g, h, h, g, 0.1, 0.2)[0]",
        f"F.instance_norm(b, {NOTHING}, g, h)",
        f"F.instance_norm(a, h, g, {NOTHING}, False)",
        "F.group_norm(b, 2, g, h)",
        "F.group_norm(a[..., 0], 1)",
        "torch.native_group_norm(a, g, None, 2, 4, 9, 2, 0.1)",
        "torch._weight_norm(w, g.view(4, 1, 1, 1), 0)",
        "aten._weight_norm_interface(u, g[:3].view(1, 1, 3), 2)",
        "torch.norm_except_dim(a, 2, -1)",
    ],
    "functional": [
        "aten.view_copy(a, [-1, 3])",
        "aten.permute_copy(a, [2, 0, 1])",
        "aten.transpose_copy(a, 0, 2)",
        "aten.t_copy(m)",
        "aten._cdist_forward(a, a[:, :3] + 1, 1.0, None)",
        "aten.expand_copy(g, [2, 4])",
        "aten.squeeze_copy(c, 0)",
        "aten.unsqueeze_copy(a, 1)",
        "aten.select_copy(a, 1, 2)",
        "aten.slice_copy(a, 2, 1, 8, 3)",
        "aten.narrow_copy(a, 2, 1, 3)",
        "aten.diagonal_copy(b, 1, 2, 3)",
        "aten.unfold_copy(a, 2, 3, 2)",
        "aten.unbind_copy(a, 1)",
        "aten.split_copy(a, 4, 2)",
        "aten.split_with_sizes_copy(a, [2, 7], 2)",
        "torch.diagonal_scatter(b, a[..., :5], 1, 2, 3)",
        "torch.empty_strided([2, 3], [1, 2]).fill_(2) + g[0]",
    ],
}
EVERYTHING = OPERANDS | WEIGHTS


class Expressions(nn.Module):
    """Many at once, since each export takes a while."""

    def __init__(self, expressions):
        super().__init__()
        self.expressions = expressions

    def forward(self, *tensors):
        names = dict(zip(EVERYTHING, tensors, strict=True))
        names |= {"F": F, "torch": torch, "aten": torch.ops.aten}
        return tuple(eval(expression, names) for expression in self.expressions)


class Rows(Comparing):
    def test_torchscript_with_sizes_that_are_fixed_and_that_vary(self):
        arguments = tuple(EVERYTHING.values())
        varying = {n: range(x.dim()) for n, x in enumerate(OPERANDS.values())}
        for expression in (each for family in FAMILIES.values() for each in family):
            text = expression.replace("aten.", "torch.ops.aten.")
            function = torch.jit.CompilationUnit(
                f"def f({', '.join(EVERYTHING)}): return {text}\n"
            ).f
            for dynamic in (None, varying):
                with self.subTest(expression, varies=bool(dynamic)):
                    self.agrees(function, arguments, dynamic=dynamic)

    def test_export_before_and_after_decomposition(self):
        arguments = tuple(EVERYTHING.values())
        for family, expressions in FAMILIES.items():
            module = Expressions(expressions)
            exported = torch.export.export(module, arguments)
            for program in (exported, exported.run_decompositions()):
                with self.subTest(family, is_core=program is not exported):
                    results = [
                        each(*arguments) for each in (baton.from_torch(program), program.module())
                    ]
                    for expression, got, wanted in zip(expressions, *results, strict=True):
                        with self.subTest(expression):
                            self.assert_same(got, wanted)


class Attending(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, **options)

    def forward(self, x, memory, hidden):
        own = self.attention(x, x, x, average_attn_weights=False)
        masked = self.attention(memory, memory, memory, key_padding_mask=hidden)
        return own, masked, self.attention(x, memory, memory, need_weights=False)[0]


class Masked(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        later = torch.ones(x.size(1), x.size(1), dtype=torch.bool).triu(1)
        padding = (torch.arange(x.size(1)) % 3 == 1).expand(x.size(0), -1)
        return (
            self.layer(x),
            self.layer(x, later, is_causal=False),
            self.layer(x, src_key_padding_mask=padding),
        )


def encoder_layer(**options):
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)


class Layers(Comparing):
    def by_each_route(self, module, inputs, axis, lengths=(1, 2, 12)):
        for tensor in module.state_dict().values():
            tensor += (torch.rand(tensor.shape) / 4).to(tensor.dtype)
        self.agrees_at_lengths(script(module.eval()), inputs, lengths, axis)
        # TorchScript cannot compile a lambda.
        self.agrees_at_lengths(lambda *tensors: module(*tensors), inputs, lengths, axis)

    def test_multi_head_attention(self):
        hidden = torch.tensor([[0, 0, 1], [0, 1, 0], [0, 0, 0]]).bool()
        memory = torch.randn(3, 3, 8)
        module = Attending(batch_first=True)
        self.by_each_route(module, lambda n: (torch.randn(3, n, 8), memory, hidden), 1)
        module = Attending(add_bias_kv=True, add_zero_attn=True)
        self.by_each_route(module, lambda n: (torch.randn(n, 3, 8), memory, hidden), 0)

    def test_encoders(self):
        stack = nn.TransformerEncoder(encoder_layer(), 2, nn.LayerNorm(8))
        for layer in (encoder_layer(norm_first=True, activation="gelu"), stack):
            self.by_each_route(Masked(layer), lambda n: (torch.randn(2, n, 8),), 1, (1, 12))

    def test_decoder(self):
        decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 16), 1)
        self.by_each_route(decoder, lambda n: (torch.randn(n, 2, 8), torch.randn(4, 2, 8)), 0)

    def test_sound(self):
        module = nn.Sequential(
            nn.Conv1d(2, 4, 3, padding=1, padding_mode="replicate"),
            nn.BatchNorm1d(4),
            nn.MaxPool1d(2, ceil_mode=True),
            nn.ConvTranspose1d(4, 4, 4, 2, 1),
            nn.InstanceNorm1d(4, affine=True),
            nn.Upsample(scale_factor=2.0, mode="linear"),
            nn.ConstantPad1d((2, 0), 0.5),
        )
        self.by_each_route(module, lambda n: (torch.randn(1, 2, n + 3),), 2)

    def test_images(self):
        module = nn.Sequential(
            nn.Conv2d(2, 4, 3, 2, 1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.Conv2d(4, 4, 3, padding="same", groups=2),
            nn.GroupNorm(2, 4),
            nn.Upsample(scale_factor=2.0),
            nn.AvgPool2d(2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.RMSNorm(4),
        )
        self.by_each_route(module, lambda n: (torch.randn(n, 2, 7, 6),), 0)
        self.by_each_route(module, lambda n: (torch.randn(2, 2, n + 4, 6),), 2)

    def test_statistics_that_training_would_change(self):
        example = (torch.randn(3, 4, 5),)
        for module in (nn.BatchNorm1d(4), nn.InstanceNorm1d(4, track_running_stats=True)):
            for source in (module, torch.export.export(module, example)):
                with self.assertRaisesRegex(baton.Error, "training mode|change"):
                    baton.from_torch(source, example)
