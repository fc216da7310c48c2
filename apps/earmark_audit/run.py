"""From bundles and a dataset to `report.html` and `results.json`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from earmark_audit.calls import call_figures
from earmark_audit.conditions import Condition, choose_conditions
from earmark_audit.cues import cue_figures
from earmark_audit.estimates import DRAWS
from earmark_audit.findings import find
from earmark_audit.measuring import Measurer
from earmark_audit.report import write_report
from earmark_audit.sampling import choose_sample
from earmark_audit.scoring import Scorer
from earmark_audit.settings import Settings
from earmark_audit.subjects import Subject, names_of
from earmark_core.errors import EarmarkError
from earmark_core.files import (
    atomic,
    check_new_folder,
    digest,
    read_json,
    to_json,
    work_folder,
    write_text,
)
from earmark_core.labels import Label
from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen, versions

FORMAT_VERSION = 1
_MARKER = ".earmark-audit"


def run_audit(
    bundles: Sequence[Bundle], dataset: Dataset, out: Path, settings: Settings, overwrite: bool
) -> dict[str, Any]:
    """Run or resume an audit, and return what its `results.json` holds."""
    dataset.require_labels("an audit")
    if not (out / _MARKER).exists():
        check_new_folder(out)
    named = list(zip(names_of([bundle.path for bundle in bundles]), bundles, strict=True))
    subjects = [Subject.of(*pair, dataset.index, settings.deadline) for pair in named]
    conditions = choose_conditions(settings, dataset, subjects)
    request = _request(subjects, conditions, settings)
    with work_folder(out, _MARKER):
        if (out / "results.json").exists() and not overwrite:
            _check_same(out, request)
        scorer = Scorer(dataset, subjects, out, settings.seed)
        cost = partial(scorer.cost, conditions)
        sample = choose_sample(dataset, settings, out / "sample.json", overwrite, cost)
        tables = {
            one.name: scorer.tables(one, sample, f"{number}/{len(conditions)} {one.name}")
            for number, one in enumerate(conditions, 1)
        }
        measurer = Measurer(dataset.index[sample], subjects, tables, settings.seed)
        results = _results(dataset, sample, measurer, conditions, settings, request)
        text = to_json(results)
        with atomic(out / "results.json") as record, atomic(out / "report.html") as page:
            write_report(page, results, {s.name: measurer.scores(s) for s in subjects})
            write_text(record, text)
    return json.loads(text)


def _check_same(out: Path, request: dict[str, Any]) -> None:
    before = read_json(out / "results.json").get("settings", {})
    if changed := [key for key in request if key in before and before[key] != request[key]]:
        raise EarmarkError(
            f"{out} holds an audit with other {', '.join(changed)}; choose another --out, or "
            "pass --overwrite to replace its report and reuse its scores"
        )


def _results(
    dataset: Dataset,
    sample: Sequence[int],
    measurer: Measurer,
    conditions: Sequence[Condition],
    settings: Settings,
    request: dict[str, Any],
) -> dict[str, Any]:
    subjects, clips = measurer.subjects, measurer.clips
    calls = [one for one in conditions if one.needs == "rule"]
    with_cues = settings.wants("shortcuts") and not settings.only
    results = {
        "format": FORMAT_VERSION,
        "findings": [],
        "notices": [notice for subject in subjects for notice in subject.notices],
        "data": _describe(dataset, measurer),
        "detectors": {subject.name: subject.describe(clips) for subject in subjects},
        "baseline": {subject.name: measurer.baseline(subject) for subject in subjects},
        "cues": cue_figures(dataset, sample, measurer.draws) if with_cues else {},
        "conditions": {one.name: measurer.condition(one) for one in conditions if one not in calls},
        "calls": call_figures(measurer, calls, settings.coverages),
        "settings": request,
        "versions": versions(),
    }
    results["findings"] = find(results, settings.tolerance)
    return results


def _request(
    subjects: Sequence[Subject], conditions: Sequence[Condition], settings: Settings
) -> dict[str, Any]:
    return {
        "bundles": [[subject.name, digest(subject.bundle.manifest)] for subject in subjects],
        "thresholds": [subject.threshold for subject in subjects],
        "conditions": [condition.name for condition in conditions],
        "coverages": list(settings.coverages),
        **{key: getattr(settings, key) for key in ("deadline", "tolerance", "seed", "budget")},
    }


def _describe(dataset: Dataset, measurer: Measurer) -> dict[str, Any]:
    classes = {label.value: measurer.clips.filter(label=label.value) for label in Label}
    return {
        "name": DataSeen.of(dataset, "audit").name,
        "fingerprint": dataset.fingerprint,
        "clips": len(dataset),
        "unreadable": len(dataset.skipped),
        "audited": len(measurer.clips),
        **{label: len(own) for label, own in classes.items()},
        "speakers": {k: own["speaker"].drop_nulls().n_unique() for k, own in classes.items()},
        "resampled": measurer.draws.unit,
        "draws": DRAWS,
    }
