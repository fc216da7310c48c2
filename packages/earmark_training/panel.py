"""Training each judge of a `PanelHead` as if it stood alone."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_data.batching import Batch
from earmark_models.panel import PanelHead, spoof_logits
from earmark_models.probe import ProbeOutput
from earmark_models.signal import SignalEncoder
from earmark_training.whole_fakes import WholeFakeTask

_ENCODED = "encoded"  # an extra of a training step: whether the pretrained model ran on the clip
_UNNAMED = -1


class PanelTask(WholeFakeTask):
    """Each judge also names the attack, which keeps it from settling on the commonest cue.

    Args:
        encoder: Stays frozen, unless `encoder_lr` is set.
        head: The part that is trained.
        encoded_share: Of each step's clips on which the pretrained model runs, and its judge
            learns. That model is most of the work, and its judge needs fewer clips.
    """

    def __init__(
        self, encoder: SignalEncoder, head: PanelHead, encoded_share: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(encoder, head, **kwargs)
        if not 0 < encoded_share <= 1:
            raise EarmarkError(f"encoded_share is above 0 and at most 1, not {encoded_share}")
        self.encoded_share = encoded_share
        self.kinds: dict[str | None, int] = {}

    def setup(self, stage: str) -> None:
        super().setup(stage)
        learnt, head = self.trainer.datamodule.learnt, self.detector.head  # type: ignore[attr-defined]
        assert isinstance(head, PanelHead)
        named = (own.index.filter(label=Label.SPOOF.value)["attack"].drop_nulls() for own in learnt)
        attacks = sorted({attack for column in named for attack in column.unique()})
        self.kinds = {attack: 1 + number % head.kinds for number, attack in enumerate(attacks)}

    def forward(self, batch: Batch) -> ProbeOutput:
        if not (self.training and batch.inputs.ndim == 2):
            return super().forward(batch)
        probe, lengths = self.detector, batch.lengths.tolist()
        assert isinstance(probe.encoder, SignalEncoder)
        clips = [row[:length] for row, length in zip(batch.inputs, lengths, strict=True)]
        rows = torch.randperm(len(clips)).tolist()[: max(round(self.encoded_share * len(clips)), 1)]
        encoded = dict(zip(rows, probe.encode([clips[row] for row in rows]), strict=True))
        features = [
            encoded[row] if row in encoded else probe.encoder.signal_alone(clip)
            for row, clip in enumerate(clips)
        ]
        output = probe.from_encoded(features, batch.durations)
        output.extras[_ENCODED] = output.scores.new_tensor(
            [r in encoded for r in range(len(clips))]
        )
        return output

    def clip_losses(
        self, batch: Batch, output: ProbeOutput, targets: Tensor, weights: Tensor
    ) -> Tensor:
        assert isinstance(self.detector.head, PanelHead)
        kinds = batch.lengths.new_tensor([self.kinds.get(i.attack, _UNNAMED) for i in batch.infos])
        # A partial fake's attack shows only in its fake cells.
        telling = F.normalize(weights * targets.where(batch.is_spoof[:, None], 1), p=1)

        def losses(votes: Tensor) -> Tensor:
            naming = F.cross_entropy(
                (votes * telling[..., None]).sum(1),
                kinds * batch.is_spoof,
                ignore_index=_UNNAMED,
                reduction="none",
            )
            return naming + self.verdict_losses(batch, spoof_logits(votes), targets, weights)

        encoded, detail = map(losses, self.detector.head.votes(output.values))
        ran = output.extras.get(_ENCODED, torch.ones_like(encoded))
        return detail + encoded * ran / ran.mean()
