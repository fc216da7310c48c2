"""ECAPA-TDNN (Desplanques et al., 2020), with SpeechBrain's sizes and filter banks."""

from math import log10

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_models.component import Component

_RATE, _FRAME, _HOP, _BANDS, _RANGE_DB = 16_000, 400, 160, 80, 80
_SPLITS, _BOTTLENECK, _DILATIONS = 8, 128, (2, 3, 4)


class FilterBanks(nn.Module):
    """From [samples] to decibels [1, bands, frames], less each band's mean."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        points = 700 * (torch.logspace(0, log10(1 + _RATE / 2 / 700), _BANDS + 2) - 1)[:, None]
        offsets = torch.linspace(0, _RATE / 2, _FRAME // 2 + 1) - points[1:-1]
        # Unlike the usual mel triangle, both sides are as wide as the lower one.
        filters = (1 - offsets.abs() / (points[1:-1] - points[:-2])).relu()
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("window", torch.hamming_window(_FRAME), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        spectra = torch.stft(
            waveform, _FRAME, _HOP, window=self.window, pad_mode="constant", return_complex=True
        )
        levels = 10 * (self.filters @ spectra.abs().square()).clamp(min=1e-10).log10()
        levels = levels.maximum(levels.amax() - _RANGE_DB)
        return (levels - levels.mean(1, keepdim=True))[None]


class TimeDelay(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(
            inputs, outputs, taps, 1, taps // 2 * dilation, dilation, padding_mode="reflect"
        )
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.norm(F.relu(self.conv(hidden)))


class Block(nn.Module):
    """A residual Res2Net block, with squeeze and excitation."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        part = channels // _SPLITS
        self.first = TimeDelay(channels, channels)
        self.scales = nn.ModuleList(TimeDelay(part, part, 3, dilation) for _ in range(_SPLITS - 1))
        self.second = TimeDelay(channels, channels)
        self.squeeze = nn.Conv1d(channels, _BOTTLENECK, 1)
        self.excite = nn.Conv1d(_BOTTLENECK, channels, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        parts = list(self.first(hidden).chunk(_SPLITS, 1))
        for n, scale in enumerate(self.scales, 1):
            parts[n] = scale(parts[n] + parts[n - 1] if n > 1 else parts[n])
        mixed = self.second(torch.cat(parts, 1))
        gates = self.excite(F.relu(self.squeeze(mixed.mean(2, keepdim=True)))).sigmoid()
        return hidden + gates * mixed


class EcapaTdnn(Component):
    """Embeds a voice, so that the cosine of two embeddings says how alike the speakers are."""

    kind = "quality"
    sample_rate = _RATE

    def __init__(self, channels: int = 1024, width: int = 192) -> None:
        super().__init__()
        joined = channels * len(_DILATIONS)
        self.filter_banks = FilterBanks()
        self.blocks = nn.ModuleList(
            [TimeDelay(_BANDS, channels, 5), *(Block(channels, d) for d in _DILATIONS)]
        )
        self.join = TimeDelay(joined, joined)
        self.attention = nn.Sequential(
            TimeDelay(3 * joined, _BOTTLENECK), nn.Tanh(), nn.Conv1d(_BOTTLENECK, joined, 1)
        )
        self.norm = nn.BatchNorm1d(2 * joined)
        self.output = nn.Conv1d(2 * joined, width, 1)

    def forward(self, waveform: Tensor) -> Tensor:
        """From one clip [samples] to its embedding [width]."""
        stages = [self.filter_banks(waveform)]
        for block in self.blocks:
            stages.append(block(stages[-1]))
        hidden = self.join(torch.cat(stages[-len(_DILATIONS) :], 1))
        frames = hidden.shape[2]
        context = _moments(hidden, 1 / frames).expand(-1, -1, frames)
        weights = self.attention(torch.cat([hidden, context], 1)).softmax(2)
        return self.output(self.norm(_moments(hidden, weights))).flatten()


def _moments(hidden: Tensor, weights: Tensor | float) -> Tensor:
    """The means and then the standard deviations over time, as [1, 2 * channels, 1]."""
    mean = (weights * hidden).sum(2, keepdim=True)
    variance = (weights * (hidden - mean).square()).sum(2, keepdim=True)
    return torch.cat([mean, variance.clamp(min=1e-12).sqrt()], 1)
