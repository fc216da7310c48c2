"""The work behind `earmark.coherence`, and what it returns."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from earmark_coherence.bundling import detector_of, save_tuned
from earmark_coherence.detectors import Ensemble, probabilities
from earmark_coherence.domain import Domain
from earmark_coherence.drift import Drift, find_drift
from earmark_coherence.embedding import open_embedder
from earmark_coherence.fitting import Fit, fit_ensemble
from earmark_coherence.inversion import Inversion, corrected, find_inversions
from earmark_coherence.measuring import measure
from earmark_coherence.percentile import check_fake_share, store_reference
from earmark_coherence.statistics import FEATURES
from earmark_coherence.study.ensemble import in_distribution, makeup, searched
from earmark_coherence.training import ExpertSettings
from earmark_coherence.tuning import Objective, check_expert_count, search_mixture
from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, check_new_folder
from earmark_core.units import Seconds
from earmark_data.dataset import Dataset, open_dataset
from earmark_evaluation.inputs import Inputs, Source, Sources, as_list
from earmark_evaluation.report.blocks import Table
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen


class Fitted(NamedTuple):
    bundle: Bundle
    figures: dict[str, Any]  # none includes the clips that tuned the ensemble
    tables: list[Table]

    @classmethod
    def of(cls, bundle: Bundle, found: Fit) -> Self:
        own, first = in_distribution(found)
        results, second = searched(found, [found.rest])
        return cls(bundle, {"experts": own, **results}, [makeup(found), first, second])


class Drifted(NamedTuple):
    features: list[Drift]  # each input of each expert that has any weight
    batch: Domain

    @property
    def drifted(self) -> list[Drift]:
        return [own for own in self.features if own.drifted]

    def to_dict(self) -> dict[str, Any]:
        counts = {"clips": len(self.batch.table), "scored": len(self.batch.features)}
        return {"drifted": bool(self.drifted), **counts, "features": [*map(asdict, self.features)]}


class Adapted(NamedTuple):
    bundle: Bundle
    experts: list[Inversion]
    batch: Domain


def fit(
    experts: Mapping[str, Sources],
    target: Source,
    out: Path,
    settings: ExpertSettings,
    objective: Objective = "balanced",
    embedder: str = "msclap",
    window: Seconds = 2.0,
    hop: Seconds = 1.0,
    device: str | None = None,
) -> tuple[Bundle, Fit]:
    """Train an expert on each list of datasets, and tune them on a fifth of `target`."""
    check_new_folder(out)
    check_expert_count(len(experts))
    datasets = {name: [*map(open_dataset, as_list(own))] for name, own in experts.items()}
    tuning = open_dataset(target)
    tuning.require_both_classes("tuning")
    windows = open_embedder(embedder, window, hop, device)
    sources = [measure(name, own, windows) for name, own in datasets.items()]
    found = fit_ensemble(sources, measure(tuning.path.name, tuning, windows), settings, objective)
    return found.save(out, windows), found


def feature_table(
    inputs: Sources,
    embedder: str = "msclap",
    window: Seconds = 2.0,
    hop: Seconds = 1.0,
    device: str | None = None,
) -> pl.DataFrame:
    """A row for every clip; one that cannot be judged has a status and no features."""
    Inputs(inputs)  # a wrong path should fail before any download
    domain = measure("the input", inputs, open_embedder(embedder, window, hop, device))
    clips = domain.table.drop("digest").with_row_index()
    values = pl.DataFrame(domain.features, FEATURES, orient="row").fill_nan(None)
    values = values.with_columns(clips["index"].filter(domain.is_scored))
    return clips.join(values, "index", "left", maintain_order="left").drop("index")


def reference(
    inputs: Sources,
    out: Path,
    fake_share: float,
    embedder: str = "msclap",
    window: Seconds = 2.0,
    hop: Seconds = 1.0,
    device: str | None = None,
) -> tuple[Bundle, Domain]:
    """Store a batch's percentile as a detector, by which one file can be judged alone."""
    check_new_folder(out)
    check_fake_share(fake_share)
    Inputs(inputs)  # as above
    windows = open_embedder(embedder, window, hop, device)
    batch = measure("the reference batch", inputs, windows)
    return store_reference(out, batch, windows, fake_share), batch


def drift(bundle: Bundle, inputs: Sources) -> Drifted:
    ensemble = detector_of(bundle, Ensemble)
    batch = measure("the input", inputs, ensemble.embedder)
    used = [e for e, weight in zip(ensemble.experts, ensemble.weights, strict=True) if weight]
    return Drifted(find_drift(used, batch.features), batch)


def adapt(bundle: Bundle, dataset: Dataset, out: Path) -> Adapted:
    """A new bundle, with inverted experts turned round and the mixture searched again.

    If none is inverted it is a copy, since a search on so few clips harms as often as it helps.
    """
    if out.resolve().is_relative_to(bundle.path.resolve()):
        raise EarmarkError(f"{out} must lie outside the bundle that it is made from")
    check_new_folder(out)
    ensemble = detector_of(bundle, Ensemble)
    dataset.require_both_classes("adaptation")
    learnt = [clip for data in bundle.data_seen() if data.role == "train" for clip in data.clips]
    if dataset.index["digest"].is_in(learnt).any():
        raise EarmarkError(f"{bundle.path} was trained on clips of {dataset.path}; use others")
    labelled = measure(dataset.path.name, dataset, ensemble.embedder)
    found = find_inversions(ensemble.experts, labelled.features, labelled.is_spoof)
    if not any(own.inverted for own in found):
        with atomic(out) as scratch:
            shutil.copytree(bundle.path, scratch)
        return Adapted(Bundle(out), found, labelled)
    experts = corrected(ensemble.experts, found)
    mixture = search_mixture(
        probabilities(experts, labelled.features), labelled.is_spoof, "balanced"
    )
    history = {key: value for key, value in bundle.provenance.items() if key != "notice"}
    history["flipped"] = [own.expert for own in found if own.inverted]
    seen = [DataSeen(**data) for data in bundle.provenance["data"]]
    adapted = save_tuned(out, ensemble.embedder, experts, mixture, labelled, history, seen)
    return Adapted(adapted, found, labelled)
