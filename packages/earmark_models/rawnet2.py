"""RawNet2 (Tak et al., 2021), the ASVspoof 2021 baseline, and its checkpoint's names."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.units import Samples
from earmark_metrics.official import PUBLISHED_SCORE
from earmark_models.aasist.front_end import sinc_filters
from earmark_models.aasist.released import TRAIN_AND_DEV
from earmark_models.detector import Detector, DetectorOutput, tile_to_window
from earmark_models.importer import Importer
from earmark_models.weights import rename, without

_TAPS = 1025
_UNUSED = r"^block\d\.0\.bn1\."  # the release computes these and drops the result
_RENAMES = [
    (r"^block(\d)\.0", r"blocks.\1"),
    (r"^fc_attention(\d)\.0", r"blocks.\1.gate"),
    (r"\.conv1\.", ".first."),
    (r"\.conv2\.", ".second."),
    (r"\.conv_downsample\.", ".skip."),
    (r"\.bn2\.", ".norm."),
    (r"^first_bn", "first_norm"),
    (r"^bn_before_gru", "last_norm"),
    (r"^fc1_gru", "output.0"),
    (r"^fc2_gru", "output.1"),
]


class GatedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Conv1d(inputs, outputs, 3, padding=1)
        self.norm = nn.BatchNorm1d(outputs)
        self.second = nn.Conv1d(outputs, outputs, 3, padding=1)
        self.skip = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.gate = nn.Linear(outputs, outputs)

    def forward(self, hidden: Tensor) -> Tensor:
        residual = self.second(F.leaky_relu(self.norm(self.first(hidden)), 0.3))
        pooled = F.max_pool1d(residual + self.skip(hidden), 3)  # [batch, channels, time]
        return (pooled + 1) * self.gate(pooled.mean(2)).sigmoid()[..., None]


class RawNet2(Detector):
    """The defaults are the baseline's.

    Args:
        channels: The number of filters, and then the output channels of each block.
        width: The size of the recurrent and the last hidden layers.
        window: The input length in samples.
    """

    window: Samples
    filters: Tensor

    def __init__(
        self,
        channels: tuple[int, ...] = (20, 20, 20, 128, 128, 128, 128),
        width: int = 1024,
        window: Samples = 64_600,
    ) -> None:
        super().__init__()
        self.window = window
        filters = sinc_filters(channels[0], _TAPS, self.sample_rate)
        self.register_buffer("filters", filters, persistent=False)
        self.first_norm = nn.BatchNorm1d(channels[0])
        self.blocks = nn.Sequential(*map(GatedBlock, channels, channels[1:]))
        self.last_norm = nn.BatchNorm1d(channels[-1])
        self.gru = nn.GRU(channels[-1], width, num_layers=3, batch_first=True)
        self.output = nn.Sequential(nn.Linear(width, width), nn.Linear(width, 2))

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        bands = self._filtered(tile_to_window(waveforms, lengths, self.window))
        hidden = self.blocks(F.selu(self.first_norm(F.max_pool1d(bands.abs(), 3))))
        last = self.gru(F.selu(self.last_norm(hidden)).mT)[0][:, -1]
        spoof, bonafide = self.output(last).float().log_softmax(1).unbind(1)
        return DetectorOutput(spoof - bonafide, extras={PUBLISHED_SCORE: bonafide})

    def _filtered(self, windows: Tensor) -> Tensor:
        """The filters are long, so they are applied by FFT."""
        size = 2 ** (self.window - 1).bit_length()
        spectra = torch.fft.rfft(windows, size)[:, None] * torch.fft.rfft(self.filters, size)
        return torch.fft.irfft(spectra)[..., _TAPS - 1 : self.window]


def adapt(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(without(released, _UNUSED), _RENAMES)


IMPORTERS = {"rawnet2": Importer(RawNet2, adapt, *TRAIN_AND_DEV)}
