"""Writes in place give PyTorch's result or are refused. They never give another result."""

import os
import random
import textwrap

import baton
import torch
from comparing import Comparing, rows, scripted
from torch import Tensor, nn

# Each is the body of a function of `x`, which is a copy, and whose length `n` varies.
FOLLOWED = {
    "rows": """
        out = torch.zeros(n, 3)
        for t in range(n):
            out[t] = x[t] + out[t - 1]
        return out""",
    "columns and elements": """
        out = x.new_zeros(2, n, 3)
        for t in range(n):
            out[:, t] = x[t]
            out[1, t, -1] += t
            out[0, t, :2] *= 2
        return out""",
    "rows, and the whole in between": """
        out = torch.ones(n, 3)
        for t in range(n):
            out[t] = out.mean(0) + x[t]
        return out""",
    "a table": """
        cost = torch.zeros(n + 1, 4)
        for i in range(1, n + 1):
            for j in range(1, 4):
                cost[i, j] = x[i - 1, j - 1] + torch.max(cost[i - 1, j], cost[i][j - 1])
        return cost""",
    "slices": """
        x[1:] = x[:-1].clone()
        x[::2, 1:] = 5
        x[n // 2 :] -= 1
        x[3:1] = 9.0
        return x""",
    "a view sees later writes": """
        row, flat, turned = x[0], x.view(-1), x.t()
        x.mul_(2)
        turned[1].add_(1)
        flat[-1] = 7
        return row, flat, turned, x""",
    "pieces": """
        a, b, c = x.chunk(3, 1)
        a.add_(b)
        b.sigmoid_()
        x.unbind(1)[2].neg_()
        x.narrow(1, 1, 2).diagonal().zero_()
        return x, c""",
    "masks and indices": """
        x[x > 0.5] = 0.0
        x[:, torch.tensor([2, 0])] = x[:, :2] * 2
        x[x[:, 0] < 0] *= 3
        x[0].masked_fill_(x[-1] < 0, 4.0).clamp_(max=3.0)
        return x""",
    "an accumulator with two names": """
        total = torch.zeros(3)
        other = total
        for t in range(n):
            total += x[t]
            if total[0] > 0:
                total *= 0.5
        return other""",
    "in one arm": """
        first = x[0]
        if x.sum() > 0:
            x[0] = 1.0
        else:
            first += 2
        return x, first""",
    "before a break": """
        for t in range(n):
            x[t] = 0.0
            if x.sum() > 0:
                break
            x[t] = 1.0
        return x""",
    "a list holds the tensor itself": """
        kept = [x, x[0]]
        pair = {"x": x}
        x.add_(1)
        kept[1].mul_(2)
        return kept[0], pair["x"]""",
    "a new tensor on each iteration": """
        h, ys = torch.zeros(3), []
        for t in range(n):
            h = h + x[t]
            h.relu_()
            ys.append(h)
        return torch.stack(ys)""",
    "a carried tensor": """
        h = torch.zeros(3)
        for t in range(n):
            h += x[t]
            h = torch.tanh(h)
        h *= 2
        return h""",
    "copies in a list": """
        h, ys = torch.zeros(3), []
        for t in range(n):
            h.add_(x[t])
            ys.append(h.clone())
        return ys""",
    "parts of a state": """
        sums, state = [torch.zeros(3), torch.zeros(3)], (torch.zeros(3), torch.zeros(3))
        for t in range(n):
            sums[0] += x[t]
            sums[1] += sums[0]
            h, c = state
            c += x[t]
            state = (h + c.tanh(), c)
        return sums, state""",
    "conversions": """
        same, copy, counts = x.float().detach(), x.double(), torch.zeros(3, dtype=torch.int32)
        x += copy
        counts[1] = 2.7
        counts += torch.ones(3, dtype=torch.int64)
        torch.mul(x, 2, out=x)
        return same, copy, counts""",
    "shapes": """
        y = x * 2
        y.unsqueeze_(0)
        y.transpose_(0, 2)
        return y""",
}

REFUSED = {
    "either of two": """
        y = x if x.sum() > 0 else x * 2
        y += 1
        return x""",
    "the source of either": """
        y = x[0] if x.sum() > 0 else x[-1]
        x += 1
        return y""",
    "one tensor many times in a list": """
        h, ys = torch.zeros(3), []
        for t in range(n):
            h += x[t]
            ys.append(h)
        return torch.stack(ys)""",
    "an item of a list": """
        ys = [x[t] * 2 for t in range(n)]
        ys[0].zero_()
        return ys""",
    "the first iteration's tensor": """
        first = torch.zeros(3)
        h = first
        for t in range(n):
            h += x[t]
            h = h * 2
        return first""",
    "the last iteration's tensor": """
        a, b = torch.zeros(3), torch.zeros(3)
        for t in range(n):
            a += 1
            a = b + x[t]
            b = a
        return b""",
    "a reshape": """
        x.reshape(-1).zero_()
        return x""",
    "an expansion": """
        y = x[0].expand(2, 3)
        y[0] = 1.0
        return y""",
    "either of two lists": """
        a, b = [x], [x]
        c = a if x.sum() > 0 else b
        c.append(x)
        return len(a)""",
    "a shape under a view": """
        y = x[0]
        x.t_()
        x += 1
        return y""",
}


def function_of(body):
    return scripted("x", "\n        x, n = x.clone(), x.size(0)" + body)


