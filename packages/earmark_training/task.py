"""What every way of training a model shares."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torchmetrics import MeanMetric

from earmark_core.errors import EarmarkError, some
from earmark_data.batching import Batch
from earmark_data.datamodules import InputSpec
from earmark_models.component import Component
from earmark_models.detector import Detector, DetectorOutput
from earmark_models.encoders.encoder import Encoder
from earmark_models.provenance import DataSeen
from earmark_models.tts.interfaces import Vocoder
from earmark_training.metrics import EqualErrorRate


class Task(LightningModule):
    """Trains one model, which `earmark fit` leaves as a bundle."""

    criteria: tuple[str, ...] = ()  # logged on dev; with none, the last weights are kept
    bundle_every: int | None = None  # steps between further bundles, in the run's `checkpoints`

    def __init__(self) -> None:
        super().__init__()
        self.origin: dict[str, Any] = {}  # for the provenance: what the model started from
        self.seen_before: list[DataSeen] = []  # and the data behind that
        self._part_weights: list[Tensor] = []  # of this step's parts, if gradients accumulate
        self._first_weight: Tensor | None = None  # of the first mean in the present part

    @property
    def trained(self) -> Component:
        raise NotImplementedError

    def input_spec(self) -> InputSpec:
        raise NotImplementedError

    def global_mean(self, total: Tensor, weight: Tensor) -> Tensor:
        """This rank's part of a mean over the global batch, once DDP has averaged gradients."""
        # NCCL takes only tensors on the GPU, and its mean of integers or of bfloat16 is rounded.
        exact = torch.promote_types(total.dtype, torch.float32)
        weight = weight.detach().to(total.device, exact, copy=True)
        weight = self.trainer.strategy.reduce(weight).clamp(min=1e-9)
        accumulates = self.trainer.training and self.trainer.accumulate_grad_batches > 1
        if accumulates and self._first_weight is None:
            self._first_weight = weight
        return total / weight

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        """Each part of a batch counts by its weight, where Lightning would count all alike."""
        if self._first_weight is not None:
            self._part_weights.append(self._first_weight)
            loss, self._first_weight = loss * (self._first_weight / self._part_weights[0]), None
        super().backward(loss, *args, **kwargs)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        weights, self._part_weights = self._part_weights, []
        if weights:
            scale = self.trainer.accumulate_grad_batches * weights[0] / sum(weights)
            for parameter in self.parameters():
                if parameter.grad is not None:
                    parameter.grad *= scale

    def trainable_parameters(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def learnt_state(self) -> dict[str, Tensor]:
        """The state dict without frozen encoders and vocoders, which the config rebuilds."""
        frozen = tuple(
            f"{name}."
            for name, module in self.named_modules()
            if isinstance(module, Encoder | Vocoder)
            and not any(p.requires_grad for p in module.parameters())
        )
        return {k: v for k, v in self.state_dict().items() if not k.startswith(frozen)}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self.learnt_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {**self.state_dict(), **checkpoint["state_dict"]}


class DetectorTask(Task):
    """Trains `detector`. A subclass supplies the loss and the optimiser."""

    criteria: tuple[str, ...] = ("dev/eer", "dev/loss")  # the lowest wins; later ones break ties

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        self.dev_eer, self.dev_loss = EqualErrorRate(), MeanMetric()

    @property
    def trained(self) -> Component:
        return self.detector

    def input_spec(self) -> InputSpec:
        detector = self.detector
        return InputSpec(detector.sample_rate, detector.min_duration, detector.window)

    def forward(self, batch: Batch) -> DetectorOutput:
        return self.detector(batch.inputs, batch.lengths)

    def loss(self, batch: Batch, output: DetectorOutput) -> tuple[Tensor, Tensor]:
        """The summed loss, and the weight to divide it by."""
        raise NotImplementedError

    def training_step(self, batch: Batch, _index: int) -> Tensor:
        loss = self.global_mean(*self.loss(batch, self(batch)))
        if batch.augmented is not None:
            loss = loss + self.augmented_loss(batch.augmented)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch))
        return loss

    def augmented_loss(self, batch: Batch) -> Tensor:
        return self.global_mean(*self.loss(batch, self(batch)))

    def validation_step(self, batch: Batch, _index: int) -> None:
        output = self(batch)
        if not output.scores.isfinite().all():
            clips = some(info.id for info in batch.infos)
            raise EarmarkError(f"training diverged: NaN scores among {clips}; lower --model.lr")
        self.observe(batch, output)

    def observe(self, batch: Batch, output: DetectorOutput) -> None:
        """Update the development metrics."""
        total, weight = self.loss(batch, output)
        self.dev_loss.update(total / weight, weight)
        self.dev_eer.update(output.scores, batch.is_spoof)
        self.log("dev/loss", self.dev_loss)
        self.log("dev/eer", self.dev_eer)
