"""Bootstrap intervals from resampled counts, so that no draw sorts the scores again."""

import numpy as np
from numpy.typing import NDArray

from earmark_metrics.costs import min_dcf
from earmark_metrics.eer import ErrorCurve, Trials, crossing

Interval = tuple[float, float]

TAIL = (1 - 0.95) / 2  # on each side of an interval
MIN_SPEAKERS = 5  # fewer give too few distinct resamples
_BLOCKS = 512  # more units than this are dealt at random into blocks, which are resampled whole
_POINTS = 64  # thresholds in the body and in each tail of each class


def intervals(
    scores: NDArray[np.floating],
    is_spoof: NDArray[np.bool_],
    units: NDArray[np.integer],
    trials: Trials,
    draws: int = 1000,
    seed: int = 0,
) -> dict[str, Interval]:
    """95% percentile intervals of `eer`, `auc` and `min_dcf`.

    Trials that share a number in `units` (a speaker, or a clip's frames) are drawn together.
    """
    blocks, weights = deal(units, draws, np.random.default_rng(seed))
    false_alarms, hits = drawn_curves(scores, is_spoof, blocks, weights, trials)
    whole = ~np.isnan(false_alarms[:, 0] + hits[:, 0])  # a draw needs both classes
    false_alarms, hits = false_alarms[whole], hits[whole]
    statistics = {
        "eer": crossing(false_alarms, 1 - hits),
        "auc": np.trapezoid(hits, false_alarms),
        "min_dcf": min_dcf(ErrorCurve(false_alarms, 1 - hits)),
    }
    found = {name: np.quantile(values, [TAIL, 1 - TAIL]) for name, values in statistics.items()}
    if trials.bonafide[-1] < trials.spoof[0]:
        unseen = unseen_rate(min(len(trials.bonafide), len(trials.spoof)))
        cost = float(min_dcf(ErrorCurve(np.array([0, unseen]), np.array([1, unseen]))))
        return {"eer": (0.0, unseen), "auc": (1 - unseen, 1.0), "min_dcf": (0.0, cost)}
    return {name: (float(low), float(high)) for name, (low, high) in found.items()}


def unseen_rate(trials: int) -> float:
    """The exact binomial bound on an error that never occurred, which no resample can produce."""
    return 1 - TAIL ** (1 / trials)


def deal(
    units: NDArray[np.integer], draws: int, rng: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Each trial's block, and how often each draw takes each block [draws, blocks]."""
    present = np.flatnonzero(np.bincount(units))
    count = min(len(present), _BLOCKS)
    block_of_unit = np.zeros(present[-1] + 1, dtype=np.int32)
    block_of_unit[present] = rng.permutation(len(present)) % count
    weights = rng.multinomial(count, np.full(count, 1 / count), size=draws)
    return block_of_unit[units], weights.astype(np.float64)


def drawn_curves(
    scores: NDArray[np.floating],
    is_spoof: NDArray[np.bool_],
    blocks: NDArray[np.int32],
    weights: NDArray[np.float64],
    trials: Trials,
) -> NDArray[np.float64]:
    """False alarms and hits [2, draws, thresholds]; NaN for a class that a draw lacks."""
    thresholds, (draws, count) = _thresholds(trials), weights.shape
    bins = len(thresholds) + 1
    cells = bins - 1 - thresholds.searchsorted(scores, "right")  # bin 0 holds the highest scores
    cells += (blocks * 2 + is_spoof) * bins
    counts = np.bincount(cells, minlength=count * 2 * bins).reshape(count, 2, bins)
    flagged = np.pad(counts.cumsum(axis=2), ((0, 0), (0, 0), (1, 0))).astype(np.float64)
    drawn = (weights @ flagged.reshape(count, -1)).reshape(draws, 2, bins + 1)
    with np.errstate(invalid="ignore"):
        return (drawn / drawn[:, :, -1:]).transpose(1, 0, 2)


def _thresholds(trials: Trials) -> NDArray[np.floating]:
    """Enough of the scores to trace the error curve, most densely where rates are small."""
    chosen = []
    for scores in (trials.bonafide, trials.spoof):
        tail = np.geomspace(1, len(scores), _POINTS).astype(int)
        body = np.linspace(1, len(scores), _POINTS).astype(int)
        chosen.append(scores[np.concatenate([tail - 1, -tail, body - 1])])
    return np.unique(np.concatenate(chosen))
