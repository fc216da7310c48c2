"""The grid search for an ensemble's weights and threshold."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from earmark_coherence.statistics import Floats
from earmark_core.errors import EarmarkError

Objective = Literal["balanced", "f1"]

MOST_EXPERTS = 8
THRESHOLDS = np.arange(5, 96) / 100
_SHARES = 10  # weights are multiples of a tenth


@dataclass(frozen=True)
class Mixture:
    weights: Floats
    threshold: float  # of the weighted probability; at or above it means spoof


def search_mixture(
    probabilities: Floats, is_spoof: NDArray[np.bool_], objective: Objective
) -> Mixture:
    """The best on these [clips, experts].

    Ties go to the most even weights, and then to the threshold nearest one half.
    """
    experts = probabilities.shape[1]
    check_expert_count(experts)
    choices = combinations_with_replacement(range(experts), _SHARES)
    grid = np.array([np.bincount(choice, minlength=experts) for choice in choices])
    grid = grid[np.argsort((grid**2).sum(axis=1), kind="stable")] / _SHARES
    thresholds = THRESHOLDS[np.argsort(np.abs(THRESHOLDS - 0.5), kind="stable")]
    merits = np.array([_merit(probabilities @ w, is_spoof, thresholds, objective) for w in grid])
    row, column = np.unravel_index(merits.round(12).argmax(), merits.shape)
    return Mixture(grid[row], float(thresholds[column]))


def check_expert_count(experts: int) -> None:
    if not 1 <= experts <= MOST_EXPERTS:
        raise EarmarkError(f"the search takes 1 to {MOST_EXPERTS} experts, not {experts}")


def _merit(
    mixed: Floats, is_spoof: NDArray[np.bool_], thresholds: Floats, objective: Objective
) -> Floats:
    genuine, spoof = np.sort(mixed[~is_spoof]), np.sort(mixed[is_spoof])
    alarms, hits = (len(own) - own.searchsorted(thresholds) for own in (genuine, spoof))
    if objective == "f1":
        return 2 * hits / (hits + alarms + len(spoof))
    return hits / len(spoof) - alarms / len(genuine)
