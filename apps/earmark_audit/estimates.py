"""Figures with intervals. All share one set of bootstrap draws, so any two are paired."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_core.files import digest
from earmark_core.labels import Label
from earmark_metrics.bootstrap import MIN_SPEAKERS, TAIL, deal, drawn_curves, unseen_rate
from earmark_metrics.eer import Trials, crossing

Values = NDArray[np.float64]  # one for each clip of the sample; NaN where it has none
Figure = dict[str, float]  # `value`, with the `low` and `high` ends of its 95% interval

DRAWS = 1000


@dataclass(frozen=True)
class Estimate:
    """The interval reaches `slack` to each side at least, since draws repeat only what occurred."""

    value: float
    draws: Values
    slack: float
    limits: tuple[float, float] = (0, 1)

    def figure(self) -> Figure:
        drawn = np.append(self.draws[~np.isnan(self.draws)], self.value)
        low, high = np.quantile(drawn, [TAIL, 1 - TAIL])
        return {
            "value": self.value,
            "low": float(max(min(low, self.value - self.slack), self.limits[0])),
            "high": float(min(max(high, self.value + self.slack), self.limits[1])),
        }


def figure(estimate: Estimate | None) -> Figure | None:
    return None if estimate is None else estimate.figure()


def difference(one: Estimate | None, other: Estimate | None) -> Figure | None:
    if one is None or other is None:
        return None
    slack = max(one.slack, other.slack)
    return Estimate(one.value - other.value, one.draws - other.draws, slack, (-1, 1)).figure()


def ratio(one: Estimate | None, other: Estimate | None) -> Figure | None:
    """None if `other` may be zero."""
    if one is None or other is None or other.figure()["low"] <= 0:
        return None
    draws = one.draws / np.maximum(other.draws, 1e-9)
    return Estimate(one.value / other.value, draws, one.slack / other.value, (0, np.inf)).figure()


class Draws:
    """Over speakers if each class has enough of them, and otherwise over clips."""

    def __init__(self, clips: pl.DataFrame, seed: int, by_speaker: bool = True) -> None:
        speakers = clips.group_by("label").agg(pl.col("speaker").n_unique())["speaker"]
        by_speaker &= not clips["speaker"].has_nulls() and bool((speakers >= MIN_SPEAKERS).all())
        self.unit = "speakers" if by_speaker else "clips"
        units = clips["speaker" if by_speaker else "digest"].rank("dense").to_numpy()
        self._blocks, self._weights = deal(units, DRAWS, np.random.default_rng(seed))
        self.is_spoof: NDArray[np.bool_] = (clips["label"] == Label.SPOOF).to_numpy()
        self._eers: dict[str, Estimate] = {}

    def rate(self, events: Values) -> Estimate | None:
        """The mean of zeros and ones. Leading axes hold further events of the same clips."""
        known = np.atleast_2d(~np.isnan(events))
        if not known.any():
            return None
        parts = np.atleast_2d(np.nan_to_num(events)).sum(axis=0), known.sum(axis=0)
        sums, counts = (
            self._weights @ np.bincount(self._blocks, part, self._weights.shape[1])
            for part in parts
        )
        with np.errstate(invalid="ignore"):  # a draw with none of these clips
            draws = sums / counts
        return Estimate(float(np.nanmean(events)), draws, unseen_rate(int(known.any(0).sum())))

    def cllr(self, genuine: Values, spoof: Values) -> Estimate | None:
        """In bits, from log-likelihood ratios."""
        with np.errstate(invalid="ignore"):
            one, other = (self.rate(np.logaddexp(0, x) / np.log(4)) for x in (genuine, -spoof))
        if one is None or other is None:
            return None
        return Estimate(one.value + other.value, one.draws + other.draws, 0, (0, np.inf))

    def eer(self, genuine: Values, spoof: Values) -> Estimate | None:
        """A clip may stand in both classes, as the host of a fake insert does."""
        both = np.stack([genuine, spoof])
        classes, rows = np.nonzero(~np.isnan(both))
        if not (fewest := int(np.bincount(classes, minlength=2).min())):
            return None
        if (key := digest(both.tobytes())) not in self._eers:
            scores, is_spoof = both[classes, rows], classes == 1
            trials = Trials.of(scores, is_spoof)
            alarms, hits = drawn_curves(scores, is_spoof, self._blocks[rows], self._weights, trials)
            draws = np.asarray(crossing(alarms, 1 - hits), np.float64)
            self._eers[key] = Estimate(trials.eer().rate, draws, unseen_rate(fewest))
        return self._eers[key]
