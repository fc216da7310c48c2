"""What the starter study uses in place of released weights."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch
from scipy.signal import welch
from torch import Tensor, nn

from earmark_audio.decode import resample
from earmark_audio.effects import frame_levels
from earmark_core.units import Samples, Waveform
from earmark_models.detector import Detector, DetectorOutput, tile_to_window
from earmark_models.quality.measures import Item

_RATE = 16_000
_FFT = 256
_BAND = (100, 6500)  # Hz
_FLOOR = 1e-20  # of power


class SpectrumGap:
    """How far a clip's average spectrum lies from its prompt's. It is no speaker model."""

    name, higher_is_better = "Spectrum gap (dB)", False
    method = (
        "RMS difference between the long-term spectra of clip and prompt, from 100 to 6500 Hz and "
        "with level removed; a weight-free stand-in, not speaker similarity"
    )

    def measure(self, items: Sequence[Item]) -> float:
        def spectrum(audio: Waveform) -> np.ndarray:
            hertz, power = welch(audio, _RATE, nperseg=min(_FFT, len(audio)), nfft=_FFT)
            return 10 * np.log10(power[(hertz >= _BAND[0]) & (hertz <= _BAND[1])] + _FLOOR)

        return fmean(float(gap.std()) for gap in _gaps(items, spectrum))


class DynamicsGap:
    """How far a clip's range of loudness lies from its prompt's. It says nothing about words."""

    name, higher_is_better = "Dynamics gap (dB)", False
    method = (
        "difference between clip and prompt in the SD of their 10 ms levels; a weight-free "
        "stand-in, not naturalness or intelligibility"
    )

    def measure(self, items: Sequence[Item]) -> float:
        gaps = _gaps(items, lambda audio: frame_levels(audio, _RATE).std(keepdims=True))
        return fmean(abs(gap.item()) for gap in gaps)


def _gaps(items: Sequence[Item], of: Callable[[Waveform], np.ndarray]) -> list[np.ndarray]:
    return [
        of(resample(own.audio, own.sample_rate, _RATE))
        - of(resample(own.prompt, own.prompt_rate, _RATE))
        for own in items
    ]


class TinyDetector(Detector):
    """Three convolutions on the whitened waveform, which train in seconds on a CPU.

    Whitening hides voice and level, which a few speakers could not teach it to ignore, and leaves
    the shape of the glottal pulses.

    Args:
        channels: Of each convolution.
        window: The input length in samples.
    """

    window: Samples
    taper: Tensor

    def __init__(self, channels: int = 16, window: Samples = 24_000) -> None:
        super().__init__()
        self.window = window
        self.register_buffer("taper", torch.hann_window(_FFT), persistent=False)
        layers: list[nn.Module] = []
        for inputs in (2, channels, channels):
            layers += [nn.Conv1d(inputs, channels, 9, 4), nn.BatchNorm1d(channels), nn.ReLU()]
        self.layers, self.output = nn.Sequential(*layers), nn.Linear(channels, 1)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        windows, framing = tile_to_window(waveforms, lengths, self.window), (_FFT, _FFT // 2)
        phases = torch.stft(windows, *framing, window=self.taper, return_complex=True).sgn()
        phases[:, _FFT // 4 :] = 0  # above 4 kHz, noise drowns the pulses
        white = torch.istft(phases, *framing, window=self.taper) * _FFT**0.5
        hidden = self.layers(torch.stack([white.abs(), white.square()], 1))
        return DetectorOutput(self.output(hidden.mean(2))[:, 0].float())
