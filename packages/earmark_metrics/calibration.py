"""From scores to probabilities and verdicts, fitted on development data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.units import Seconds
from earmark_metrics.eer import Trials

_MIN_SLOPE = 1e-6  # per standard deviation; a negative slope would reverse the polarity
_WEIGHT_PRECISION = 4  # a standard deviation of 0.5


@dataclass(frozen=True)
class Platt:
    """An increasing affine map from scores to log-likelihood ratios."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, trials: Trials) -> "Platt":
        """Both classes weigh the same, so the data's class balance leaves no prior behind.

        Platt's softened targets keep the slope finite when the classes separate.
        """
        scores = np.concatenate([trials.bonafide, trials.spoof]).astype(np.float64)
        centre, scale = scores.mean(), scores.std() or 1.0
        is_spoof = np.arange(len(scores)) >= len(trials.bonafide)
        slope, intercept = _regress(((scores - centre) / scale)[:, None], is_spoof, 0)
        return cls(float(slope / scale), float(intercept - slope * centre / scale))

    def llr(self, scores: ArrayLike) -> NDArray[np.float64]:
        return self.slope * np.asarray(scores, dtype=np.float64) + self.intercept

    def probability(self, scores: ArrayLike, prior: float) -> NDArray[np.float64]:
        return np.exp(-np.logaddexp(0, -(self.llr(scores) + _log_odds(prior))))

    def even_odds_score(self, prior: float) -> float:
        """The score whose probability is one half."""
        return (-_log_odds(prior) - self.intercept) / self.slope


@dataclass(frozen=True)
class Calibration:
    """What turns one detector's scores into decisions, and what it was fitted under."""

    platt: Platt
    prior: float  # the share of spoofs that probabilities assume
    threshold: float  # scores at or above it get the verdict spoof
    eer_threshold: float
    frame_threshold: float | None
    join_temperature: float  # see `earmark_metrics.joining`
    weights: str  # the digest of the weights that gave the scores
    dataset: str
    channel: str | None = None
    duration: Seconds | None = None  # None for the detector's own protocol

    def probability(self, scores: ArrayLike) -> NDArray[np.float64]:
        return self.platt.probability(scores, self.prior)

    def verdict(self, score: float) -> Label:
        return Label.SPOOF if score >= self.threshold else Label.BONAFIDE


@dataclass(frozen=True)
class Blend:
    """Log-likelihood ratios from several detectors' scores. A score of NaN is no evidence."""

    platts: tuple[Platt, ...]
    weights: tuple[float, ...]
    bias: float

    @classmethod
    def fit(cls, scores: NDArray[np.float64], is_spoof: NDArray[np.bool_]) -> "Blend":
        """Calibrate each column of `scores`, then weigh the columns by logistic regression.

        No weight is negative, and a prior draws all towards the plain mean, which is what
        remains when few clips, or no errors, say nothing of which detector is better.
        """
        platts = tuple(
            Platt.fit(Trials.of(own[~np.isnan(own)], is_spoof[~np.isnan(own)])) for own in scores.T
        )
        *weights, bias = _regress(_evidence(platts, scores), is_spoof, _WEIGHT_PRECISION).tolist()
        return cls(platts, tuple(weights), bias)

    def llr(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return _evidence(self.platts, scores) @ self.weights + self.bias


def _evidence(platts: tuple[Platt, ...], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.nan_to_num([one.llr(own) for one, own in zip(platts, scores.T, strict=True)]).T


def _regress(
    columns: NDArray[np.float64], is_spoof: NDArray[np.bool_], precision: float
) -> NDArray[np.float64]:
    """A positive slope for each column, then the intercept, with both classes weighing the same.

    The slopes have a Gaussian prior of this `precision` around an equal share.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    counts, size = np.bincount(is_spoof), columns.shape[1]
    inputs, doubt = np.column_stack([columns, np.ones(len(columns))]), 1 / (counts.min() + 2)
    targets, weights = np.where(is_spoof, 1 - doubt, doubt), 1 / counts[is_spoof.astype(int)]
    start, pull = (np.append(np.full(size, v), 0) for v in (1 / size, precision / counts.min()))

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        llrs, moved = inputs @ parameters, parameters - start
        value = weights @ (np.logaddexp(0, llrs) - targets * llrs) + pull @ moved**2 / 2
        return value, (weights * (expit(llrs) - targets)) @ inputs + pull * moved

    bounds = [(_MIN_SLOPE, None)] * size + [(None, None)]
    return minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x


def _log_odds(probability: float) -> float:
    if not 0 < probability < 1:
        raise EarmarkError(f"the prior must lie between 0 and 1, not {probability}")
    return float(np.log(probability / (1 - probability)))
