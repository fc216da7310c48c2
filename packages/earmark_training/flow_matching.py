"""Training F5-TTS to fill in hidden spans of speech."""

from collections.abc import Sequence
from pathlib import Path

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MeanMetric

from earmark_core.errors import EarmarkError, some
from earmark_data.datamodules import InputSpec
from earmark_data.speech_pairs import SpeechPair
from earmark_models.bundle import Bundle
from earmark_models.tts.f5 import F5TTS
from earmark_training.task import Task

SHORTEST = 0.3  # seconds


class SynthesiserTask(Task):
    """Trains a new F5-TTS or one from a bundle, and logs its flow-matching loss on dev."""

    def __init__(self, synthesiser: F5TTS | Path) -> None:
        super().__init__()
        if isinstance(synthesiser, Path):
            bundle = Bundle(synthesiser, "cpu")
            self.origin["base"], self.seen_before = bundle.manifest["weights"], bundle.data_seen()
            synthesiser = bundle.model(F5TTS)
        self.synthesiser, self.dev_loss = synthesiser, MeanMetric()

    @property
    def trained(self) -> F5TTS:
        return self.synthesiser

    def input_spec(self) -> InputSpec:
        return InputSpec(self.synthesiser.sample_rate, SHORTEST, speech="alone")

    def setup(self, stage: str) -> None:
        for clip, text in self.trainer.datamodule.transcripts().items():  # type: ignore[attr-defined]
            try:
                self.synthesiser.tokenise(text)
            except EarmarkError as error:
                raise EarmarkError(f"{clip}: {error}") from None

    def flow_loss(self, pairs: Sequence[SpeechPair], dropout: float = 0) -> tuple[Tensor, Tensor]:
        mels = [self.synthesiser.mel(pair.target.audio) for pair in pairs]
        texts, seeds = [pair.target.text for pair in pairs], [pair.seed for pair in pairs]
        return self.synthesiser.flow_loss(mels, texts, seeds, dropout)

    def validation_step(self, pairs: Sequence[SpeechPair], _index: int) -> None:
        total, frames = self.flow_loss(pairs)
        if not total.isfinite():
            clips = some(pair.target.id for pair in pairs)
            raise EarmarkError(f"training diverged: no finite loss on {clips}; lower --model.lr")
        self.dev_loss.update(total / frames, frames)
        self.log("dev/loss", self.dev_loss, batch_size=len(pairs))


class FlowMatchingTask(SynthesiserTask):
    """Conditional flow matching with AdamW. The rate rises and then falls to zero, linearly.

    Args:
        synthesiser: A new model, or a bundle to go on from.
        lr: The highest learning rate.
        warm_up: Steps until it is reached.
        weight_decay: AdamW's weight decay.
        dropout: After attention and within the feed-forward layers.
    """

    criteria = ("dev/loss",)

    def __init__(
        self,
        synthesiser: F5TTS | Path,
        lr: float = 7.5e-5,
        warm_up: int = 20_000,
        weight_decay: float = 0.01,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(synthesiser)
        self.lr, self.warm_up, self.weight_decay, self.dropout = lr, warm_up, weight_decay, dropout

    def training_step(self, pairs: Sequence[SpeechPair], _index: int) -> Tensor:
        loss = self.global_mean(*self.flow_loss(pairs, self.dropout))
        self.log("train/loss", loss, prog_bar=True, batch_size=len(pairs))
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        adam = torch.optim.AdamW(
            self.trainable_parameters(), self.lr, weight_decay=self.weight_decay
        )
        steps, warm_up = int(self.trainer.estimated_stepping_batches), max(1, self.warm_up)

        def share(step: int) -> float:
            return min((step + 1) / warm_up, max(0, steps - step) / max(1, steps - warm_up + 1))

        schedule = torch.optim.lr_scheduler.LambdaLR(adam, share)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