class Writer:
    """Random statements on three square matrices, a vector and a list of matrices."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def matrix(self):
        name = self.pick("a", "b", "c")
        return self.pick(
            *[name] * 6,
            f"{name}.t()",
            f"{name}[:]",
            "kept[-1]",
            "pair[0]",
            "pair[1]",
            "other[0]",
            f"{name}.contiguous()",
        )

    def vector(self):
        index = self.pick("0", "-1", "k % 3")
        m = self.matrix()
        return self.pick("v", "v", f"{m}[{index}]", f"{m}[:, {index}]", f"{m}.diagonal()")

    def simple(self):
        name, m, u = self.pick("a", "b", "c"), self.matrix, self.vector
        return self.pick(
            f"{name} = {m()}",
            f"{name} = {m()} * 0.5 + {u()}",
            f"{name} = {m()}.clone()",
            f"{name} += {m()} * 0.25",
            f"{m()}.mul_(0.75)",
            f"{m()}[1:, :2] = {m()}[:2, 1:] + 1",
            f"{u()}.copy_({u()} + 1)",
            f"v = {u()}",
            f"v = {u()} - 1",
            "a, b = b, a",
            f"kept.append({m()})",
            f"kept[0] = {m()} + 1",
            f"other[k % len(other)] = {m()}",
            "k += 1",
            f"{name}[k % 3] = {u()} * 0.5",
            f"{name}[:, n % 3] += 1",
            f"pair = ({m()}, {m()})",
            f"pair = (pair[1], {m()} + 1)",
            "other = kept",
            f"other = [{m()}]",
            f"other.append({m()} * 2)",
        )

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.pick(*"sssifw") if depth < 2 else "s"
            if kind == "s":
                lines.append(self.simple())
                continue
            head = {"i": f"if {self.vector()}.sum() > 0:", "f": "for _ in range(n):"}
            lines += [head.get(kind, "for _ in range(2):"), *self.indented(depth)]
            if kind == "i" and self.pick(True, False):
                lines += ["else:", *self.indented(depth)]
            elif kind == "f" and self.pick(True, False, False):
                lines += [f"    if {self.vector()}[0] > 0:", "        break"]
        return lines

    def indented(self, depth):
        return ["    " + line for line in self.block(depth + 1)]

    def body(self):
        results = self.random.sample(
            ["a", "b", "c", "v", "torch.stack(kept)", "other", "pair"], self.pick(1, 2, 3)
        )
        start = [
            "a, b, c, v, k = x + 0, x * 2, x - 1, x[0] * 3, 0",
            "kept, other, pair = [x * 4], [x * 5], (x + 2, x + 3)",
        ]
        return "\n".join([*start, *self.block(0), *self.block(0), f"return {', '.join(results)}"])


class Aliasing(Comparing):
    def test_followed(self):
        for name, body in FOLLOWED.items():
            with self.subTest(name):
                self.agrees_at_lengths(function_of(body), rows, lengths=(1, 2, 3, 4, 23))
                self.agrees(function_of(body), rows(7), rows(7))

    def test_refused(self):
        for name, body in REFUSED.items():
            with self.subTest(name):
                error = self.refuses(function_of(body), rows(5), dynamic={0: [0]})
                self.assertRegex(error.message, "share memory|with views")

    def test_random_programs(self):
        seeds, followed = range(int(os.environ.get("BATON_SEEDS", "150"))), 0
        for seed in seeds:
            body = Writer(seed).body()
            dynamic = {0: [0, 1]} if seed % 2 else None
            arguments = [(torch.randn(3, 3), n) for n in (0, 1, 2, 3, 3)]
            with self.subTest(seed=seed, body=body):
                try:
                    function = scripted("x, n: int", body)
                    model = baton.from_torch(function, arguments[0], dynamic, check=False)
                except baton.Error as error:
                    self.assertIn("share memory", error.message)
                    continue
                followed += 1
                # TorchScript's own interpreter loses variables in some of these nested loops.
                python = {"torch": torch}
                exec(f"def f(x, n):\n{textwrap.indent(body, '    ')}", python)
                for each in arguments:
                    self.assert_same(model(*each), python["f"](*each))
        self.assertGreater(followed, len(seeds) / 2)

    def test_an_argument_is_not_changed(self):
        for body in ("x += 1", "x[0][1:].zero_()", "xs.append(x)", "xs[0].mul_(2)"):
            with self.subTest(body):
                function = scripted("x, xs: List[Tensor]", f"{body}\nreturn x")
                self.refuses(function, (*rows(2), [*rows(2)]), "an argument in place", "clone")

    def test_what_may_be_an_argument_is_not_changed(self):
        for start in ("x if x.sum() > 0 else -x", "x.reshape(-1)", "x.contiguous()"):
            function = scripted("x", f"y = {start}\ny += 1\nreturn y")
            self.assertEqual(self.refuses(function, rows(2), "may change an argument").line, 3)

    def test_a_module_is_not_changed(self):
        class Buffer(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.zeros(3))
                self.calls = 0

            def forward(self, x: Tensor):
                total = self.total
                total += x[0]
                return total

        class Attribute(Buffer):
            def forward(self, x: Tensor):
                self.calls += 1
                return x * self.calls

        class Product(Buffer):
            def forward(self, x: Tensor):
                return torch.einsum("ij,j->i", x, self.total).add_(1)

        self.agrees(Product(), rows(2))
        for module in (Buffer(), Attribute()):
            self.refuses(module, rows(2), "keeps nothing between calls")
