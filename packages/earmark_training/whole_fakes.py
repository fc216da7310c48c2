"""Training a probe on clips that are fake from start to end."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_data.batching import Batch
from earmark_models.detector import DetectorOutput, valid_mask
from earmark_models.encoders.encoder import Encoder
from earmark_models.heads import Head
from earmark_models.probe import FrameProbe, ProbeOutput
from earmark_models.signal import SignalEncoder
from earmark_training.probe import HeadTask


class WholeFakeTask(HeadTask):
    """Trains a `FrameProbe` whose clip score is its cells' mean logit.

    Args:
        encoder: Stays frozen, unless `encoder_lr` is set.
        head: The part that is trained.
        frame_weight: Of asking each cell for its clip's label, beside asking their mean.
        signal_share: Of each step's clips for which a `SignalEncoder` skips its pretrained model.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        frame_weight: float = 0.5,
        signal_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(FrameProbe(encoder, head, pooling="logits"), **kwargs)
        if signal_share and not (isinstance(encoder, SignalEncoder) and 0 < signal_share < 1):
            raise EarmarkError("signal_share must be below 1, and needs a SignalEncoder")
        self.frame_weight, self.signal_share = frame_weight, signal_share

    def forward(self, batch: Batch) -> ProbeOutput:
        if not (self.training and self.signal_share and batch.inputs.ndim == 2):
            return super().forward(batch)
        probe, lengths = self.detector, batch.lengths.tolist()
        assert isinstance(probe.encoder, SignalEncoder)
        clips = [row[:length] for row, length in zip(batch.inputs, lengths, strict=True)]
        rows = torch.randperm(len(clips)).tolist()[int(self.signal_share * len(clips)) :]
        encoded = dict(zip(rows, probe.encode([clips[row] for row in rows]), strict=True))
        features = [
            encoded[row] if row in encoded else probe.encoder.signal_alone(clip)
            for row, clip in enumerate(clips)
        ]
        return probe.from_encoded(features, batch.durations)

    def loss(self, batch: Batch, output: DetectorOutput) -> tuple[Tensor, Tensor]:
        assert isinstance(output, ProbeOutput) and output.frame_counts is not None
        cells, counts, labels = output.values[..., 0], output.frame_counts, batch.is_spoof.float()
        shares, known = self.shares(batch, output.edges)
        targets = shares.where(known, labels[:, None])
        weights = valid_mask(counts, cells.shape[1]) / counts[:, None]
        by_cell = F.binary_cross_entropy_with_logits(cells, targets, weights, reduction="sum")
        by_clip = F.binary_cross_entropy_with_logits(output.scores, labels, reduction="sum")
        return by_clip + self.frame_weight * by_cell, labels.new_tensor(len(batch))
