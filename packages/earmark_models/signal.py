"""The fine detail that speech encoders learn to ignore: exact spectra, and the voice's excitation.

`SignalEncoder` appends it to each frame's features, and `DetailHead` reads it. The residual of
linear prediction keeps the shape of each glottal pulse, which vocoders rebuild badly.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_core.files import digest
from earmark_models.encoders.speech import SpeechEncoder
from earmark_models.heads import TemporalHead

_PATCH, _WINDOW, _HOP = 2048, 512, 160  # samples
_BINS, _LOW_BINS, _PULSES, _ORDER = _WINDOW // 2 + 1, 64, 384, 20
_SIZES = (2 * _BINS, _LOW_BINS, 2 * _PULSES)
_LEAK = 0.97  # of the integrator that turns a residual into something like the glottal flow
WIDTH = sum(_SIZES)


def signal_features(waveform: Tensor, centre: int, hop: int, frames: int) -> Tensor:
    """[frames, WIDTH] around the samples `centre + k * hop`, whatever the level and polarity."""
    with torch.autocast(waveform.device.type, enabled=False):
        level = waveform.std().clamp(min=1e-6)
        padded = F.pad(0.05 * waveform / level, (_PATCH // 2, _PATCH))
        patches = padded[centre:].unfold(0, _PATCH, hop)[:frames]
        columns = _middle(patches, _WINDOW + _HOP).unfold(1, _WINDOW, _HOP)
        low = _log_spectra(patches)[:, :_LOW_BINS]
        pulses = _pulses(lpc_residual(_middle(patches, _WINDOW)))
        return torch.cat([_log_spectra(columns).flatten(1), low, pulses], dim=1)


def lpc_residual(frames: Tensor) -> Tensor:
    """What the autocorrelation method cannot predict of each row. Its first samples wrap round."""
    size, lags = frames.shape[1], torch.arange(_ORDER, device=frames.device)
    windowed = frames.double() * torch.hann_window(size, device=frames.device)
    correlation = torch.fft.irfft(_power(torch.fft.rfft(windowed, 2 * size)))[:, : _ORDER + 1]
    correlation[:, 0] = correlation[:, 0] * (1 + 1e-9) + 1e-10  # so that silence is solvable
    toeplitz = correlation[:, (lags[:, None] - lags).abs()]
    inverse = F.pad(-torch.linalg.solve(toeplitz, correlation[:, 1:]), (1, 0), value=1)
    return torch.fft.irfft(torch.fft.rfft(frames.double()) * torch.fft.rfft(inverse, size)).float()


def _pulses(residuals: Tensor) -> Tensor:
    """The residual and its integral, turned so that the clip's pulses point upwards.

    A corpus's genuine and fake clips often differ in polarity, which any cable can invert.
    """
    leak = torch.fft.rfft(residuals.new_tensor([1, -_LEAK]), _WINDOW)
    flow = _middle(torch.fft.irfft(torch.fft.rfft(residuals) / leak), _PULSES)
    residuals = _middle(residuals, _PULSES)
    both = torch.cat([_unit_power(residuals), _unit_power(flow - flow.mean(1, keepdim=True))], 1)
    return both * residuals.pow(3).sum().sign()


def _middle(rows: Tensor, size: int) -> Tensor:
    return rows.narrow(1, (rows.shape[1] - size) // 2, size)


def _power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()


def _log_spectra(frames: Tensor) -> Tensor:
    """Blackman's window leaks little into the weak bands at both ends."""
    size = frames.shape[-1]
    spectra = torch.fft.rfft(frames * torch.blackman_window(size, device=frames.device))
    return ((_power(spectra) / size + 1e-11).log() + 11) / 4


def _unit_power(rows: Tensor) -> Tensor:
    return rows / (rows.square().mean(1, keepdim=True).sqrt() + 1e-7)


