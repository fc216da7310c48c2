"""A vocoder with no weights."""

import torch
from torch import Tensor

from earmark_models.tts.interfaces import MelVocoder
from earmark_models.tts.mel import MelKind


class GriffinLim(MelVocoder):
    """Inverts the mel filters by least squares, and finds phases by fast Griffin-Lim.

    Gradients pass through the magnitudes, with the phases held fixed.

    Args:
        sample_rate: Of the audio.
        n_fft: The window's length in samples.
        hop: Samples between frames.
        bands: Mel bands.
        iterations: Rounds of phase estimation.
        momentum: 0 gives the original algorithm.
        seed: Of the first phases.
    """

    inverse: Tensor  # [bands, bins]

    def __init__(
        self,
        sample_rate: int = 16_000,
        n_fft: int = 1024,
        hop: int = 256,
        bands: int = 80,
        iterations: int = 32,
        momentum: float = 0.99,
        seed: int = 0,
    ) -> None:
        super().__init__(MelKind("vocos", sample_rate, n_fft, hop, bands))
        self.iterations, self.momentum, self.seed = iterations, momentum, seed
        self.register_buffer("inverse", torch.linalg.pinv(self.mel.filters), persistent=False)

    def forward(self, mels: Tensor) -> Tensor:
        with torch.autocast(mels.device.type, enabled=False):
            levels = mels.to(self.inverse.dtype).clamp(max=10).exp()
            magnitudes = (levels @ self.inverse).relu().mT  # [batch, bins, frames]
            return self._waveforms(magnitudes * self._phases(magnitudes))

    @torch.no_grad()
    def _phases(self, magnitudes: Tensor) -> Tensor:
        generator = torch.Generator().manual_seed(self.seed)
        turns = torch.rand(magnitudes.shape[:0:-1], generator=generator, device="cpu")
        phases = torch.exp(2j * torch.pi * turns.T.to(magnitudes))
        kind, previous = self.mel_kind, torch.zeros_like(phases)
        for _ in range(self.iterations):
            spectra = torch.stft(
                self._waveforms(magnitudes * phases),
                kind.n_fft,
                kind.hop,
                window=self.mel.window,
                pad_mode="constant",
                return_complex=True,
            )
            phases = (spectra - self.momentum / (1 + self.momentum) * previous).sgn()
            previous = spectra
        return phases

    def _waveforms(self, spectra: Tensor) -> Tensor:
        return torch.istft(spectra, self.mel_kind.n_fft, self.mel_kind.hop, window=self.mel.window)
