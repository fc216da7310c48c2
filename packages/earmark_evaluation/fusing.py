"""Fusing several bundles into one, on development data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from earmark_audio.channels import Channel
from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, check_new_folder, digest
from earmark_core.labels import Label, Status
from earmark_core.progress import progress
from earmark_data.dataset import Dataset
from earmark_data.index import mostly_among
from earmark_evaluation.calibrating import (
    FUSION,
    check_shares,
    fit_calibration,
    refuse_training_clips,
)
from earmark_evaluation.inputs import Inputs
from earmark_evaluation.judging import judge
from earmark_metrics.bootstrap import MIN_SPEAKERS
from earmark_metrics.calibration import Blend
from earmark_metrics.eer import Trials
from earmark_models.bundle import Bundle
from earmark_models.fusion import Fusion
from earmark_models.provenance import DataSeen
from earmark_models.records import Records

log = logging.getLogger(__name__)

_FOLDS = 5
_FEWEST = 4  # distinct clips of each class


def fuse_bundles(
    members: Sequence[Bundle],
    dataset: Dataset,
    out: Path,
    name: str | None = None,
    prior: float = 0.5,
    max_false_alarms: float | None = None,
    channel: Channel | None = None,
) -> Bundle:
    """Write a calibrated bundle that holds all the members, which stay as they are.

    The weights are fitted on all clips. The calibration is fitted on cross-validated scores, so
    that no clip is scored by weights that it helped to choose.
    """
    check_shares(prior, max_false_alarms)
    check_new_folder(out)
    Records(out, "calibration").check_name(name)
    dataset.require_both_classes("fusion")
    _check_members(members, dataset)
    device = members[0].detector.device
    fusion = Fusion([member.detector for member in members]).to(device).eval()
    table = _member_scores(fusion, dataset, channel)
    judged = table.filter(status=Status.OK.value)
    scores, is_spoof = judged[fusion.columns].to_numpy(), (judged["label"] == "spoof").to_numpy()
    folds, unit = _folds(judged, dataset)
    blend, held_out = Blend.fit(scores, is_spoof), np.empty(len(judged))
    for fold in np.unique(folds):
        own = folds == fold
        held_out[own] = Blend.fit(scores[~own], is_spoof[~own]).llr(scores[own])
    maps = torch.tensor([[platt.slope, platt.intercept] for platt in blend.platts])
    fusion.slopes, fusion.intercepts = (maps.T * torch.tensor(blend.weights)).to(device).unbind()
    fusion.bias.fill_(blend.bias)

    described = [
        {**_origin(member, dataset), "weight": weight, "dev_eer": _eer(own, is_spoof)}
        for member, weight, own in zip(members, blend.weights, scores.T, strict=True)
    ]
    record = {"members": described, "folds": unit, "dev_eer": _eer(held_out, is_spoof)}
    if any(member["met_dev"] for member in described):
        log.warning(
            "%s also served to choose a member's checkpoint, so the fusion may trust that member "
            "too much and be a little too sure; other clips are better",
            dataset.path,
        )
    table = table.with_columns(
        table["score"].scatter(np.flatnonzero(table["status"] == Status.OK), held_out)
    )
    provenance = {FUSION: record, **_notice(fusion, members)}
    seen = {digest(vars(data)): data for member in members for data in member.data_seen()}
    with atomic(out) as scratch:
        bundle = Bundle.create(
            scratch, fusion, provenance, [*seen.values(), DataSeen.of(dataset, FUSION)]
        )
        calibration = fit_calibration(
            fusion, bundle.manifest["weights"], dataset, table, prior, max_false_alarms, channel
        )
        bundle.add_calibration(calibration, DataSeen.of(dataset, "calibration"), name)
    return Bundle(out, str(device))


def _check_members(members: Sequence[Bundle], dataset: Dataset) -> None:
    if len({digest(member.manifest) for member in members}) < max(len(members), 2):
        raise EarmarkError("a fusion needs two bundles or more, and no model twice")
    for member in members:
        refuse_training_clips(member, dataset)
        if tier := getattr(member.detector, "tier", None):
            raise EarmarkError(
                f"{member.path} pools over {tier}, and a fusion passes on no alignments; "
                "fuse a frame probe in its place"
            )


def _member_scores(fusion: Fusion, dataset: Dataset, channel: Channel | None) -> pl.DataFrame:
    """Scored through the fusion, so that members hear now what they will hear later."""
    inputs, rows = Inputs(dataset), []
    loaded = inputs.load(fusion.sample_rate, fusion.window, channel)
    with progress("Scoring", len(inputs)) as advance:
        for duration, found in judge(fusion, ((one.duration, one.audio) for one in loaded)):
            rows.append(
                (found.status.value, duration, None, *map(found.extras.get, fusion.columns))
            )
            advance(1)
    numbers = dict.fromkeys(("duration", "score", *fusion.columns), pl.Float64)
    scored = pl.DataFrame(rows[: len(dataset)], {"status": pl.String, **numbers}, orient="row")
    return dataset.index.select("label", "speaker", "digest").hstack(scored)


def _folds(clips: pl.DataFrame, dataset: Dataset) -> tuple[NDArray[np.intp], str]:
    """Each clip's fold, and what is kept whole: speakers, if each class has enough of them."""
    from sklearn.model_selection import StratifiedGroupKFold

    def fewest(column: str) -> int:
        return min(clips.filter(label=label.value)[column].n_unique() for label in Label)

    if fewest("digest") < _FEWEST:
        raise EarmarkError(f"{dataset.path}: a fusion needs {_FEWEST} scored clips of each class")
    by_speaker = not clips["speaker"].has_nulls() and fewest("speaker") >= MIN_SPEAKERS
    groups = clips["speaker" if by_speaker else "digest"].rank("dense").to_numpy()
    splitter = StratifiedGroupKFold(min(_FOLDS, fewest("digest")))
    folds = np.empty(len(clips), np.intp)
    for fold, (_, rows) in enumerate(splitter.split(groups, clips["label"].to_numpy(), groups)):
        folds[rows] = fold
    return folds, "speakers" if by_speaker else "clips"


def _origin(member: Bundle, dataset: Dataset) -> dict[str, Any]:
    chosen_on = [clip for data in member.provenance["data"] for clip in data["clips"]]
    return {
        "name": "/".join(member.path.resolve().parts[-2:]),
        "weights": member.manifest["weights"],
        "met_dev": mostly_among(dataset.index, chosen_on),
        "provenance": {key: value for key, value in member.provenance.items() if key != "data"},
    }


def _notice(fusion: Fusion, members: Sequence[Bundle]) -> dict[str, str]:
    """What a reader of the fusion's verdicts should know."""
    notices = [member.provenance.get("notice") for member in members]
    if any(fusion.hears_only_the_start()):
        notices.append(
            "One member of this fusion needs more audio at once than another's window holds, so "
            "the other hears only the start of a long file."
        )
    return {"notice": text} if (text := " ".join(dict.fromkeys(filter(None, notices)))) else {}


def _eer(scores: NDArray[np.float64], is_spoof: NDArray[np.bool_]) -> float:
    return Trials.of(scores[~np.isnan(scores)], is_spoof[~np.isnan(scores)]).eer().rate
