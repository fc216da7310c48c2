"""From score and key files to figures. Needs no torch."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from earmark_core.errors import EarmarkError
from earmark_core.keys import read_keys
from earmark_core.labels import Label
from earmark_core.units import Seconds
from earmark_metrics.frames import check_threshold
from earmark_metrics.keyed import Keyed, join_keys
from earmark_metrics.official import read_verifier_scores
from earmark_metrics.score_table import Polarity, read_scores, scores_in_memory
from earmark_metrics.summary import Summary, summarise


def evaluate_scores(
    scores: Path | pl.DataFrame,
    keys: Path | None = None,
    higher_is: Polarity | None = None,
    spoof_is: int | None = None,
    asv_scores: Path | None = None,
    asv_keys: Path | None = None,
    subset: str | None = None,
    by: Sequence[str] | None = None,
    resolution: Seconds | None = None,
    threshold: float | None = None,
    frame_threshold: float | None = None,
) -> tuple[Summary, pl.DataFrame]:
    """The figures, and the labelled table behind them. `threshold` is on the file's own scale."""
    if isinstance(scores, pl.DataFrame):
        if higher_is == "bonafide":
            raise EarmarkError("in a table in memory, higher must mean spoof; negate its scores")
        table = scores_in_memory(scores, spoof_is)
    else:
        table = read_scores(scores, higher_is, spoof_is)
    if subset and not keys:
        raise EarmarkError("--subset chooses among the rows of --keys, which is missing")
    if asv_keys and not asv_scores:
        raise EarmarkError("--asv-keys needs --asv-scores")
    keyed = join_keys(table, read_keys(keys, spoof_is), subset) if keys else Keyed(table)
    table = keyed.scores
    if threshold is not None:
        check_threshold(threshold)
        table = with_verdicts(table, -threshold if higher_is == "bonafide" else threshold)
    verifier = read_verifier_scores(asv_scores, asv_keys, subset) if asv_scores else None
    summary = summarise(
        table, by, verifier, keyed.tandem_form, resolution, frame_threshold=frame_threshold
    )
    if frame_threshold is not None:
        table = table.with_columns(frame_threshold=pl.lit(float(frame_threshold)))
    summary.notes[:0] = keyed.notes
    return summary, table


def with_verdicts(table: pl.DataFrame, threshold: float) -> pl.DataFrame:
    words = {True: Label.SPOOF.value, False: Label.BONAFIDE.value}
    verdict = (pl.col("score") >= threshold).replace_strict(words, default=None)
    return table.with_columns(verdict=verdict, threshold=pl.lit(threshold))
