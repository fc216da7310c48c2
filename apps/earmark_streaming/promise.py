"""The fastest rule whose error on decided calls is provably below a target.

Given how many calls of a class a fixed rule decides, its errors among them are binomial, so the
Clopper-Pearson bound holds at any sample size. A rule is accepted only if the bound holds for
both classes on every channel; that joint claim needs no correction, as a bad rule must slip past
the test of its own bad part. The search over rules does need one, and gets Bonferroni's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, log

import numpy as np
from scipy.special import betaincinv

from earmark_core.errors import EarmarkError
from earmark_streaming.rules import Calibrators, Rule, check_share
from earmark_streaming.tracks import Tracks

THETAS = (0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


@dataclass(frozen=True)
class Promise:
    target: float
    confidence: float
    bound: float  # the highest over classes and channels
    coverage: float  # on the worst channel, with the classes weighted by the prior
    latency: float  # likewise; a mean in seconds, with forced decisions
    clips: int


class UnsupportedTargetError(EarmarkError):
    """No rule can be shown to meet the target."""


def upper_bound(errors: int, trials: int, risk: float) -> float:
    """The error rate that is exceeded with a chance of `risk` at most."""
    return 1.0 if errors == trials else float(betaincinv(errors + 1, trials - errors, 1 - risk))


def split_clips(channels: Sequence[Tracks]) -> tuple[list[Tracks], list[Tracks]]:
    """A random third of each class to fit calibrators on, and the rest to bound errors on.

    A clip is on the same side on every channel.
    """
    rng, fitting = np.random.default_rng(0), list[str]()
    for is_spoof in (False, True):
        ids = np.unique(np.concatenate([t.ids[t.is_spoof == is_spoof] for t in channels]))
        fitting.extend(rng.permutation(ids)[: ceil(len(ids) / 3)])
    chosen = [(tracks, np.isin(tracks.ids, fitting)) for tracks in channels]
    return [t[rows] for t, rows in chosen], [t[~rows] for t, rows in chosen]


def fastest_safe_rule(
    rules: Sequence[Rule],
    calibrators: Calibrators,
    channels: Mapping[str, Tracks],
    target: float,
    confidence: float,
) -> tuple[Rule, Promise]:
    """`channels` must share no clip with the data behind `calibrators`."""
    check_share("target error", target)
    check_share("confidence", confidence)
    risk, weights = (1 - confidence) / len(rules), (1 - calibrators.prior, calibrators.prior)
    probabilities = {name: calibrators.probabilities(t.scores) for name, t in channels.items()}
    tried = []
    for rule in rules:
        bounds, coverages, latencies = [], [], []
        for name, tracks in channels.items():
            decisions = rule.decide(probabilities[name], tracks.times)
            wrong = decisions.says_spoof != tracks.is_spoof
            classes = ~tracks.is_spoof, tracks.is_spoof
            for label, members in zip(("bona fide", "spoof"), classes, strict=True):
                if not members.any():
                    raise UnsupportedTargetError(
                        f"no {label} clip is left to bound errors on {name}"
                    )
                errors = wrong[members & decisions.decided]
                seen = f"{errors.sum()} errors in {len(errors)} decided {label} calls on {name}"
                bounds.append((upper_bound(int(errors.sum()), len(errors), risk), seen))
            coverages.append(np.dot(weights, [decisions.decided[c].mean() for c in classes]))
            latencies.append(np.dot(weights, [decisions.latency[c].mean() for c in classes]))
        (bound, seen), clips = max(bounds), min(map(len, channels.values()))
        figures = (bound, float(min(coverages)), float(max(latencies)), clips)
        tried.append((rule, Promise(target, confidence, *figures), seen))
    if safe := [(rule, promise) for rule, promise, _ in tried if promise.bound <= target]:
        return min(safe, key=lambda pair: (pair[1].latency, pair[0].theta))
    _, best, seen = min(tried, key=lambda item: item[1].bound)
    raise UnsupportedTargetError(
        f"these data cannot support an error of {target:.2%} at {confidence:.0%} confidence. The "
        f"tightest bound is {best.bound:.2%}, from {seen}. Even with no error, the target needs "
        f"{ceil(log(risk) / log(1 - target))} decided calls of each class, apart from the third "
        "of the clips that fits the calibrators."
    )
