"""Two heads that judge each frame independently, and whose logits are added.

One network that sees both views learns the easier one and neglects the other, which is then
missing when a codec or a new attack takes the first away.
"""

import torch
from torch import Tensor, nn

from earmark_core.errors import EarmarkError
from earmark_models.heads import Head
from earmark_models.signal import WIDTH, DetailHead


class PanelHead(Head):
    """For a `SignalEncoder`. Each judge tells genuine speech from several kinds of fake.

    The first output is the spoof logit. The rest are the judges' votes, for training.

    Args:
        encoded: The judge of the pretrained model's features.
        detail: The judge of the spectra and the residual.
        kinds: Of fake. A corpus with more attacks gives several to one kind.
        feature_dropout: The share of the pretrained features that each training clip lacks.
    """

    def __init__(
        self, encoded: Head, detail: DetailHead, kinds: int = 16, feature_dropout: float = 0.5
    ) -> None:
        super().__init__()
        if kinds < 1:
            raise EarmarkError(f"a panel needs at least one kind of fake, not {kinds}")
        self.encoded, self.detail, self.kinds = encoded, detail, kinds
        self.feature_dropout = nn.Dropout1d(feature_dropout)

    def build(self, width: int, outputs: int) -> None:
        if outputs != 1:
            raise EarmarkError("a PanelHead predicts no boundaries or offsets")
        self.detail.build(width, 1 + self.kinds)
        self.encoded.build(width - WIDTH, 1 + self.kinds)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        encoded = self.feature_dropout(features[..., :-WIDTH].mT).mT
        votes = torch.stack([self.encoded(encoded, mask), self.detail(features, mask)], 2).float()
        return torch.cat([spoof_logits(votes).sum(2, keepdim=True), votes.flatten(2)], dim=2)

    def votes(self, outputs: Tensor) -> tuple[Tensor, ...]:
        """Of the `encoded` judge and of the `detail` judge, each [batch, frames, 1 + kinds]."""
        return outputs[..., 1:].split(1 + self.kinds, dim=2)


def spoof_logits(votes: Tensor) -> Tensor:
    """The log-odds of any kind of fake against the first class, which is genuine speech."""
    return votes[..., 1:].logsumexp(-1) - votes[..., 0]
