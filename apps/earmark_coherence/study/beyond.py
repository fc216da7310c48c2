"""The paper's open problems, each measured against the fixed ensemble on held-out clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_coherence.detectors import probabilities
from earmark_coherence.domain import Domain
from earmark_coherence.drift import FEWEST_CLIPS, find_drift
from earmark_coherence.fitting import Fit
from earmark_coherence.inversion import FEWEST_PER_CLASS, corrected, find_inversions
from earmark_coherence.results import Result, Scored, compare, shortcuts
from earmark_coherence.study.ensemble import fixed
from earmark_coherence.study.routing import ByLikeness, ByMerit
from earmark_coherence.tuning import search_mixture
from earmark_core.labels import Label
from earmark_evaluation.report.blocks import Section, Table, number
from earmark_metrics.eer import Trials
from earmark_metrics.paired import paired_interval

_DRAWS = 20
_SHORTCUTS = ("Duration", "Bandwidth")


def drift(fit: Fit, targets: Sequence[Domain]) -> tuple[Result, Section]:
    results: Result = {}
    rows = []
    for target in (target for target in targets if len(target.features) >= FEWEST_CLIPS):
        for source, trained in zip(fit.sources, fit.trained, strict=True):
            expert = trained.expert
            drifted = [own.feature for own in find_drift([expert], target.features) if own.drifted]
            both = (
                Trials.of(trained.out_of_fold, source.is_spoof),
                Trials.of(expert.probability(target.features), target.is_spoof),
            )
            aucs, errors = [own.auc() for own in both], [_balanced_error(own, 0.5) for own in both]
            entry = {"drifted": drifted, "auc": aucs, "balanced_error": errors}
            results.setdefault(target.name, {})[expert.name] = entry
            cells = (
                f"{len(target.features)} of {len(target.table)}",
                f"{len(drifted)} of {len(expert.features)}",
                "{:.2f} to {:.2f}".format(*aucs),
                "{:.0%} to {:.0%}".format(*errors),
            )
            rows.append((target.name, expert.name, *cells, *_shortcut_cells(target)))
    header = ("Target", "Expert", "Scored", "Drifted", "AUC", "Balanced error", *_SHORTCUTS)
    caption = (
        "The features that are found to have drifted, without labels; and how the expert's "
        "figures change from its own data to the target."
    )
    return results, Section("Drift", [Table(caption, header, rows, 2)] if rows else [])


def inversion(fit: Fit, targets: Sequence[Domain], labelled: int) -> tuple[Result, Section]:
    results: Result = {}
    rows, skipped = [], []
    for target in (*targets, _with_swapped_labels(fit.rest)):
        draws = defaultdict(list)
        for given, test in _draws(target, labelled, fit.settings.seed):
            for arm, figures in _repairs(fit, target, given, test).items():
                draws[arm].append(figures)
        skipped += [] if draws else [target.name]
        for arm, found in draws.items():
            auc, error, flips, scored = np.mean(found, axis=0).tolist()
            entry = {"auc": auc, "balanced_error": error, "flipped": flips, "draws": len(found)}
            results.setdefault(target.name, {})[arm] = entry
            counts = (len(found), f"{scored:.0f} of {len(target.table)}", f"{flips:.1f}")
            figures_shown = (f"{auc:.2f}", f"{error:.1%}", *_shortcut_cells(target))
            rows.append((target.name, arm, *counts, *figures_shown))
    caption = (
        f"Means over draws of {labelled} labelled clips, tested on the target's other speakers. "
        "Retuning searches the weights and threshold again for balanced accuracy. Swapping the "
        "labels simulates a full inversion."
    )
    header = ("Target", "Repair", "Draws", "Scored", "Flips", "AUC", "Balanced error", *_SHORTCUTS)
    blocks: list[Table | str] = [Table(caption, header, rows, 2)] if rows else []
    if skipped:
        blocks.append(f"Too few clips or speakers to try it on: {'; '.join(skipped)}.")
    return results, Section("Correcting inversion", blocks)


def _with_swapped_labels(domain: Domain) -> Domain:
    swapped = pl.col("label").replace([*map(str, Label)], [*map(str, reversed(Label))])
    return replace(domain, name=f"{domain.name}, swapped", table=domain.table.with_columns(swapped))


def _shortcut_cells(domain: Domain) -> list[str]:
    return [f"{auc:.2f}" for auc in shortcuts(domain).values()]


def _balanced_error(trials: Trials, threshold: float) -> float:
    return sum(trials.rates_at(threshold)) / 2


def _draws(target: Domain, size: int, seed: int) -> Iterator[tuple[NDArray, NDArray]]:
    """Labelled rows from as few groups as hold enough, and the rows of all other groups."""
    rng, groups, is_spoof = np.random.default_rng(seed), target.groups, target.is_spoof
    for _ in range(_DRAWS):
        ranks = rng.permutation(groups.max() + 1)[groups]
        order = np.lexsort((rng.random(len(groups)), ranks))
        given = np.concatenate([order[is_spoof[order] == own][: size // 2] for own in (0, 1)])
        test = np.flatnonzero(~np.isin(groups, groups[given]))
        if np.bincount(is_spoof[test], minlength=2).min() >= FEWEST_PER_CLASS // 2:
            yield given, test


def _repairs(fit: Fit, target: Domain, given: NDArray, test: NDArray) -> dict[str, list[float]]:
    features, is_spoof = target.features, target.is_spoof
    found = find_inversions(fit.experts, features[given], is_spoof[given])
    flips, figures = sum(own.inverted for own in found), {}
    for names, experts, flipped in (
        (("fixed", "retuned"), fit.experts, 0),
        (("flipped", "flipped and retuned"), corrected(fit.experts, found), flips),
    ):
        each = probabilities(experts, features)
        retuned = search_mixture(each[given], is_spoof[given], "balanced")
        for name, mixture in zip(names, (fit.mixture, retuned), strict=True):
            trials = Trials.of(each[test] @ mixture.weights, is_spoof[test])
            error = _balanced_error(trials, mixture.threshold)
            figures[name] = [trials.auc(), error, flipped, len(test)]
    return figures


def routing(fit: Fit, targets: Sequence[Domain]) -> tuple[Result, Section]:
    if len(fit.experts) < 2:
        return {}, Section("Routing")
    arms = {f"{target.name}, fixed": fixed(fit, target) for target in targets}
    changes = {}
    for name, router in (("by likeness", ByLikeness(fit)), ("by merit", ByMerit(fit))):
        threshold = fit.threshold_for(router.probability(fit.held))
        for target in targets:
            key = f"{target.name}, {name}"
            arms[key] = Scored(target, router.probability(target), threshold)
            changes[key] = _error_change(arms[key], fixed(fit, target))
    caption = "Each gate's threshold comes from the same hold-out as the fixed ensemble's."
    results, table = compare(caption, "Target", dict(sorted(arms.items())))
    for key, (estimate, interval) in changes.items():
        results[key].update(error_change=estimate, error_change_interval=interval)
    rows = [(key, number(*change, "{:+.1%}")) for key, change in sorted(changes.items())]
    caption = "The change in balanced error from the fixed ensemble, paired by speaker."
    return results, Section("Routing", [table, Table(caption, ("Target", "Change"), rows)])


def _error_change(new: Scored, old: Scored) -> tuple[float | None, tuple[float, float] | None]:
    is_spoof = new.domain.is_spoof
    classes = np.array([~is_spoof, is_spoof])[:, None]  # [class, seed, clip]
    errors = [classes & ((arm.scores >= arm.threshold) != is_spoof) for arm in (new, old)]
    found = paired_interval(errors, classes, new.domain.groups, [[0.5, 0.5], [-0.5, -0.5]])
    return found.estimate, found.interval
