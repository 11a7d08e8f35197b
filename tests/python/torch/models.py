"""Models with control flow of their own, as people write them for TorchScript."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class LstmState(NamedTuple):
    h: Tensor
    c: Tensor


class Cell(nn.Module):
    """An LSTM's cell on bare parameters."""

    def __init__(self, inputs: int, width: int):
        super().__init__()
        self.weight_ih = nn.Parameter(torch.randn(4 * width, inputs) / inputs**0.5)
        self.weight_hh = nn.Parameter(torch.randn(4 * width, width) / width**0.5)
        self.bias_ih = nn.Parameter(torch.randn(4 * width))
        self.bias_hh = nn.Parameter(torch.randn(4 * width))

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]):
        h, c = state
        gates = torch.mm(x, self.weight_ih.t()) + self.bias_ih
        gates = gates + torch.mm(h, self.weight_hh.t()) + self.bias_hh
        keep, forget, candidate, show = gates.chunk(4, 1)
        c = torch.sigmoid(forget) * c + torch.sigmoid(keep) * torch.tanh(candidate)
        h = torch.sigmoid(show) * torch.tanh(c)
        return h, (h, c)


class OwnLayerNorm(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.rand(width)), nn.Parameter(torch.randn(width))

    def forward(self, x: Tensor):
        centred = x - x.mean(-1, keepdim=True)
        return centred / x.std(-1, keepdim=True, unbiased=False) * self.weight + self.bias


class NormalisedCell(nn.Module):
    def __init__(self, inputs: int, width: int, norm=nn.LayerNorm):
        super().__init__()
        self.weight_ih = nn.Parameter(torch.randn(4 * width, inputs))
        self.weight_hh = nn.Parameter(torch.randn(4 * width, width) * 0.1)
        self.norm_i, self.norm_h, self.norm_c = norm(4 * width), norm(4 * width), norm(width)

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]):
        h, c = state
        gates = self.norm_i(torch.mm(x, self.weight_ih.t()))
        gates = gates + self.norm_h(torch.mm(h, self.weight_hh.t()))
        keep, forget, candidate, show = gates.chunk(4, 1)
        c = self.norm_c(torch.sigmoid(forget) * c + torch.sigmoid(keep) * torch.tanh(candidate))
        h = torch.sigmoid(show) * torch.tanh(c)
        return h, (h, c)


class Layer(nn.Module):
    def __init__(self, cell, *sizes):
        super().__init__()
        self.cell = cell(*sizes)

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]):
        steps = x.unbind(0)
        outputs: list[Tensor] = []
        for t in range(len(steps)):
            y, state = self.cell(steps[t], state)
            outputs += [y]
        return torch.stack(outputs), state


class BackwardLayer(Layer):
    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]):
        steps = x.unbind(0)[::-1]
        outputs: list[Tensor] = []
        for t in range(len(steps)):
            y, state = self.cell(steps[t], state)
            outputs += [y]
        return torch.stack(outputs[::-1]), state


class BothWays(nn.Module):
    def __init__(self, cell, *sizes):
        super().__init__()
        self.directions = nn.ModuleList([Layer(cell, *sizes), BackwardLayer(cell, *sizes)])

    def forward(self, x: Tensor, states: list[tuple[Tensor, Tensor]]):
        outputs: list[Tensor] = []
        finals: list[tuple[Tensor, Tensor]] = []
        for i, direction in enumerate(self.directions):
            y, final = direction(x, states[i])
            outputs += [y]
            finals += [final]
        return torch.cat(outputs, -1), finals


class Stacked(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers, self.dropout = nn.ModuleList(layers), nn.Dropout(0.4)

    def forward(self, x: Tensor, states: list[tuple[Tensor, Tensor]]):
        finals: list[tuple[Tensor, Tensor]] = []
        for i, layer in enumerate(self.layers):
            x, final = layer(x, states[i])
            if i < len(self.layers) - 1:
                x = self.dropout(x)
            finals += [final]
        return x, finals


class StackedBothWays(Stacked):
    def forward(self, x: Tensor, states: list[list[tuple[Tensor, Tensor]]]):
        finals: list[list[tuple[Tensor, Tensor]]] = []
        for i, layer in enumerate(self.layers):
            x, final = layer(x, states[i])
            finals += [final]
        return x, finals


class Translator(nn.Module):
    """An encoder, and a decoder with Bahdanau's attention that stops at the end token."""

    START, END = 0, 1
    __constants__ = ["START", "END"]

    def __init__(self, words: int = 7, width: int = 16):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.encoder = nn.GRU(width, width // 2, bidirectional=True)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)
        self.cell, self.out = nn.GRUCell(2 * width, width), nn.Linear(2 * width, words)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.6)

    def encode(self, source: Tensor):
        return self.encoder(self.embed(source))[0]

    def step(self, tokens: Tensor, h: Tensor, memory: Tensor):
        """For a batch of hypotheses: the next token's log-probabilities, state and attention."""
        energy = self.score(torch.tanh(self.query(h).unsqueeze(1) + self.key(memory)))
        attention = energy.squeeze(2).softmax(1)
        context = attention @ memory
        h = self.cell(torch.cat([self.embed(tokens), context], 1), h)
        return self.out(torch.cat([h, context], 1)).log_softmax(1), h, attention

    def forward(self, source: Tensor, longest: int = 20):
        memory = self.encode(source)
        token, h = torch.tensor([self.START]), memory[-1:]
        tokens: list[Tensor] = []
        attentions: list[Tensor] = []
        for _ in range(longest):
            scores, h, attention = self.step(token, h, memory)
            token = scores.argmax(1)
            tokens.append(token)
            attentions.append(attention)
            if int(token) == self.END:
                break
        return torch.cat(tokens), torch.cat(attentions)


class BeamSearch(Translator):
    """The beam narrows as hypotheses end. Gives the best of them, and its mean log-probability."""

    def forward(self, source: Tensor, width: int = 3, longest: int = 12):
        memory = self.encode(source)
        paths, scores, h = torch.full([1, 1], self.START), torch.zeros(1), memory[-1:]
        finished: list[tuple[Tensor, float]] = []
        while paths.size(0) > 0:
            following, h, _ = self.step(paths[:, -1], h, memory)
            scores, best = (scores.unsqueeze(1) + following).view(-1).topk(width - len(finished))
            parents = torch.div(best, following.size(1), rounding_mode="floor")
            paths = torch.cat([paths[parents], (best % following.size(1)).unsqueeze(1)], 1)
            ended = paths[:, -1] == self.END
            if paths.size(1) > longest:
                ended.fill_(True)
            for i in range(paths.size(0)):
                if ended[i]:
                    finished.append((paths[i, 1:], float(scores[i]) / (paths.size(1) - 1)))
            paths, scores, h = paths[~ended], scores[~ended], h[parents][~ended]
        path, score = finished[0]
        for other, other_score in finished[1:]:
            if other_score > score:
                path, score = other, other_score
        return path, score
