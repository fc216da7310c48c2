"""The error of each stopping rule by a deadline, at its own coverage and at equal ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from earmark_audit.conditions import Condition
from earmark_audit.estimates import Estimate, Values, figure
from earmark_audit.measuring import Measurer, versus
from earmark_audit.subjects import Subject
from earmark_streaming.analysis import POOLED
from earmark_streaming.rules import Rule
from earmark_streaming.tracks import Matrix, Tracks


class Calls(NamedTuple):
    """All but `is_spoof` have a row for each call, and NaN where it has no score."""

    probabilities: Matrix
    times: Matrix
    last: Values  # the probability at the last prefix
    is_spoof: np.ndarray
    offered: np.ndarray  # False for a partial fake that is genuine up to the deadline


def answer_share(rule: Rule, calls: Calls, coverage: float, seed: int = 0) -> Values:
    """1 for a wrong answer, 0 for a right one and NaN for none, on a share of the calls.

    Theta is set, without the labels, to where the rule decides that share. If no theta does, the
    surest of the other calls are forced at their last prefix.
    """
    leaning = np.where(calls.times >= rule.earliest, calls.probabilities - 0.5, np.nan)
    sides = np.nan_to_num([leaning, -leaning], nan=-1)
    padded = np.pad(sides, ((0, 0), (0, 0), (rule.persistence - 1, 0)), constant_values=-1)
    runs = sliding_window_view(padded, rule.persistence, axis=2).min(axis=3)  # [2, calls, steps]
    # The highest theta, less one half, at which the rule stops at each step.
    strength = runs.max(axis=0)
    can_stop = strength.max(axis=1) > 0
    sureness = np.where(can_stop, strength.max(axis=1), abs(calls.last - 0.5) - 1)
    judged = np.flatnonzero(~np.isnan(calls.last))
    judged = np.random.default_rng(seed).permutation(judged)  # ties must not follow the labels
    count = round(coverage * calls.offered.sum())
    chosen = judged[np.argsort(-sureness[judged], kind="stable")[:count]]
    margin = max(sureness[chosen].min(initial=1), np.finfo(float).tiny)
    stop = (strength[chosen] >= margin).argmax(axis=1)
    says_spoof = np.where(can_stop[chosen], leaning[chosen, stop] > 0, calls.last[chosen] >= 0.5)
    wrong = np.full(len(sureness), np.nan)
    wrong[chosen] = says_spoof != calls.is_spoof[chosen]
    return wrong


def call_figures(
    measurer: Measurer, conditions: Sequence[Condition], coverages: Sequence[float]
) -> dict[str, Any]:
    """By channel, then by detector. The channels that ran are also pooled, under one theta."""
    groups = {condition.title: [condition] for condition in conditions}
    if len(running := [one for one in conditions if not one.skipped]) > 1:
        groups = {POOLED: running, **groups}
    return {name: _compare(measurer, group, coverages) for name, group in groups.items()}


def _compare(
    measurer: Measurer, group: Sequence[Condition], coverages: Sequence[float]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    reference: dict[str, Estimate | None] = {}

    def rate(events: Values) -> Estimate | None:
        return measurer.draws.rate(events.reshape(len(group), -1))

    for subject in measurer.subjects:
        if reason := group[0].obstacle(subject):
            found[subject.name] = {"skipped": reason}
            continue
        assert subject.policy is not None
        parts = [_calls(measurer, condition, subject) for condition in group]
        calls, rule = Calls(*map(np.concatenate, zip(*parts, strict=True))), subject.policy.rule
        own = rule.decide(calls.probabilities, calls.times)
        decided = own.decided & ~np.isnan(calls.last)
        entry: dict[str, Any] = {
            "calls": int(calls.offered.sum()),
            "unscored": int((calls.offered & np.isnan(calls.last)).sum()),
            "coverage": figure(rate(np.where(calls.offered, decided, np.nan))),
            "error": figure(rate(np.where(decided, own.says_spoof != calls.is_spoof, np.nan))),
            "at_coverage": {},
        }
        for coverage in coverages:
            key, wrong = f"{coverage:g}", answer_share(rule, calls, coverage)
            answered = int((~np.isnan(wrong)).sum())
            # Too many calls without a score leave the coverage out of reach.
            error = rate(wrong) if answered == round(coverage * entry["calls"]) else None
            entry["at_coverage"][key] = {"answered": answered, "error": figure(error)}
            if subject is measurer.subjects[0]:
                reference[key] = error
            else:
                entry["at_coverage"][key]["versus"] = versus(error, reference.get(key))
        found[subject.name] = entry
    return found


def _calls(measurer: Measurer, condition: Condition, subject: Subject) -> Calls:
    """A row for each clip of the sample."""
    assert subject.policy is not None
    schedule, ids = subject.policy.schedule, measurer.clips["id"]
    table = measurer.tables[condition.name][subject.name].table
    probabilities, times = np.full((2, len(ids), len(schedule.ends)), np.nan)
    last = np.full(len(ids), np.nan)
    if table["score"].count():
        tracks = Tracks.of(table, schedule.seconds)
        row_of = {name: row for row, name in enumerate(ids)}
        rows = [row_of[name] for name in tracks.ids]
        probabilities[rows] = subject.policy.calibrators.probabilities(tracks.scores)
        times[rows], last[rows] = tracks.times, tracks.final(probabilities[rows])
    offered = ids.is_in(table["id"].cast(pl.String).implode()).to_numpy()
    return Calls(probabilities, times, last, measurer.draws.is_spoof, offered)
