"""The method's two detectors: the weighted ensemble, and the percentile rule for music."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.expert import Expert
from earmark_coherence.statistics import FEATURES, Floats, clip_features
from earmark_core.errors import EarmarkError
from earmark_models.detector import Detector, DetectorOutput

MEAN_SIMILARITY = "mean_similarity"  # a column of the score table
_RULE_SLOPE = 8.0  # log-odds for a unit of similarity: the authors' confidence near the cut


class CoherenceDetector(Detector):
    """Judges a whole clip by the similarities of its windows."""

    streams = False
    scan_duration = math.inf

    def __init__(self, embedder: WindowEmbedder) -> None:
        super().__init__()
        self.embedder, self.sample_rate = embedder, embedder.sample_rate
        # Half a sample less, so that rounding never refuses a clip of exactly three windows.
        self.min_duration = (embedder.shortest - 0.5) / self.sample_rate

    def judge(self, features: Floats) -> tuple[Floats, dict[str, Floats]]:
        """Scores, and further columns for the score table, from [clips, FEATURES]."""
        raise NotImplementedError

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        if int(lengths.min()) < self.embedder.shortest:
            raise EarmarkError(f"coherence needs three windows, or {self.min_duration:.2f} s")
        embedded = self.embedder([row[:n] for row, n in zip(waveforms, lengths, strict=True)])
        features = clip_features([windows.cpu().numpy() for windows in embedded])
        scores, extras = self.judge(features)
        extras = {MEAN_SIMILARITY: mean_similarity(features), **extras}
        return DetectorOutput(
            torch.from_numpy(scores), extras={k: torch.from_numpy(v) for k, v in extras.items()}
        )


class Ensemble(CoherenceDetector):
    """The score is the log-odds of the weighted mean of the experts' probabilities."""

    weights: Tensor

    def __init__(
        self, embedder: WindowEmbedder, experts: Sequence[Expert], weights: Sequence[float]
    ) -> None:
        super().__init__(embedder)
        self.experts, self.members = list(experts), nn.ModuleList(experts)
        # As a buffer they count in the digest of the weights, to which calibrations are tied.
        self.register_buffer("weights", torch.from_numpy(normalised(weights, len(experts))))

    def judge(self, features: Floats) -> tuple[Floats, dict[str, Floats]]:
        each = probabilities(self.experts, features)
        extras = {f"p_{e.name}": own for e, own in zip(self.experts, each.T, strict=True)}
        return log_odds(each @ self.weights.cpu().numpy()), extras


class PercentileRule(CoherenceDetector):
    """A clip is fake if its mean similarity is below a percentile of a stored reference batch.

    Args:
        embedder: The one that the reference was measured with.
        fake_share: The share of the reference that is expected to be fake.
        reference_size: Its number of clips.
    """

    reference: Tensor
    cut: Tensor

    def __init__(self, embedder: WindowEmbedder, fake_share: float, reference_size: int) -> None:
        super().__init__(embedder)
        self.fake_share = fake_share
        self.register_buffer("reference", torch.zeros(reference_size, dtype=torch.float64))
        self.register_buffer("cut", torch.zeros((), dtype=torch.float64))

    def judge(self, features: Floats) -> tuple[Floats, dict[str, Floats]]:
        return rule_scores(mean_similarity(features), float(self.cut)), {}


def mean_similarity(features: Floats) -> Floats:
    return features[:, FEATURES.index("mean")]


def rule_scores(means: Floats, cut: float) -> Floats:
    return _RULE_SLOPE * (cut - means)


def probabilities(experts: Sequence[Expert], features: Floats) -> Floats:
    return np.column_stack([expert.probability(features) for expert in experts])  # [clips, experts]


def log_odds(probability: Floats | float) -> Floats:
    return logit(np.clip(probability, 1e-12, 1 - 1e-12))


def normalised(weights: Sequence[float], experts: int) -> Floats:
    values = np.array(weights, np.float64)
    if len(values) != experts or not ((values >= 0).all() and 0 < values.sum() < np.inf):
        raise EarmarkError(
            f"{experts} expert(s) need as many weights, none negative and not all zero: {weights}"
        )
    return values / values.sum()
