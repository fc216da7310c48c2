"""Stored prefix scores as a matrix, on which any rule can be tried at once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_core.errors import EarmarkError, some
from earmark_core.labels import Label, Status
from earmark_core.tables import LINE, read_table

log = logging.getLogger(__name__)

Matrix = NDArray[np.float64]  # [clips, steps]

_NUMBERS = ("prefix_samples", "scheduled_samples", "sample_rate", "score")
_IS_OK = pl.col("status").str.to_lowercase() == Status.OK
_TOO_FEW = "is no likely count of samples; write it with no thousands separator"


@dataclass(frozen=True)
class Tracks:
    """The clips whose last prefix has a score; `unjudged` counts the others."""

    steps: NDArray[np.float64]  # scheduled seconds
    scores: Matrix  # NaN where a prefix was not scored
    times: Matrix  # seconds heard; NaN once the clip has ended
    is_spoof: NDArray[np.bool_]
    ids: NDArray[np.str_]
    unjudged: int = 0

    @classmethod
    def of(cls, table: pl.DataFrame, steps: Sequence[float] | None = None) -> "Tracks":
        if "label" not in table.columns or table["label"].has_nulls():
            raise EarmarkError("prefix scores need a label for each clip; score a labelled dataset")
        ids, first, clip = np.unique(table["id"].to_numpy().astype(str), True, True)
        scheduled = _seconds(table, "scheduled_samples")
        known = np.unique(scheduled) if steps is None else np.asarray(steps)
        if not np.isin(scheduled, known).all():
            raise EarmarkError("the prefixes follow another schedule than the calibration's")
        scores, times = np.full((2, len(ids), len(known)), np.nan)
        place = clip, known.searchsorted(scheduled)
        scores[place] = table["score"].to_numpy()
        times[place] = _seconds(table, "prefix_samples")
        heard = ~np.isnan(times)
        broken = (heard.sum(1) != np.bincount(clip)) | (heard[:, 1:] > heard[:, :-1]).any(1)
        if (broken := broken | ~heard[:, 0]).any():
            raise EarmarkError(f"prefixes are missing or repeated for {some(ids[broken])}")
        every = cls(known, scores, times, (table["label"] == Label.SPOOF).to_numpy()[first], ids)
        judged = ~np.isnan(every.final(scores))
        return replace(every[judged], unjudged=int((~judged).sum()))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Tracks":
        parts = (self.scores, self.times, self.is_spoof, self.ids)
        return Tracks(self.steps, *(part[rows] for part in parts))  # type: ignore[arg-type]

    def final(self, values: Matrix) -> NDArray[np.float64]:
        """Each clip's value at its last prefix."""
        return values[np.arange(len(values)), (~np.isnan(self.times)).sum(axis=1) - 1]


def read_prefix_table(path: Path) -> pl.DataFrame:
    """What `earmark stream scores` wrote for a labelled dataset."""
    table = read_table(path, ("id", "label", "status", "channel", "onset_samples", *_NUMBERS))
    table.require("id", "label", "channel", *_NUMBERS[:-1])
    for column in _NUMBERS:
        table = table.with_numbers(column)
    # A spreadsheet's 16,000 or 16.000 would otherwise count as 16.
    table.refuse(pl.col("sample_rate") < 1000, "id", f"the sample rate of {{}} {_TOO_FEW}")
    for column in _NUMBERS[:2]:
        few = pl.col(column).is_between(0, 100, "none") | (pl.col(column) % 1 != 0)
        table.refuse(
            few & (pl.col("status").is_null() | _IS_OK), "id", f"{column} of {{}} {_TOO_FEW}"
        )
    lacking = _IS_OK & pl.col("score").is_null()
    table.refuse(lacking, "id", "a prefix of {} has the status ok but no score")
    repeated = ~pl.struct("id", "scheduled_samples").is_first_distinct()
    table.refuse(repeated, "id", "this prefix of {} is repeated")
    return table.with_labels().frame.drop(LINE)


def by_channel(
    dev: Sequence[pl.DataFrame], test: Sequence[pl.DataFrame]
) -> tuple[dict[str, Tracks], dict[str, Tracks]]:
    """Tables of both sides on one schedule, by the channel that each was scored through."""
    every = [*dev, *test]
    steps = sorted({s for t in every for s in np.unique(_seconds(t, "scheduled_samples"))})
    if len({bool(table["onset_samples"].count()) for table in every}) > 1:
        raise EarmarkError("some of these tables start at the speech onset, and others do not")
    fitting, reported = (
        {table["channel"][0]: Tracks.of(table, steps) for table in side} for side in (dev, test)
    )
    if (len(fitting), len(reported)) != (len(dev), len(test)) or reported.keys() - fitting.keys():
        raise EarmarkError("give one dev table for each test table's channel, and no channel twice")
    for name, tracks in reported.items():
        if len(shared := np.intersect1d(tracks.ids, fitting[name].ids)) == len(tracks):
            raise EarmarkError(f"the test clips are also dev clips: {some(shared)}")
        if len(shared):
            message = "%s: %d test clip(s) have a dev clip's id, so figures may be optimistic: %s"
            log.warning(message, name, len(shared), some(shared))
    return fitting, reported


def _seconds(table: pl.DataFrame, column: str) -> NDArray[np.float64]:
    """Divided as in a session; polars may multiply by the reciprocal, and round otherwise."""
    return table[column].to_numpy() / table["sample_rate"].to_numpy()
