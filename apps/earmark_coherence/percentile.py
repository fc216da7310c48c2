"""The batch-percentile rule for music: the least coherent clips of a batch are called fake."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from earmark_coherence.bundling import save_detector
from earmark_coherence.detectors import (
    MEAN_SIMILARITY,
    PercentileRule,
    mean_similarity,
    rule_scores,
)
from earmark_coherence.domain import Domain
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.statistics import Floats
from earmark_core.errors import EarmarkError, some
from earmark_core.labels import Status
from earmark_evaluation.evaluating import with_verdicts
from earmark_metrics.score_table import DERIVED_COLUMNS
from earmark_models.bundle import Bundle

BELOW_THE_CUT = 1e-12  # the lowest score that is flagged; a clip on the cut is not
RULE_NOTICE = (
    "The percentile rule assumes that fakes have the lower mean similarity, which does not hold "
    "for every embedder. Its probability is the distance from the cut, and is not calibrated."
)
_SMALLEST_BATCH = 10


def check_fake_share(fake_share: float) -> None:
    if not 0 <= fake_share < 1:
        raise EarmarkError(f"the share of fakes is a fraction from 0 to below 1, not {fake_share}")


def batch_cut(means: Floats, fake_share: float) -> float:
    check_fake_share(fake_share)
    if len(means) < _SMALLEST_BATCH:
        raise EarmarkError(
            f"a percentile needs at least {_SMALLEST_BATCH} scored clips, not {len(means)}; to "
            "judge files alone, store a batch with `earmark coherence reference`"
        )
    return float(np.quantile(means, fake_share))


def apply_to_table(table: pl.DataFrame, fake_share: float, source: Path | str) -> pl.DataFrame:
    """Replace the scores and verdicts of a coherence detector's table by the rule's."""
    if MEAN_SIMILARITY not in table.columns:
        raise EarmarkError(f"{source} has no {MEAN_SIMILARITY}; score with a coherence bundle")
    scored = pl.col("status") == Status.OK
    number = pl.col(MEAN_SIMILARITY).cast(pl.String).str.replace(",", ".", literal=True)
    table = table.with_columns(pl.when(scored).then(number.cast(pl.Float64, strict=False)))
    if bad := [*table.filter(scored & ~pl.col(MEAN_SIMILARITY).is_finite().fill_null(False))["id"]]:
        raise EarmarkError(f"{source}: {MEAN_SIMILARITY} is not a number for {some(bad)}")
    means = table[MEAN_SIMILARITY]
    scores = rule_scores(means.to_numpy(), batch_cut(means.drop_nulls().to_numpy(), fake_share))
    table = table.drop(set(DERIVED_COLUMNS) - {"seen"}, strict=False)
    table = table.with_columns(pl.Series("score", scores, nan_to_null=True))
    return with_verdicts(table, BELOW_THE_CUT)


def store_reference(
    out: Path, batch: Domain, embedder: WindowEmbedder, fake_share: float
) -> Bundle:
    means = np.sort(mean_similarity(batch.features))
    rule = PercentileRule(embedder, fake_share, len(means))
    rule.cut.fill_(batch_cut(means, fake_share))
    rule.reference.copy_(torch.from_numpy(means))
    notice = f"{RULE_NOTICE} It assumes that {fake_share:.0%} of its reference batch was fake."
    return save_detector(out, rule, BELOW_THE_CUT, batch.seen("reference"), {"notice": notice})
