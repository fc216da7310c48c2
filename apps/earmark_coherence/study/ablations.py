"""Other features, domain adaptation, other embedders, and the static baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from earmark_coherence.domain import Domain, join
from earmark_coherence.expert import Scaling
from earmark_coherence.fitting import Fit
from earmark_coherence.results import Result, Scored, compare
from earmark_coherence.statistics import Floats
from earmark_coherence.study.ensemble import fixed
from earmark_coherence.study.features import best_feature
from earmark_coherence.training import ExpertSettings, train_expert
from earmark_evaluation.report.blocks import Section, Table


def selection(fit: Fit) -> tuple[Result, Section]:
    source, paper = fit.sources[0], replace(fit.settings, features="paper")
    variants = {
        f"top {paper.count}": replace(paper, selection="top"),
        "greedy": replace(paper, selection="greedy"),
        "all 29": replace(paper, selection="all"),
        "length-free": replace(paper, features="length-free", selection="all"),
    }
    trained = {name: train_expert(source, settings) for name, settings in variants.items()}
    own, first = compare(
        f"The expert {source.name} on its own data, out of fold.",
        "Features",
        {name: Scored(source, one.out_of_fold) for name, one in trained.items()},
    )
    across, second = compare(
        f"The same on {fit.rest.name}.",
        "Features",
        {
            n: Scored(fit.rest, one.expert.probability(fit.rest.features))
            for n, one in trained.items()
        },
    )
    features = {name: one.expert.features for name, one in trained.items()}
    results = {"in_distribution": own, "on_target": across, "features": features}
    return results, Section("Feature selection", [first, second])


def adaptation(fit: Fit) -> tuple[Result, Section]:
    source, rest, expert = fit.sources[0], fit.rest, fit.experts[0]
    scaling, own = Scaling.fit(source.features), Scaling.fit(rest.features)
    recoloured = replace(source, features=coral(scaling(source.features), scaling(rest.features)))
    aligned = train_expert(recoloured, fit.settings).expert.probability(scaling(rest.features))
    normalised = own(rest.features) * scaling.scale + scaling.centre
    threshold = fit.threshold_for(expert.probability(fit.held.features))
    arms = {
        "none": Scored(rest, expert.probability(rest.features)),
        "CORAL": Scored(rest, aligned),
        "target normalisation": Scored(rest, expert.probability(normalised)),
        "threshold from the hold-out": Scored(rest, expert.probability(rest.features), threshold),
    }
    caption = (
        f"The expert {source.name} on {rest.name}. CORAL and normalisation see the target's "
        "features, and not its labels."
    )
    results, table = compare(caption, "Adaptation", arms)
    return results, Section("Domain adaptation", [table])


def coral(source: Floats, target: Floats, ridge: float = 1.0) -> Floats:
    """The source's rows, with the target's mean and covariance."""

    def power(rows: Floats, exponent: float) -> Floats:
        values, vectors = np.linalg.eigh(np.cov(rows.T) + ridge * np.eye(rows.shape[1]))
        return vectors * values.clip(min=1e-12) ** exponent @ vectors.T

    whitened = (source - source.mean(axis=0)) @ power(source, -0.5)
    return whitened @ power(target, 0.5) + target.mean(axis=0)


def embedders(domains: Mapping[str, Domain], settings: ExpertSettings) -> tuple[Result, Section]:
    """`domains` are the same clips, by embedder."""
    arms = {name: Scored(d, train_expert(d, settings).out_of_fold) for name, d in domains.items()}
    name = next(iter(domains.values())).name
    results, table = compare(f"An expert on {name}, out of fold.", "Embedder", arms)
    for embedder, domain in domains.items():
        results[embedder]["best_feature"], results[embedder]["best_auc"] = best_feature(domain)
    rows = [(n, own["best_feature"], f"{own['best_auc']:.2f}") for n, own in results.items()]
    caption = "The best single feature. It is picked on the same clips, so its AUC is optimistic."
    best = Table(caption, ("Embedder", "Feature", "AUC"), rows, text_columns=2)
    return results, Section("Embedders", [table, best])


def static_baseline(fit: Fit, targets: Sequence[Domain]) -> tuple[Result, Section]:
    pooled = join("all", fit.sources)
    pooled = pooled.where(pooled.table["digest"].is_first_distinct())
    forest = RandomForestClassifier(300, class_weight="balanced", random_state=fit.settings.seed)
    forest.fit(pooled.static, pooled.is_spoof)
    threshold = fit.threshold_for(forest.predict_proba(fit.held.static)[:, 1])
    arms = {}
    for target in targets:
        scores = forest.predict_proba(target.static)[:, 1]
        arms[f"{target.name}, static"] = Scored(target, scores, threshold)
        arms[f"{target.name}, coherence"] = fixed(fit, target)
    caption = (
        "A random forest on each file's mean embedding, with the experts' training clips and a "
        "threshold from the same hold-out."
    )
    results, table = compare(caption, "Target", arms)
    return results, Section("Static baseline", [table])
