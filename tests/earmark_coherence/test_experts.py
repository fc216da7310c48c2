from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

from earmark_coherence.domain import Domain, join
from earmark_coherence.drift import find_drift
from earmark_coherence.expert import Scaling
from earmark_coherence.fitting import fit_ensemble
from earmark_coherence.inversion import corrected, find_inversions
from earmark_coherence.splitting import domain_folds, grouped_folds, hold_out
from earmark_coherence.statistics import FEATURES
from earmark_coherence.study.ablations import coral
from earmark_coherence.study.features import inverted_features
from earmark_coherence.study.routing import ByLikeness, ByMerit
from earmark_coherence.training import ExpertSettings, train_expert
from earmark_coherence.tuning import search_mixture
from earmark_core.errors import EarmarkError

PAPER = ExpertSettings()


@pytest.mark.parametrize(("speakers", "folds"), [(20, 5), (3, 3), (2, 2)])
def test_no_speaker_spans_folds(make_domain, speakers, folds):
    domain = make_domain(speakers=speakers)
    found, names = domain_folds(domain, 5, 0), domain.table["speaker"]
    assert len(found) == folds
    assert sorted(row for _, test in found for row in test) == list(range(200))
    assert not any(set(names[own]) & set(names[test]) for own, test in found)


def test_uneven_groups_are_split_whenever_they_can_be():
    rng = np.random.default_rng(0)
    for _ in range(100):
        counts = rng.choice([0, 0, 1, 3, 20], (4, 2))  # [group, class]
        groups, labels = np.divmod(np.repeat(np.arange(8), counts.ravel()), 2)
        sides = (np.array(side) for side in product([False, True], repeat=4))
        possible = any(counts[side].sum(0).all() and counts[~side].sum(0).all() for side in sides)
        folds = grouped_folds(labels == 1, groups, 5, 0)
        assert bool(folds) == possible
        assert not any(set(groups[own]) & set(groups[test]) for own, test in folds)


def test_one_speaker_cannot_be_split(make_domain):
    with pytest.raises(EarmarkError, match="at least two"):
        train_expert(make_domain(speakers=1), PAPER)


def test_songs_groups_and_copies_tie_clips_in_chains(make_domain):
    domain = make_domain(6, speakers=6)
    table = domain.table.with_columns(
        song=pl.Series(["a", "a", None, None, None, None]),
        group=pl.Series([None, "g", "g", None, None, None]),
        digest=pl.Series(list("123445")),
    )
    assert Domain("", table, domain.features, domain.static).groups.tolist() == [0, 0, 0, 1, 1, 2]


def test_selection_takes_the_strongest_in_either_direction(make_domain):
    domain = make_domain(entropy=-3, q50=2, lag1_mean=9)
    trained = train_expert(domain, PAPER)
    assert (trained.expert.features[:2], len(trained.expert.features)) == (["entropy", "q50"], 8)
    assert roc_auc_score(domain.is_spoof, trained.out_of_fold) > 0.95
    quartiles = np.percentile(trained.expert.inputs(domain.features), [25, 50, 75], axis=0)
    assert (quartiles[1], quartiles[2] - quartiles[0]) == (pytest.approx(0), pytest.approx(1))
    free = train_expert(domain, ExpertSettings(features="length-free")).expert
    assert free.features[0] == "lag1_mean"


def test_greedy_selection_stops_when_nothing_helps(make_domain):
    settings = ExpertSettings(selection="greedy", folds=2)
    assert train_expert(make_domain(60, iqr=20), settings).expert.features == ["iqr"]


def test_scaler_and_selection_never_see_the_fold_that_they_score(make_domain, monkeypatch):
    domain, seen, fit = make_domain(), [], Scaling.fit
    monkeypatch.setattr(Scaling, "fit", lambda values: seen.append(len(values)) or fit(values))
    train_expert(domain, PAPER)
    assert seen == [160] * 10 + [200] * 2


def test_noise_scores_at_chance_out_of_fold(make_domain):
    domains = [make_domain(60, seed=seed) for seed in range(12)]
    aucs = [roc_auc_score(d.is_spoof, train_expert(d, PAPER).out_of_fold) for d in domains]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)


def test_classes_weigh_the_same(make_domain):
    domain = make_domain(400, share=0.9)
    blank = replace(domain, features=np.full_like(domain.features, np.nan))
    assert train_expert(blank, PAPER).out_of_fold == pytest.approx(0.5, abs=1e-3)


