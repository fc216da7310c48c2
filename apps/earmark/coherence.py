"""The commands of `earmark coherence` as functions."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from earmark.api import PathLike, open_bundle, open_dataset, open_for_verdicts
from earmark_core.files import check_new_file
from earmark_core.urls import local_path

if TYPE_CHECKING:
    import polars as pl

    from earmark_coherence.explaining import Explanation
    from earmark_coherence.jobs import Adapted, Drifted, Fitted
    from earmark_coherence.tuning import Objective
    from earmark_data.dataset import Dataset
    from earmark_evaluation.inputs import Sources
    from earmark_models.bundle import Bundle

log = logging.getLogger(__name__)


def fit(
    experts: Mapping[str, Sources],
    target: PathLike | Dataset,
    out: PathLike,
    features: Literal["paper", "length-free"] = "paper",
    selection: Literal["top", "greedy", "all"] = "top",
    objective: Objective = "balanced",
    seed: int = 0,
    embedder: PathLike = "msclap",
    window: float = 2.0,
    hop: float = 1.0,
    device: str | None = None,
) -> Fitted:
    """Train each named expert on its datasets, and tune them on a fifth of `target`."""
    from earmark_coherence import jobs
    from earmark_coherence.training import ExpertSettings

    settings = ExpertSettings(features=features, selection=selection, seed=seed)
    windows = (str(embedder), window, hop, device)
    return jobs.Fitted.of(*jobs.fit(experts, target, Path(out), settings, objective, *windows))


def features(
    inputs: Sources,
    out: PathLike | None = None,
    embedder: PathLike = "msclap",
    window: float = 2.0,
    hop: float = 1.0,
    overwrite: bool = False,
    device: str | None = None,
) -> pl.DataFrame:
    """Each clip's statistics, duration and bandwidth, or a status that says why it has none."""
    from earmark_coherence import jobs
    from earmark_metrics.score_table import write_scores

    path = _new_table(out, overwrite)
    table = jobs.feature_table(inputs, str(embedder), window, hop, device)
    if path:
        write_scores(table, path)
    return table


def explain(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    calibration: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Explanation]:
    """Why each file got its verdict. One that cannot be judged has a `status` and no verdict."""
    return list(explain_each(bundle, files, calibration, report, overwrite, device))


def explain_each(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    calibration: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Iterator[Explanation]:
    """As `explain`, yielding each result when it is ready."""
    from earmark_coherence.explaining import explain_files, explanation_section
    from earmark_evaluation.report.page import write_page

    opened, paths, notices = open_for_verdicts(bundle, files, report, overwrite, device)
    sections = []
    for found in explain_files(opened, paths, calibration):
        if report:
            sections.append(explanation_section(found))
        yield found
    if report:
        write_page(Path(report), "Temporal coherence: explanations", sections, notices)


def percentile(
    scores: PathLike | pl.DataFrame,
    fake_share: float,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """A coherence bundle's score table, with the least coherent `fake_share` of it called fake."""
    from earmark_coherence.percentile import apply_to_table
    from earmark_metrics.score_table import read_scores, write_scores

    path = _new_table(out, overwrite)
    if isinstance(scores, PathLike):
        table = apply_to_table(read_scores(local_path(scores)), fake_share, scores)
    else:
        table = apply_to_table(scores, fake_share, "the table")
    if path:
        write_scores(table, path)
    return table


def reference(
    inputs: Sources,
    fake_share: float,
    out: PathLike,
    embedder: PathLike = "msclap",
    window: float = 2.0,
    hop: float = 1.0,
    device: str | None = None,
) -> Bundle:
    """Store a batch's percentile as a detector, by which one file can be judged alone."""
    from earmark_coherence import jobs

    windows = (str(embedder), window, hop, device)
    bundle, batch = jobs.reference(inputs, Path(out), fake_share, *windows)
    log.info("%s", batch.coverage())
    return bundle


def drift(bundle: PathLike | Bundle, inputs: Sources, device: str | None = None) -> Drifted:
    """Which of the experts' inputs are unlike those that they learnt from. It needs no labels."""
    from earmark_coherence import jobs

    return jobs.drift(open_bundle(bundle, device), inputs)


def adapt(
    bundle: PathLike | Bundle, dataset: PathLike | Dataset, out: PathLike, device: str | None = None
) -> Adapted:
    """A new bundle, in which the experts that labelled clips show to be inverted are turned."""
    from earmark_coherence import jobs

    return jobs.adapt(open_bundle(bundle, device), open_dataset(dataset), Path(out))


def _new_table(out: PathLike | None, overwrite: bool) -> Path | None:
    from earmark_metrics.score_table import check_table_suffix

    if out is None:
        return None
    check_table_suffix(path := local_path(out))
    check_new_file(path, overwrite)
    return path
