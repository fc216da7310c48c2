"""Training a probe on clips that are fake from start to end."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from earmark_data.batching import Batch
from earmark_models.detector import DetectorOutput, valid_mask
from earmark_models.encoders.encoder import Encoder
from earmark_models.heads import Head
from earmark_models.probe import FrameProbe, ProbeOutput
from earmark_training.probe import HeadTask


class WholeFakeTask(HeadTask):
    """Trains a `FrameProbe` whose clip score is its cells' mean logit.

    Args:
        encoder: Stays frozen, unless `encoder_lr` is set.
        head: The part that is trained.
        frame_weight: Of asking each cell for its clip's label, beside asking their mean.
    """

    def __init__(
        self, encoder: Encoder, head: Head, frame_weight: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(FrameProbe(encoder, head, pooling="logits"), **kwargs)
        self.frame_weight = frame_weight

    def loss(self, batch: Batch, output: DetectorOutput) -> tuple[Tensor, Tensor]:
        assert isinstance(output, ProbeOutput) and output.frame_counts is not None
        shares, known = self.shares(batch, output.edges)
        targets = shares.where(known, batch.is_spoof[:, None].float())
        counts = output.frame_counts
        weights = valid_mask(counts, targets.shape[1]) / counts[:, None]
        losses = self.clip_losses(batch, output, targets, weights)
        return losses.sum(), losses.new_tensor(len(batch))

    def clip_losses(
        self, batch: Batch, output: ProbeOutput, targets: Tensor, weights: Tensor
    ) -> Tensor:
        """[batch], from the cells' `targets` and `weights`, which sum to 1 in each clip."""
        return self.verdict_losses(batch, output.values[..., 0], targets, weights)

    def verdict_losses(
        self, batch: Batch, cells: Tensor, targets: Tensor, weights: Tensor
    ) -> Tensor:
        entropy = F.binary_cross_entropy_with_logits
        by_cell = entropy(cells, targets, weights, reduction="none").sum(1)
        by_clip = entropy((cells * weights).sum(1), batch.is_spoof.float(), reduction="none")
        return by_clip + self.frame_weight * by_cell
