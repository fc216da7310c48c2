"""Teaching a trained detector a new attack, with or without care for what it knew."""

from functools import cached_property
from pathlib import Path

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from earmark_core.errors import EarmarkError, some
from earmark_data.batching import Batch
from earmark_models.bundle import Bundle
from earmark_models.detector import Detector, DetectorOutput
from earmark_training.task import DetectorTask


class AdaptationTask(DetectorTask):
    """Continues a bundle with cross-entropy and Adam, and keeps the last weights.

    `data.augmented`, if given, is replayed: clips like those that the bundle was trained on.

    Args:
        bundle: The detector to start from, which is left as it is.
        lr: The learning rate.
        weight_decay: Adam's coupled weight decay.
        replay_weight: Of the cross-entropy on the replayed clips.
        distillation_weight: Of their scores' distance from those of the original detector.
        keep_statistics: Holds batch norm at the original means and variances.
        frozen: Parts of the detector that stay as they are, such as AASIST's `front_end`.
    """

    criteria: tuple[str, ...] = ()

    def __init__(
        self,
        bundle: Path,
        lr: float = 1e-6,
        weight_decay: float = 1e-4,
        replay_weight: float = 0.0,
        distillation_weight: float = 0.0,
        keep_statistics: bool = False,
        frozen: tuple[str, ...] = (),
    ) -> None:
        source = Bundle(bundle, "cpu")
        super().__init__(source.detector.train())
        parts = dict(self.detector.named_modules())
        if unknown := set(frozen) - parts.keys():
            known = some(dict(self.detector.named_children()), 20)
            raise EarmarkError(f"{bundle} has no part {some(unknown)}; it has {known}")
        for name, part in parts.items():  # Lightning leaves each in the mode that it has
            if name in frozen:
                part.requires_grad_(False).eval()
            elif keep_statistics and isinstance(part, _BatchNorm):
                part.eval()
        if not self.trainable_parameters() or getattr(self.detector, "tier", None):
            raise EarmarkError(f"{bundle} cannot be adapted: it cannot be trained on audio alone")
        self.origin = {"adapted_from": source.manifest["weights"]}
        self.seen_before = source.data_seen()
        self.bundle, self.lr, self.weight_decay = bundle, lr, weight_decay
        self.replay_weight, self.distillation_weight = replay_weight, distillation_weight

    def setup(self, stage: str) -> None:
        replayed = self.trainer.datamodule.augmented  # type: ignore[attr-defined]
        if bool(replayed) != bool(self.replay_weight or self.distillation_weight):
            raise EarmarkError(
                "replay needs both --data.augmented, with clips that the detector should still "
                "judge well, and a replay_weight or distillation_weight"
            )

    @cached_property
    def _original(self) -> Detector:
        """No submodule, so it stays in eval mode and out of checkpoints."""
        return Bundle(self.bundle, str(self.device)).detector

    def loss(self, batch: Batch, output: DetectorOutput) -> tuple[Tensor, Tensor]:
        targets = batch.is_spoof.float()
        total = F.binary_cross_entropy_with_logits(output.scores, targets, reduction="sum")
        return total, total.new_tensor(len(batch))

    def augmented_loss(self, batch: Batch) -> Tensor:
        output = self(batch)
        total, clips = self.loss(batch, output)
        total = self.replay_weight * total
        if self.distillation_weight:
            with torch.no_grad():
                before = self._original(batch.inputs, batch.lengths).scores
            # On the scores themselves: probabilities that round to 0 or 1 would teach nothing.
            distance = F.smooth_l1_loss(output.scores, before, reduction="sum")
            total = total + self.distillation_weight * distance
        return self.global_mean(total, clips)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        parameters = self.trainable_parameters()
        return torch.optim.Adam(parameters, self.lr, weight_decay=self.weight_decay)