class SignalEncoder(SpeechEncoder):
    """A `SpeechEncoder` whose frames also hold spectra and a residual, for a `DetailHead`."""

    def __init__(
        self, name: str, layer: int | list[int], architecture: dict[str, Any] | None = None
    ) -> None:
        super().__init__(name, layer, architecture)
        self.width += WIDTH

    def layer_fingerprints(self) -> list[str]:
        return [digest("signal", super().layer_fingerprints())]

    def forward(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        return [
            torch.cat([own, self._signal(waveform, len(own))], dim=1)
            for waveform, own in zip(waveforms, super().forward(waveforms), strict=True)
        ]

    def signal_alone(self, waveform: Tensor) -> Tensor:
        """With zeros for the pretrained model's features, which are most of the work."""
        signal = self._signal(waveform, self.family.frames(len(waveform)))
        return F.pad(signal, (self.width - WIDTH, 0))

    def _signal(self, waveform: Tensor, frames: int) -> Tensor:
        return signal_features(waveform, round(self.family.centre), self.family.hop, frames)


class DetailHead(TemporalHead):
    """Small convolutional networks on the spectra and the residual, then a `TemporalHead`.

    It ignores the pretrained model's features.

    Args:
        filters: The first layers' channels.
    """

    def __init__(self, filters: int = 32, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        half, double = filters // 2, 2 * filters
        self.spectra = nn.Sequential(
            *_layer(1, half, (5, 5), (1, 2)),
            *_layer(half, half, (3, 3), (2, 2)),
            *_layer(half, filters, (3, 3), (1, 2)),
            *_layer(filters, filters, (3, 3), (1, 2)),
        )
        self.pulses = nn.Sequential(
            *_layer(2, filters, (1, 33), (1, 4)),
            *_layer(filters, filters, (1, 7), (1, 4)),
            *_layer(filters, double, (1, 7), (1, 4)),
        )
        self.read_width = filters * ceil((_LOW_BINS + _BINS) / 16) + double

    def build(self, width: int, outputs: int) -> None:
        if width <= WIDTH:
            raise EarmarkError(f"a {type(self).__name__} needs the features of a SignalEncoder")
        super().build(self.read_width, outputs)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        # Clips lie end to end, so that batch norm meets no padding.
        joined = torch.cat(self.read(features[mask], mask), dim=1)
        padded = joined.new_zeros(*mask.shape, joined.shape[1])
        return super().forward(padded.index_put((mask,), joined), mask)

    def read(self, frames: Tensor, mask: Tensor) -> list[Tensor]:
        """From the frames that `mask` picks to parts that are `read_width` wide together."""
        columns, low, pulses = frames[:, -WIDTH:].split(_SIZES, dim=1)
        spectra = torch.cat([low[:, None].expand(-1, 2, -1), columns.unflatten(1, (2, -1))], 2)
        # In training, neighbouring clips may touch; a score must not depend on its batch.
        clips = [spectra] if self.training else spectra.split(mask.sum(1).tolist())
        images = [self.spectra(_image(clip.flatten(0, 1)[None, None]))[0] for clip in clips]
        return [
            torch.cat(images, dim=1).transpose(0, 1).flatten(1),
            self.pulses(_image(pulses.unflatten(1, (2, 1, -1)))).mean((2, 3)),
        ]


class SignalHead(DetailHead):
    """A `DetailHead` that reads the pretrained model's features too.

    Args:
        filters: The first layers' channels.
        encoder_dropout: The share of training clips that go without the encoder's own features,
            which are quicker to learn from, and quicker to overfit.
    """

    def __init__(self, filters: int = 32, encoder_dropout: float = 0.5, **kwargs: Any) -> None:
        super().__init__(filters, **kwargs)
        self.read_width += self.channels
        self.encoder_dropout = nn.Dropout(encoder_dropout)

    def build(self, width: int, outputs: int) -> None:
        self.encoded = nn.Linear(max(width - WIDTH, 1), self.channels)
        super().build(width, outputs)

    def read(self, frames: Tensor, mask: Tensor) -> list[Tensor]:
        encoded = frames[:, :-WIDTH]
        encoded = self.encoded(F.layer_norm(encoded, encoded.shape[1:]))
        kept = self.encoder_dropout(encoded.new_ones(len(mask), 1)).expand_as(mask)[mask]
        return [encoded * kept[:, None], *super().read(frames, mask)]


def _layer(
    inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]
) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _image(values: Tensor) -> Tensor:
    """Processors run these convolutions fastest with the channels last."""
    return values.contiguous(memory_format=torch.channels_last)