def test_shap_values_add_up_to_the_probability(make_domain):
    domain = make_domain(std=3)
    expert = train_expert(domain, PAPER).expert
    values = expert.contributions(domain.features)
    assert expit(values.sum(axis=1)) == pytest.approx(expert.probability(domain.features), abs=1e-5)
    assert expert.features[np.abs(values[:, :-1]).mean(axis=0).argmax()] == "std"


@pytest.mark.parametrize(
    ("objective", "merit"), [("f1", f1_score), ("balanced", balanced_accuracy_score)]
)
def test_the_search_finds_the_best_on_its_grid(objective, merit):
    rng = np.random.default_rng(0)
    is_spoof = rng.random(50) < 0.3
    each = expit(rng.normal(size=(50, 2)) + is_spoof[:, None] * [1, 0.5])
    found = search_mixture(each, is_spoof, objective)
    grid = product(np.arange(11) / 10, np.arange(1, 20) / 20)
    best = max(merit(is_spoof, each @ [w, 1 - w] >= cut) for w, cut in grid)
    assert merit(is_spoof, each @ found.weights >= found.threshold) >= best


def test_only_the_hold_out_tunes_the_ensemble(make_domain):
    sources, target = [make_domain(seed=1, q5=4), make_domain(seed=2, q95=4)], make_domain(q95=4)
    fit = fit_ensemble(sources, target, PAPER)
    assert (len(fit.held.table), len(fit.rest.table)) == (40, 160)
    assert not set(fit.held.table["speaker"]) & set(fit.rest.table["speaker"])
    assert fit.mixture.weights[1] >= 0.5
    held = np.isin(target.table["id"], hold_out(target, 0.2, 0)[0].table["id"])
    again = fit_ensemble(sources, replace(target, features=target.features * held[:, None]), PAPER)
    assert (again.mixture.weights == fit.mixture.weights).all()
    with pytest.raises(EarmarkError, match="200 clip"):
        fit_ensemble([target], target, PAPER)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_drift_is_a_moved_feature_and_not_another_share_of_fakes(make_domain, share):
    expert = train_expert(make_domain(mean=4), PAPER).expert
    batch = make_domain(seed=1, share=share, mean=4).features
    assert not any(own.drifted for own in find_drift([expert], batch))
    batch[:, FEATURES.index("mean")] += 1.5
    assert [own.feature for own in find_drift([expert], batch) if own.drifted] == ["mean"]


def test_inversion_is_found_in_forty_clips_and_corrected(make_domain):
    sources = [make_domain(seed=1, mean=2), make_domain(seed=2, std=2)]
    experts = [train_expert(source, PAPER).expert for source in sources]
    few, test = make_domain(40, seed=3, mean=-2, std=2), make_domain(seed=4, mean=-2, std=2)
    found = find_inversions(experts, few.features, few.is_spoof)
    assert [own.inverted for own in found] == [True, False]
    assert "mean" in found[0].features and "std" not in found[1].features
    assert "mean" in inverted_features(sources[0], test)
    assert "std" not in inverted_features(sources[1], test)
    flipped = corrected(experts, found)[0].probability(test.features)
    assert flipped == pytest.approx(1 - experts[0].probability(test.features))


@pytest.mark.parametrize("router", [ByLikeness, ByMerit])
def test_routing_helps_where_each_expert_knows_a_region(make_domain, router):
    def region(seed, side):
        domain = make_domain(300, seed=seed, mean=3)
        domain.features[:, FEATURES.index("mean")] -= 1.5
        domain.features[:, FEATURES.index("mean")] *= side
        domain.features[:, FEATURES.index("max")] += 4 * side
        return domain

    target = join("both", [region(3, 1), region(4, -1)])
    fit = fit_ensemble([region(1, 1), region(2, -1)], target, PAPER)
    fixed, routed = (own.probability(fit.rest) for own in (fit, router(fit)))
    assert roc_auc_score(fit.rest.is_spoof, fixed) < 0.7
    assert roc_auc_score(fit.rest.is_spoof, routed) > 0.8


def test_coral_gives_the_targets_moments():
    rng = np.random.default_rng(0)
    source, target = (rng.normal(i, size=(99, 4)) @ rng.normal(size=(4, 4)) for i in range(2))
    moved = coral(source, target, ridge=0)
    assert np.cov(moved.T) == pytest.approx(np.cov(target.T))
    assert moved.mean(axis=0) == pytest.approx(target.mean(axis=0))
