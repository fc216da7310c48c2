"""The BigVGAN vocoder, with its weight norm folded in."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from earmark_models.tts.interfaces import MelVocoder
from earmark_models.tts.mel import MelKind

# A half-band low-pass filter, by Kaiser's rule for 12 taps and a transition of 0.6.
_TAPS = np.kaiser(12, 0.1102 * (2.285 * 5 * np.pi * 1.2 - 0.75)) * np.sinc(np.arange(-5.5, 6) / 2)


class Snake(nn.Module):
    """The SnakeBeta activation, at twice the rate so that it aliases less."""

    taps: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(channels))  # both are logarithms
        self.beta = nn.Parameter(torch.zeros(channels))
        taps = torch.tensor(_TAPS / _TAPS.sum(), dtype=torch.float32).repeat(channels, 1, 1)
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, signal: Tensor) -> Tensor:
        if not signal.requires_grad:
            return self._activate(signal)
        # Its intermediate values are most of the vocoder's memory, and cheap to compute again.
        return checkpoint(self._activate, signal, use_reentrant=False, preserve_rng_state=False)

    def _activate(self, signal: Tensor) -> Tensor:
        channels = len(self.alpha)
        padded = F.pad(signal, (5, 5), "replicate")
        fine = 2 * F.conv_transpose1d(padded, self.taps, stride=2, groups=channels)[..., 15:-15]
        ripple = (fine * self.alpha.exp()[:, None]).sin().square()
        fine = fine + ripple / (self.beta.exp()[:, None] + 1e-9)
        return F.conv1d(F.pad(fine, (5, 6), "replicate"), self.taps, stride=2, groups=channels)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, kernel: int, dilations: Sequence[int]) -> None:
        super().__init__()

        def convolution(dilation: int) -> nn.Conv1d:
            padding = dilation * (kernel - 1) // 2
            return nn.Conv1d(channels, channels, kernel, padding=padding, dilation=dilation)

        self.dilated = nn.ModuleList(map(convolution, dilations))
        self.plain = nn.ModuleList(convolution(1) for _ in dilations)
        self.activations = nn.ModuleList(Snake(channels) for _ in range(2 * len(dilations)))

    def forward(self, signal: Tensor) -> Tensor:
        for unit, (dilated, plain) in enumerate(zip(self.dilated, self.plain, strict=True)):
            inner = dilated(self.activations[2 * unit](signal))
            signal = signal + plain(self.activations[2 * unit + 1](inner))
        return signal


class BigVGAN(MelVocoder):
    """BigVGAN, by default as `bigvgan_v2_24khz_100band_256x`.

    Args:
        sample_rate: Of the audio.
        n_fft: The mel window's length in samples.
        bands: Mel bands.
        width: Channels before the first stage; each stage halves them.
        strides: Each stage's upsampling, with a kernel twice as long. Their product is the hop.
        kernels: Of each stage's residual blocks.
        dilations: Within each block.
        final_bias: True in the first release.
        final_tanh: True in the first release; v2 clamps.
    """

    def __init__(
        self,
        sample_rate: int = 24_000,
        n_fft: int = 1024,
        bands: int = 100,
        width: int = 1536,
        strides: Sequence[int] = (4, 4, 2, 2, 2, 2),
        kernels: Sequence[int] = (3, 7, 11),
        dilations: Sequence[int] = (1, 3, 5),
        final_bias: bool = False,
        final_tanh: bool = False,
    ) -> None:
        super().__init__(MelKind("bigvgan", sample_rate, n_fft, math.prod(strides), bands))
        self.per_stage, self.final_tanh = len(kernels), final_tanh
        self.input = nn.Conv1d(bands, width, 7, padding=3)
        self.upsamplers, self.blocks = nn.ModuleList(), nn.ModuleList()
        for stride in strides:
            self.upsamplers.append(
                nn.ConvTranspose1d(width, width // 2, 2 * stride, stride, stride // 2)
            )
            width //= 2
            self.blocks.extend(ResidualBlock(width, kernel, dilations) for kernel in kernels)
        self.activation = Snake(width)
        self.output = nn.Conv1d(width, 1, 7, padding=3, bias=final_bias)

    def forward(self, mels: Tensor) -> Tensor:
        signal, count = self.input(mels.mT), self.per_stage
        for stage, upsampler in enumerate(self.upsamplers):
            signal = upsampler(signal)
            signal = sum(self.blocks[stage * count + own](signal) for own in range(count)) / count
        waveforms = self.output(self.activation(signal))[:, 0]
        return waveforms.tanh() if self.final_tanh else waveforms.clamp(-1, 1)
