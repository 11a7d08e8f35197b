"""Writes in place give PyTorch's result or are refused. They never give another result."""

import os
import random

import baton
import torch
from comparing import Comparing, in_a_file, rows, scripted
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
    "views of views": """
        y = torch.zeros(n + 2, 2, 5)
        late, left = y[2:], y[:, :, 1:-1]
        for t in range(n):
            late[t, 0, :3] = x[t] + late[t - 1, 1, 2:]
            left[t + 1][-1][::2] += late[t][0][:2]
            late[t : t + 2][:, 1][:, -2:] -= 1
            y.narrow(2, t % 3, 2)[t] *= 2
        return y, late, left""",
    "permuted views": """
        y = torch.zeros(2, 3, n + 1)
        steps = y.permute(2, 0, 1)
        for t in range(n):
            steps[t + 1] = steps[t] * 0.5 + x[t]
            steps[t : t + 2, 1] += x[t]
            steps.mT[t][:2].t()[0] -= x[t, 1:]
            y[1].movedim(0, 1)[:, t % 3] *= 2
            y.view(6, -1)[t % 6, t] = 3.0
        return y, steps""",
    "tensors of indices": """
        y, pair = torch.zeros(2, 3, n + 1, 2), torch.tensor([1, 0])
        for t in range(n):
            now, both = torch.tensor([t]), torch.tensor([t, -1])
            y[0].index_copy_(1, now, x[t, :, None, None].repeat(1, 1, 2))
            y[1][:, both] += x[t, :2]
            y[:, 1].index_add_(1, now.repeat(2), torch.ones(2, 2, 2))
            y[pair, :, both] = y[pair, :, both] * 2 + x[t, :, None]
            y[:, pair, both, 0] = y[:, pair, both, 1] - x[t, 1:]
            y[now[0] % 2, :, both] += x[t, 0]
        return y""",
    "a copy of a row outlives a write": """
        for t in range(n):
            old = x[t].clone()
            x[t, 0] = 5.0
            old[1] = old[0]
            x[t - 1] += old
        return x""",
    "buffers that swap": """
        a, b, c = torch.zeros(3), torch.ones(3), x[0] * 2
        for t in range(n):
            for j in range(1, 3 + n % 1):
                a[j] = a[j - 1] + b[j] * 0.5 - c[j] + x[t, j]
            a, b, c = b, c, a
        a += 1
        return a, b, c""",
    "buffers that swap in a branch, a tuple and a list": """
        pair, both = (torch.zeros(3), torch.ones(3)), [torch.zeros(3), torch.ones(3)]
        for t in range(n):
            pair[0].add_(pair[1] * x[t])
            both[0][1:] += both[1][:2]
            both.reverse()
            if x[t, 0] > 0:
                pair = (pair[1], pair[0])
        return pair, both""",
    "pieces whose number varies": """
        blocks = x.split(2)
        for block, row in zip(blocks, list(x.t().unbind(1))):
            block.sub_(block.mean())
            row[0] = block[-1, 1]
        blocks[-1][0] += 1
        for part in x.chunk(3):
            part[:, 1:].mul_(part.size(0))
        return x, blocks, len(blocks)""",
    "a list of pieces that changes": """
        blocks = x.split(2)
        blocks[0].zero_()
        if x.sum() > 0:
            blocks.append(x * 2)
        return torch.cat(blocks)""",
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
    "buffers that swap, and may be one": """
        a = torch.zeros(3)
        b = a if x.sum() > 0 else a + 1
        for t in range(n):
            a += x[t]
            a, b = b, a
        return a""",
    "buffers that swap, and become one": """
        a, b = torch.zeros(3), torch.ones(3)
        for t in range(n):
            a += x[t]
            a, b = b, (b if x[t, 0] > 0 else a)
        return a""",
    "a third name for a buffer that swaps": """
        a, b = torch.zeros(3), torch.ones(3)
        first = a
        for t in range(n):
            a += x[t]
            a, b = b, a
        return first""",
    "pieces in a list that has changed": """
        blocks = x.split(2)
        blocks.reverse()
        blocks[0].zero_()
        return x""",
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
            "a, b, c = b, c, a",
            f"{m()}.split(2)[k % 2].add_(1)",
            f"{m()}[1:][k % 2, :2][-1] = 2.0",
            "pair = (pair[1], pair[0])",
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

    def test_torchscript_drops_no_write(self):
        for write in ("pair[0][1:] = 5", "pair[0].mul_(2)", "torch.neg(x, out=pair[1][:])"):
            with self.subTest(write):
                function = in_a_file("x", f"pair = (x + 2, x + 3)\n{write}\nreturn pair")
                self.agrees(function, rows(3))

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
                function = in_a_file("x, n: int", body)
                try:
                    model = baton.from_torch(function, arguments[0], dynamic, check=False)
                except baton.Error as error:
                    self.assertIn("share memory", error.message)
                    continue
                followed += 1
                for each in arguments:
                    self.assert_same(model(*each), function(*each))
        self.assertGreater(followed, len(seeds) / 2)

    def test_a_write_in_a_loop_touches_only_its_place(self):
        """It is one write to the loop's variable, with no step that handles all of that."""
        for statement, subscripts in {
            "y[1, t, 2] = x[t, 0]": "_,_,_",
            "y[:, t : t + 1] += x[t]": ":,_:_",
            "y[:, 1:][0][t - 1] = x[t]": "_,_",
            "y.permute(1, 2, 0)[t, :, 0] = x[t]": "_,_",
            "y.chunk(3, 2)[1][0, t] = x[t, 0]": "_,_,_:_",
            "y[0].index_copy_(0, torch.tensor([t]), x[t : t + 1])": "_,_",
        }.items():
            with self.subTest(statement):
                function = function_of(f"""
        y = torch.zeros(2, n, 3)
        for t in range(n):
            {statement}
        return y""")
                model = self.agrees_at_lengths(function, rows, lengths=(2, 9))
                self.assertRegex(model.relay, rf'with\(.*subscripts="{subscripts}"\);')
                self.assertEqual(model.relay.count("with("), 1)
                self.assertNotRegex(model.relay, "transpose|scatter|split")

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

    def test_a_buffer_that_each_call_overwrites_first(self):
        class Clears(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.ones(3))
                self.register_buffer("last", torch.ones(2, 3))
                self.tail = self.total[1:]

            def forward(self, x: Tensor):
                self.total.zero_()
                self.last[:] = x[0]
                for row in x:
                    self.total += row * self.last[1]
                    self.last[0] = row
                return self.total + self.last

            def in_part(self, x: Tensor):
                self.last[0] = x[0]
                return self.last.sum()

            def sometimes(self, x: Tensor):
                if x.sum() > 0:
                    self.total.zero_()
                return self.total + x

            def peek(self, x: Tensor):
                return self.tail + x[:, 1:]

            def through_a_view(self, x: Tensor):
                self.total.copy_(x[0])
                return self.tail + 1

        self.agrees_at_lengths(Clears(), rows)
        for method in (Clears().in_part, Clears().sometimes):
            self.refuses(method, rows(5), "keeps nothing between calls")
        self.refuses(Clears(), dict.fromkeys(("peek", "forward"), rows(5)), "keeps nothing")
        self.refuses(Clears().through_a_view, rows(5), "share memory")

    def test_an_attribute_that_each_call_assigns_first(self):
        class Memory(nn.Module):
            def __init__(self):
                super().__init__()
                self.state, self.calls = torch.ones(3), 7

            def reset(self):
                self.state, self.calls = torch.zeros(3), 0

            def forward(self, row: Tensor):
                self.state = self.state * 0.5 + row
                self.state[0] += self.calls
                self.calls += 1
                return self.state

        class Resets(nn.Module):
            seen: list[Tensor]

            def __init__(self):
                super().__init__()
                self.memory = self.same_memory = Memory()
                self.seen, self.last = [], torch.zeros(3)

            def forward(self, x: Tensor):
                self.seen = []
                self.same_memory.reset()
                for row in x:
                    self.last = self.memory(row)
                    self.seen.append(self.last + 1)
                return torch.stack(self.seen), self.same_memory.calls

            def sometimes(self, x: Tensor):
                if x.sum() > 0:
                    self.memory.reset()
                return self.memory.state

            def in_a_loop(self, x: Tensor):
                for row in x:
                    self.last = row
                return self.last

            def afterwards(self, x: Tensor):
                y = x + self.same_memory.state
                self.memory.reset()
                return y

            def peek(self, x: Tensor):
                return x + self.last

        self.agrees_at_lengths(Resets(), rows)
        for name in ("sometimes", "in_a_loop", "afterwards"):
            with self.subTest(name):
                method = getattr(Resets(), name)
                self.refuses(method, rows(5), "keeps nothing between calls", dynamic={0: [0]})
        for names in (("forward", "peek"), ("peek", "forward")):
            self.refuses(Resets(), dict.fromkeys(names, rows(5)), "assigned to `last`")
