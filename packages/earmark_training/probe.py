"""Training a head on an encoder's features, for frames or for units."""

from math import cos, pi
from typing import Any, Literal

import numpy as np
import polars as pl
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.grid import occupancy
from earmark_core.partition import Edges
from earmark_data.batching import Batch, pad
from earmark_data.datamodules import InputSpec
from earmark_metrics.frames import SPANS_KNOWN
from earmark_models.anchors import Anchors
from earmark_models.detector import DetectorOutput, valid_mask
from earmark_models.encoders.encoder import Encoder
from earmark_models.heads import Head
from earmark_models.probe import LONGEST_SHIFT, FrameProbe, Probe, ProbeOutput, UnitProbe
from earmark_training.consistency import divergence
from earmark_training.metrics import EqualErrorRate
from earmark_training.task import DetectorTask


class HeadTask(DetectorTask):
    """Cross-entropy against each piece's spoofed share, with AdamW.

    A spoof with no spans may be fake in any part, so it is supervised through its clip score
    alone. The checkpoint is chosen by frame EER if every development clip has known spans.

    Args:
        lr: The learning rate.
        weight_decay: AdamW's weight decay.
        encoder_lr: If above 0, the encoder is tuned too, and runs in each step.
        warm_up: If set, the rate rises over this share of the steps, then falls as a cosine.
        augmented_weight: Of the loss on `data.augmented`.
        consistency_weight: Of the divergence between raw and smoothed splices there.
    """

    detector: Probe

    def __init__(
        self,
        detector: Probe,
        lr: float = 3e-4,
        weight_decay: float = 1e-4,
        warm_up: float | None = None,
        augmented_weight: float = 1.0,
        consistency_weight: float = 0.0,
        encoder_lr: float = 0.0,
    ) -> None:
        super().__init__(detector)
        self.encoder_lr = encoder_lr
        if encoder_lr:
            _thaw(detector.encoder)
        self.lr, self.weight_decay, self.warm_up = lr, weight_decay, warm_up
        self.augmented_weight, self.consistency_weight = augmented_weight, consistency_weight
        self.dev_frame_eer = EqualErrorRate()

    def input_spec(self) -> InputSpec:
        probe = self.detector
        frozen = None if self.encoder_lr else self._encoder
        return InputSpec(probe.sample_rate, probe.min_duration, None, frozen, probe.tier)

    def _encoder(self) -> Encoder:
        return self.detector.encoder.to(self.trainer.strategy.root_device)

    def setup(self, stage: str) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if data.dev.index.select(SPANS_KNOWN.all()).item():
            self.criteria = ("dev/frame_eer", "dev/loss")
        smoothed = pl.col("role").str.contains("-", literal=True).any()
        if self.consistency_weight and not (
            data.augmented and data.augmented.index.select(smoothed).item()
        ):
            raise EarmarkError("consistency needs --data.augmented, from `earmark splice cases`")

    def forward(self, batch: Batch) -> ProbeOutput:
        if batch.inputs.ndim == 2:
            return self.detector(batch.inputs, batch.lengths, batch.units)
        return self.detector.from_features(
            batch.inputs, batch.lengths, batch.durations, batch.units
        )

    def augmented_loss(self, batch: Batch) -> Tensor:
        output = self(batch)
        loss = self.augmented_weight * self.global_mean(*self.loss(batch, output))
        if self.consistency_weight:
            total, cells = divergence(batch.infos, output, self.detector.frame_grid)
            loss = loss + self.consistency_weight * self.global_mean(total, cells)
        return loss

    def loss(self, batch: Batch, output: DetectorOutput) -> tuple[Tensor, Tensor]:
        assert isinstance(output, ProbeOutput)
        shares, known = self.shares(batch, output.edges)
        losses, weights = self.piece_losses(batch, output, shares)
        clips = F.softplus(-output.scores) * weights.sum(1)  # as heavy as its pieces would be
        return (losses * weights * known).sum() + (clips * ~known[:, 0]).sum(), weights.sum()

    def piece_losses(
        self, batch: Batch, output: ProbeOutput, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each piece's loss, and its weight, which is zero on padding; both [batch, pieces]."""
        raise NotImplementedError

    def observe(self, batch: Batch, output: DetectorOutput) -> None:
        super().observe(batch, output)
        if "dev/frame_eer" in self.criteria and output.frame_scores is not None:
            cells = [self.detector.frame_grid.edges(duration) for duration in batch.durations]
            shares, known = self.shares(batch, cells)
            self.dev_frame_eer.update(output.frame_scores[known], shares[known] > 0)
            self.log("dev/frame_eer", self.dev_frame_eer)

    def shares(self, batch: Batch, edges: list[Edges]) -> tuple[Tensor, Tensor]:
        """The spoofed share of each piece, and where it is known; both [batch, pieces]."""
        pairs = zip(edges, batch.infos, strict=True)
        shares, counts = pad([occupancy(own, info.spans or (), info.edits) for own, info in pairs])
        counts *= torch.tensor([info.spans is not None for info in batch.infos])
        return shares.to(self.device), valid_mask(counts.to(self.device), shares.shape[1])

    def padded(self, rows: list[np.ndarray]) -> Tensor:
        return pad([row.astype(np.float32) for row in rows])[0].to(self.device)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [{"params": self.detector.head.parameters()}]
        if tuned := [p for p in self.detector.encoder.parameters() if p.requires_grad]:
            groups.append({"params": tuned, "lr": self.encoder_lr})
        adam = torch.optim.AdamW(groups, self.lr, weight_decay=self.weight_decay)
        if self.warm_up is None:
            return adam
        steps = self.trainer.estimated_stepping_batches
        rise = max(self.warm_up * steps, 1)
        cosine = torch.optim.lr_scheduler.LambdaLR(
            adam, lambda step: min((step + 1) / rise, 1) * cos(pi / 2 * step / steps) ** 2
        )
        return {"optimizer": adam, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}


class ProbeTask(HeadTask):
    """Trains a `FrameProbe`.

    Args:
        encoder: Stays frozen, unless `encoder_lr` is set.
        head: The part that is trained.
        targets: `hard` calls a cell spoof if any of it is; `soft` takes its spoofed share.
        context: What is joined to each frame's features.
        boundary_weight: Of a second task: marking the cells next to any splice.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        targets: Literal["hard", "soft"] = "hard",
        context: Anchors | Literal["duplicate"] | None = None,
        boundary_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(FrameProbe(encoder, head, context, boundary_weight > 0), **kwargs)
        self.targets, self.boundary_weight = targets, boundary_weight

    def piece_losses(
        self, batch: Batch, output: ProbeOutput, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        assert output.frame_counts is not None
        losses = _entropy(output.values[..., 0], shares if self.targets == "soft" else shares > 0)
        if self.boundary_weight:
            near = [
                abs(_nearest((edges[1:] + edges[:-1]) / 2, _splices(info, edges[-1]))) <= 0.02
                for edges, info in zip(output.edges, batch.infos, strict=True)
            ]
            losses = losses + self.boundary_weight * _entropy(
                output.values[..., 1], self.padded(near)
            )
        return losses, valid_mask(output.frame_counts, shares.shape[1]).float()


class UnitTask(HeadTask):
    """Trains a `UnitProbe`, weighing each unit by its duration.

    Args:
        encoder: Stays frozen, unless `encoder_lr` is set.
        head: The part that is trained.
        anchors: The units. All but `grid` need `earmark align`.
        offset_weight: Of a second task: moving the edges of units near a fake's start or end to it.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        anchors: Anchors = "phones",
        offset_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(UnitProbe(encoder, head, anchors, offset_weight > 0), **kwargs)
        self.offset_weight = offset_weight

    def piece_losses(
        self, batch: Batch, output: ProbeOutput, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        losses = _entropy(output.values[..., 0], shares)
        for side in (0, 1) if self.offset_weight else ():
            wanted = self.padded(
                [
                    _nearest(edges[side:][: len(edges) - 1], [s[side] for s in info.spans or ()])
                    for edges, info in zip(output.edges, batch.infos, strict=True)
                ]
            )
            reachable = wanted.abs() <= LONGEST_SHIFT
            errors = (output.values[..., 1 + side] - wanted.where(reachable, 0)) / LONGEST_SHIFT
            losses = losses + self.offset_weight * errors.abs() * reachable
        return losses, self.padded([np.diff(edges) for edges in output.edges])


def _thaw(encoder: Encoder) -> None:
    """Only the weights that reach the features, since DDP would wait for the others' gradients."""
    weights = [*encoder.requires_grad_().parameters()]
    if not weights:
        raise EarmarkError(f"{type(encoder).__name__} has no weights to tune; drop encoder_lr")
    (features,) = encoder([torch.arange(encoder.sample_rate // 2).sin()])
    gradients = torch.autograd.grad(features.sum(), weights, allow_unused=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.requires_grad_(gradient is not None)


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")


def _splices(info: ClipInfo, duration: float) -> list[float]:
    borders = [time for span in info.spans or () for time in span if 0 < time < duration - 1e-6]
    return borders + [edit.time for edit in info.edits]


def _nearest(times: np.ndarray, marks: list[float]) -> np.ndarray:
    """From each time to the nearest mark; infinite if there is none."""
    steps = np.array([*marks, np.inf]) - times[:, None]
    return steps[np.arange(len(times)), abs(steps).argmin(axis=1)]
