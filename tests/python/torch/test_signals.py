"""Models that work on spectra, through TorchScript and through torch.export."""

import baton
import torch
from comparing import Comparing, scripted
from torch import nn
from torch._higher_order_ops.associative_scan import associative_scan


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.mask = nn.Linear(9, 9)

    def forward(self, x):
        spectrum = torch.stft(x, 16, 4, window=self.window, return_complex=True)
        spectrum = spectrum * self.mask(spectrum.abs().t()).sigmoid().t()
        return torch.istft(spectrum, 16, 4, window=self.window)


def rotation(x: torch.Tensor) -> torch.Tensor:
    """A complex state, carried round a loop and collected in a list."""
    turn = torch.polar(torch.full([3], 0.9), torch.arange(3.0))
    state = torch.complex(torch.zeros(3), torch.zeros(3))
    states = []
    for t in range(x.size(0)):
        state = state * turn + x[t]
        states.append(state)
    return torch.view_as_real(torch.stack(states))


class Recurrence(nn.Module):
    def forward(self, x):
        def combine(a, b):
            return a[0] @ b[0], a[1] + b[1]

        return associative_scan(combine, (x.softmax(-1), x), dim=0, combine_mode="generic")


class Signals(Comparing):
    def test_a_mask_on_a_spectrum(self):
        self.agrees_at_lengths(Denoiser(), lambda n: (torch.randn(16 * n),))
        module, x = Denoiser().requires_grad_(False), torch.randn(64)
        self.assert_same(baton.from_torch(torch.export.export(module, (x,)))(x), module(x))

    def test_the_phases_of_real_points_and_of_silence(self):
        x = torch.randn(30, 400)
        x[3] = 0
        for length in (7, 16, 20, 400):
            function = scripted("x: Tensor", f"return torch.fft.rfft(x, {length}).angle()")
            self.assert_same(baton.from_torch(function, (x,))(x), function(x))

    def test_a_complex_state(self):
        self.agrees_at_lengths(rotation, lambda n: (torch.randn(n, 3),))

    def test_a_generic_associative_scan(self):
        self.agrees_at_lengths(Recurrence(), lambda n: (torch.randn(n, 2, 2),), lengths=(2, 23))

    def test_what_pairs_cannot_do_is_refused(self):
        for body, words in [
            ("return z", "a result cannot be complex"),
            ("return z.sqrt().real", "sqrt takes no complex"),
            ("z[0] = z[1]\nreturn z.real", "complex"),
            ("z.real.mul_(2)\nreturn z.abs()", "share memory"),
            ("z.imag.mul_(2)\nreturn z.abs()", "share memory"),
        ]:
            function = scripted("x: Tensor", f"z = torch.fft.rfft(x)\n{body}")
            self.refuses(function, (torch.randn(4),), words)
