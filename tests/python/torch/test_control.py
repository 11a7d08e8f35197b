"""Branches, loops and containers of TorchScript, against PyTorch."""

import enum
from typing import NamedTuple

import baton
import torch
from comparing import Comparing, rows, scripted
from torch import Tensor, nn
from torch.jit._script import interface, script

# Each is the body of a function of `x`, whose length varies.
LOOPS = {
    "break and continue": """
        total = torch.zeros(3)
        for t in range(x.size(0)):
            if x[t, 0] < -0.5:
                continue
            if x[t, 1] > 1.5:
                break
            total = total + x[t]
        return total""",
    "return from two loops": """
        for i in range(x.size(0)):
            for j in range(3):
                if x[i, j] > 1.2:
                    return x[i:], i * 10 + j
        return -x, -1""",
    "while True": """
        steps, y = 0, x.abs().sum() + 2
        while True:
            y, steps = y / 2, steps + 1
            if y < 1:
                break
        return y, steps""",
    "integers": """
        n, steps = x.size(0) + 6, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps, -steps // 4, -steps % 4, steps / 4, steps * 3000000000""",
    "ranges": """
        picked = [x[0]]
        for t in range(x.size(0) - 1, -1, -2):
            picked.append(x[t] * t)
        for t in range(2, x.size(0), 3):
            picked.append(x[-t])
        return torch.stack(picked, 1)""",
    "a loop of no iterations": """
        h, seen = x[0], torch.jit.annotate(List[Tensor], [])
        for t in range(x.size(0) - 100):
            h = h + x[t + 1000]
            seen.append(h)
        return h, len(seen), seen""",
    "over a tensor, with zip and enumerate": """
        total = 0.0
        for t, (a, b) in enumerate(zip(x, x.flip(0).unbind(0))):
            total += t * float(a @ b)
        return total""",
    "windows": """
        ys = []
        for t in range(x.size(0)):
            ys += [x[t : t + 1], x[t : t + 2], x[t + 1 : t + 2], x[1:][t : t + 1]]
        for t in range(x.size(0) + 1):
            ys += [x[t : t + 1], x[0].repeat(t, 1), x[:1].expand(t, -1)]
        return ys""",
    "a triangle": """
        rows = []
        for i in range(x.size(0)):
            s = torch.zeros(3)
            for j in range(i + 1):
                s = s + x[j] * x[i]
            rows += [s]
        return torch.stack(rows)""",
    "a growing tensor": """
        kept = x[:0]
        for t in range(x.size(0)):
            if bool(x[t].sum() > 0):
                kept = torch.cat([kept, x[t : t + 1]])
        return kept""",
    "growing from an empty vector": """
        kept = torch.empty(0)
        for t in range(x.size(0)):
            kept = torch.cat([kept, x[t : t + 1]])
        return kept""",
    "a first iteration that changes the type": """
        total = torch.tensor(0)
        for t in range(x.size(0)):
            total = total + x[t]
        return total""",
    "a first iteration that changes the size": """
        total = torch.zeros(1)
        for t in range(x.size(0)):
            total = total + x[t]
        return total""",
    "ranks that change on every iteration": """
        for _ in range(6):
            x = x.unsqueeze(0)
        return x""",
    "swapping": """
        a, b, c = x[0], x[0] * 2, x[0] * 3
        for t in range(x.size(0)):
            a, b, c = b, c, a + x[t]
        return a, b, c""",
    "halving": """
        while x.size(0) > 1:
            half = x.size(0) // 2
            x = x[:half] + x[half : 2 * half]
        return x""",
    "conditions": """
        s = x.sum()
        if s > 1000:
            print(s)
        torch._assert(s < 2000, "too large")
        if s > 1 and x.size(0) > 2 and x[2, 0] > 0:
            y = x[1:]
        elif not (s < -1 or x.size(0) == 1):
            y = torch.ones(2, 3)
        else:
            y = torch.zeros(7, 3)
        return y, 1 if s > 0 else 2, bool(s > 0)""",
}

