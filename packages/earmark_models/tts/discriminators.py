"""Multi-period and multi-resolution discriminators, and HiFi-GAN's losses."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from earmark_models.component import Component

Features = list[list[Tensor]]  # each discriminator's layers; the last holds its verdicts


class _Stack(nn.Module):
    def __init__(self, layers: Sequence[nn.Conv2d]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(map(weight_norm, layers))

    def image(self, waveforms: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        *inner, last = self.layers
        maps = [self.image(waveforms)[:, None]]
        for layer in inner:
            maps.append(F.leaky_relu(layer(maps[-1]), 0.1))
        return [*maps[1:], last(maps[-1])]


class PeriodDiscriminator(_Stack):
    def __init__(self, period: int, width: int) -> None:
        widths = (1, width, 4 * width, 16 * width, 32 * width)
        super().__init__(
            [
                *(nn.Conv2d(a, b, (5, 1), (3, 1), (2, 0)) for a, b in pairwise(widths)),
                nn.Conv2d(widths[-1], widths[-1], (5, 1), padding=(2, 0)),
                nn.Conv2d(widths[-1], 1, (3, 1), padding=(1, 0)),
            ]
        )
        self.period = period

    def image(self, waveforms: Tensor) -> Tensor:
        padded = F.pad(waveforms, (0, -waveforms.shape[1] % self.period), "reflect")
        return padded.unflatten(1, (-1, self.period))


class ResolutionDiscriminator(_Stack):
    def __init__(self, n_fft: int, hop: int, window: int, width: int) -> None:
        super().__init__(
            [
                nn.Conv2d(1, width, (3, 9), padding=(1, 4)),
                *(nn.Conv2d(width, width, (3, 9), (1, 2), (1, 4)) for _ in range(3)),
                nn.Conv2d(width, width, 3, padding=1),
                nn.Conv2d(width, 1, 3, padding=1),
            ]
        )
        self.n_fft, self.hop, self.window = n_fft, hop, window

    def image(self, waveforms: Tensor) -> Tensor:
        margin = (self.n_fft - self.hop) // 2
        spectra = torch.stft(
            F.pad(waveforms, (margin, margin), "reflect"),
            self.n_fft,
            self.hop,
            self.window,
            waveforms.new_ones(self.window),
            center=False,
            return_complex=True,
        )
        return torch.linalg.vector_norm(torch.view_as_real(spectra), dim=-1)


class Discriminators(Component):
    """BigVGAN's first set of discriminators.

    Args:
        periods: One discriminator for each.
        resolutions: One discriminator for each FFT size, hop and window.
        width: Channels of each first layer; the others follow.
    """

    def __init__(
        self,
        periods: Sequence[int] = (2, 3, 5, 7, 11),
        resolutions: Sequence[Sequence[int]] = (
            (2048, 240, 1200),
            (1024, 120, 600),
            (512, 50, 240),
        ),
        width: int = 32,
    ) -> None:
        super().__init__()
        self.periods = nn.ModuleList(PeriodDiscriminator(period, width) for period in periods)
        self.resolutions = nn.ModuleList(
            ResolutionDiscriminator(n_fft, hop, window, width) for n_fft, hop, window in resolutions
        )

    def forward(self, waveforms: Tensor) -> Features:
        """Of `waveforms` [batch, samples], with no padding."""
        return [discriminator(waveforms) for discriminator in (*self.periods, *self.resolutions)]


def least_squares(features: Features, target: float) -> Tensor:
    """How far the verdicts are from `target`: 1 for real, and 0 for generated."""
    return torch.stack([(maps[-1] - target).square().mean() for maps in features]).sum()


def feature_matching(real: Features, generated: Features) -> Tensor:
    """The mean absolute difference, summed over all layers. It has no weight of its own."""
    layers = (zip(*both, strict=True) for both in zip(real, generated, strict=True))
    return torch.stack([F.l1_loss(*pair) for pairs in layers for pair in pairs]).sum()