LISTS = {
    "earlier items": """
        ys = torch.jit.annotate(List[Tensor], [])
        for t in range(x.size(0)):
            ys.append(x[t] + ys[-1] - ys[t // 2] if t > 0 else x[t])
        return ys, ys[0], ys[-len(ys)], ys[len(ys) - 1]""",
    "items of many sizes": """
        ys = [x[: t + 1] for t in range(x.size(0))]
        return torch.cat(ys), torch.cat([y.t() for y in ys], 1), ys[-1], torch.cat(ys[::-1])""",
    "side by side": """
        return torch.hstack([row for row in x]), torch.hstack([row[0] for row in x])""",
    "a stack": """
        stack = [x[0]]
        for t in range(x.size(0)):
            if x[t, 0] > 0 and len(stack) > 1:
                top = stack.pop()
                stack[-1] = stack[-1] * top
            else:
                stack.append(x[t])
        return stack""",
    "a queue": """
        window = [x[0], x[0], x[0]]
        for t in range(x.size(0)):
            window.pop(0)
            window.append(x[t] + window[0])
        return torch.stack(window)""",
    "changes": """
        ys = [row for row in x]
        ys.insert(0, x[0] * 2)
        ys.insert(-1, x[0] * 3)
        ys.reverse()
        ys.extend(ys[1:3] + ys[::2])
        del ys[x.size(0)]
        other = ys.copy()
        other.clear()
        return ys * 2, [x[0]] * x.size(0), len(other), 1 if ys else 0""",
    "a slot for each layer": """
        states = [torch.zeros(3), torch.zeros(6), torch.zeros(12)]
        for t in range(x.size(0)):
            y = x[t]
            for i in range(len(states)):
                states[i] = states[i] * 0.5 + y
                y = torch.cat([states[i], y])
        return states""",
    "a ring": """
        ring = [torch.zeros(3) for _ in range(3)]
        for t in range(x.size(0)):
            ring[t % 3] = ring[(t - 1) % 3] + x[t]
        return ring""",
    "numbers": """
        best: List[int] = []
        for t in range(x.size(0)):
            k = int(x[t].argmax())
            if len(best) == 0 or k != best[-1]:
                best.append(k)
        best.append(best.count(1) + best.index(best[-1]))
        best.remove(best[0])
        odd = [k % 2 == 1 for k in best]
        return torch.tensor(best), sum(best), max(best), 2 in best, any(odd), sorted(best)""",
    "tolist": """
        rows: List[List[float]] = x.tolist()
        signs: List[int] = x[:, 0].sign().long().tolist()
        return rows[-1][1], torch.tensor(signs), torch.tensor(rows), torch.tensor([signs])""",
    "lists of lists and tuples": """
        paths = [(0.0, torch.jit.annotate(List[int], []))]
        for t in range(x.size(0)):
            score, path = paths[t // 2]
            paths.append((score + float(x[t, 0]), path + [t]))
        return paths""",
    "a queue and a stack": """
        items = [x[0]]
        for t in range(x.size(0)):
            items.insert(t // 2, x[t])
            items.insert(-t - 1, x[t] * 2)
            items.insert(3 * t, items.pop() + items.pop(-t // 2))
            items.append(items.pop(0) + items[-1])
        return items, items[1:-1], items[-99:2], items[3:1]""",
    "two names for a list": """
        ys = [x[0]]
        zs = ys
        for t in range(x.size(0)):
            zs.append(x[t])
        return ys""",
    "optionals": """
        last: Optional[Tensor] = None
        at: Optional[int] = None
        for t in range(x.size(0)):
            if x[t, 0] > 0.5:
                last, at = x[t] if last is None else last + x[t], t
        return last, at, x[0] if last is None else last""",
    "an optional tuple": """
        state: Optional[Tuple[Tensor, Tensor]] = None
        for t in range(x.size(0)):
            if state is None:
                state = (x[t], x[t] * 0)
            else:
                state = (state[1] + x[t], state[0])
        assert state is not None
        return state""",
    "dictionaries": """
        stats = {"sum": torch.zeros(3), "peak": x[0]}
        for t in range(x.size(0)):
            stats["sum"] = stats["sum"] + x[t]
            if x[t].sum() > stats["peak"].sum():
                stats["peak"] = x[t]
        for key, value in stats.items():
            stats[key] = value * 2
        for key in ["a", "b"]:
            stats["{}_{}".format(key, 1)] = stats.get(key, x[0])
        if "sum" in stats:
            stats["mean"] = stats.pop("sum") / x.size(0)
        return stats""",
    "a dictionary of lists": """
        kept = {0: [x[0]], 1: [x[0]]}
        for t in range(x.size(0)):
            if x[t, 0] > 0:
                kept[0].append(x[t])
            else:
                kept[1].append(x[t])
        return torch.stack(kept[0]), torch.stack(kept[1])""",
}


class State(NamedTuple):
    h: Tensor
    count: int


class Mode(enum.Enum):
    ADD = 1
    MULTIPLY = 2


class Average:
    def __init__(self, first: Tensor):
        self.total = first
        self.count = 1

    def add(self, x: Tensor):
        self.total = self.total + x
        self.count += 1


@interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Scripts(Comparing):
    def test_loops_and_lists(self):
        for name, body in (LOOPS | LISTS).items():
            with self.subTest(name):
                function = scripted("x", body)
                self.agrees_at_lengths(function, rows)
                self.agrees(function, rows(9), rows(9))

    def test_a_loop_of_known_length_stays_a_loop(self):
        function = scripted("x", LOOPS["swapping"])
        short, long = (baton.from_torch(function, rows(length)).relay for length in (20, 90))
        self.assertEqual(len(short), len(long))

    def test_a_loop_that_changes_a_type_need_not_run(self):
        start = """
            best, total = x[0], torch.tensor(0)
            for t in range(1, x.size(0)):
                best = (best.reshape(-1, 3) + torch.stack([x[t], -x[t]])).relu()
                total = total + x[t, 0]
            """
        for end in (
            "return best.max(), total.float()",
            "best = best * 2\n            best += total\n            return best.flatten()",
        ):
            with self.subTest(end):
                self.agrees_at_lengths(scripted("x", start + end), rows)
        for end in ("return best", "return best.view(6)", "return x.to(total.dtype)"):
            with self.subTest(end):
                model = self.agrees_at_lengths(scripted("x", start + end), rows, lengths=(2, 9))
                with self.assertRaisesRegex(baton.Error, "first iteration changes a type"):
                    model(*rows(1))

    def test_named_tuples_classes_and_enums(self):
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.mode = Mode.ADD

            def forward(self, x: Tensor, state: State) -> tuple[State, Tensor]:
                average = Average(x[0])
                with torch.no_grad():
                    for row in x:
                        h = state.h + row if self.mode == Mode.ADD else state.h * row
                        state = State(h, state.count + self.mode.value)
                        average.add(h)
                return state, average.total / average.count

        model = self.agrees_at_lengths(Model(), lambda n: (*rows(n), State(torch.ones(3), 2)))
        self.assertEqual(model(*rows(4), State(torch.ones(3), 2))[0].count, 6)

    def test_containers_of_modules(self):
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(6))
                self.heads = nn.ModuleDict({"a": nn.Linear(3, 2), "b": nn.Tanh()})
                self.scales = nn.ParameterList(torch.randn(3) for _ in range(2))
                self.last = nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(3, 1))

            def forward(self, x: Tensor):
                for i, layer in enumerate(self.layers):
                    x = layer(x) + i
                for i in range(5, -1, -1):
                    chosen: Layer = self.layers[i]
                    x = chosen.forward(x)
                results = {"last": self.last(self.layers[-1](x))}
                for name, head in self.heads.items():
                    results[name] = head(x)
                return results

        self.agrees_at_lengths(Model(), rows)

    def test_a_module_that_the_run_chooses(self):
        class Experts(nn.Module):
            def __init__(self):
                super().__init__()
                self.experts = nn.ModuleList(nn.Linear(3, 3) for _ in range(3))

            def forward(self, x: Tensor):
                ys = []
                for row in x:
                    expert: Layer = self.experts[int(row.argmax())]
                    ys.append(expert.forward(row))
                return torch.stack(ys)

        self.agrees_at_lengths(Experts(), rows)

    def test_isinstance(self):
        def scale(x: Tensor, by: int | list[int] | None):
            if isinstance(by, int):
                return x * by
            if isinstance(by, list):
                return x * by[0]
            return x

        def function(x: Tensor):
            return scale(x, 2), scale(x, [3]), scale(x, None), scale(x, x.size(0))

        self.agrees_at_lengths(script(function), rows)


class Faults(Comparing):
    def faults(self, body, *words):
        """At length 2 it fails in both, at the line before any last one; at 5 in neither."""
        function = scripted("x", f"n = x.size(0)\n{body}")
        model = self.agrees(function, rows(5), dynamic={0: [0]})
        with self.assertRaises((RuntimeError, IndexError, torch.jit.Error)):
            function(*rows(2))
        with self.assertRaises(baton.Error) as caught:
            model(*rows(2))
        self.assertEqual(caught.exception.line, 3 + max(body.count("\n") - 1, 0))
        for word in words:
            self.assertIn(word, caught.exception.message)

    def test_what_pytorch_refuses_is_a_fault(self):
        for body in (
            "return x[3]",
            "return x[-3]",
            "return x[torch.tensor([0, 4])]",
            "return x.index_select(0, torch.tensor([n - 3]))",
            "return x.gather(1, torch.tensor([[n - 3]]))",
            "return torch.embedding(x, torch.tensor([2]))",
            "return x.narrow(0, 1, 2)",
            "return x.view(5, 3)",
            "return x.split([2, 3])",
            "return x.topk(3, 0)",
            "return x[x[:, 0].repeat(3)[:5] > 0]",
            "return [row for row in x][3]",
            "return [row for row in x][-3]",
            "return [row for row in x][n - 5]",
            "return torch.stack([x[t] for t in range(2, n)])",
            "return 7 // (n - 2)",
            "return torch.tensor(7) // (n - 2)",
            "return int(x[:7 - n - 1, 0])",
            "y = x.clone()\ny[3] = 1.0\nreturn y",
            "y = x.clone()\ny[:3] = torch.ones(3, 3)\nreturn y",
            "y = x[:1].clone()\ny += torch.ones(6 - n, 3)\nreturn y",
            "a, b, c, d, e = x.unbind(0)\nreturn a",
        ):
            with self.subTest(body):
                self.faults(body)

    def test_squeezing_a_size_that_varies_goes_by_the_example(self):
        for call in ("squeeze()", "squeeze(0)"):
            function = scripted("x", f"return (x * 2).{call}")
            for usual, other in (5, 1), (1, 5):
                model = self.agrees(function, rows(usual), dynamic={0: [0]})
                with self.assertRaisesRegex(baton.Error, "squeeze"):
                    model(*rows(other))

    def test_assert_and_raise(self):
        self.faults('assert n > 2, "too short"\nreturn x', "too short")
        self.faults(
            'if n < 3:\n    raise ValueError("only {} rows".format(n))\nreturn x', "only ? rows"
        )
        self.faults('for t in range(n, 4):\n    assert t > 2, "early"\nreturn x', "early")
